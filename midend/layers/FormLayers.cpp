// Turns each nn op that computes or moves something into a layer over strided views.

#include "midend/Passes.h"
#include "midend/layers/Filters.h"
#include "midend/layers/Layouts.h"
#include "midend/layers/Nest.h"
#include "midend/nn/NnOps.h"

#include "mlir/IR/IRMapping.h"

namespace deploy::array {
#define GEN_PASS_DEF_FORMLAYERS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// The strides of a view, with 0 for each dimension that it broadcasts along.
Shape steps(const View &view) {
  return map_to_vector(zip_equal(view.shape, view.strides), [](auto dim) {
    return std::get<0>(dim) == 1 ? int64_t{0} : std::get<1>(dim);
  });
}

Shape append(Shape head, ArrayRef<int64_t> tail) {
  head.append(tail.begin(), tail.end());
  return head;
}

Reduction convert(nn::Reduction kind) {
  return kind == nn::Reduction::Sum   ? Reduction::Sum
         : kind == nn::Reduction::Max ? Reduction::Max
                                      : Reduction::Min;
}

/// Builds one layer in front of an op.
class LayerBuilder : public ImplicitLocOpBuilder {
public:
  LayerBuilder(Location location, Operation *before, ArrayRef<int64_t> sizes, bool precise)
      : ImplicitLocOpBuilder(location, before), layer(LayerOp::create(*this, sizes, precise)) {
    setInsertionPointToEnd(layer.getBody());
  }

  Value load(const View &view, ArrayRef<int64_t> strides) {
    Type type = nn::widen(getElementTypeOrSelf(view.source));
    return LoadOp::create(*this, type, view.source, view.offset, strides);
  }

  /// `strides` may leave out the last dimensions, if they are reduced.
  void store(Value value, const View &view, Shape strides, int64_t spill,
             RunTimeAttr shift = nullptr) {
    strides.resize(layer.getSizes().size());
    StoreOp::create(*this, value, view.source, view.offset, strides, spill, shift);
    simplify(layer);
  }

private:
  LayerOp layer;
};

class Lowering {
public:
  Lowering(func::FuncOp function, bool precise)
      : function(function), layouts(function), precise(precise) {
    if (auto names = function->getAttrOfType<ArrayAttr>(kPreciseAttribute))
      preciseNodes.insert_range(names);
  }

  LogicalResult run();

private:
  LogicalResult lower(Operation *op);
  void lower(nn::MapOp map);
  void lower(nn::MatmulOp matmul);
  void lower(nn::ConvOp conv);
  void lower(nn::PoolOp pool);
  void lower(nn::ReduceOp reduce);
  void lower(nn::AttendOp attend);
  void lower(nn::RecurOp loop);
  LogicalResult lower(nn::AppendOp append);
  void lowerView(Operation *op);
  void lowerAssembly(Operation *op);
  void lower(func::ReturnOp results);

  LayerBuilder beginLayer(Operation *op, ArrayRef<int64_t> sizes) {
    return {op->getLoc(), op, sizes, isPrecise(op->getLoc())};
  }
  bool isPrecise(Location location) const;
  void finishLayer(LayerBuilder &builder, Value value, const View &result, Shape strides);
  void copy(Operation *before, Value value, const View &to);
  View copyInOrder(Operation *before, Value value, ArrayRef<int64_t> order);
  View imageView(Operation *user, Value image);
  BindOp bind(Operation *before, const View &view, bool isResult);
  View placeState(Value value, IntegerAttr number);
  View placeArgument(BlockArgument argument);
  View placeResult(OpOperand &result);
  IntegerAttr stateOf(OpOperand &result) {
    return function.getResultAttrOfType<IntegerAttr>(result.getOperandNumber(), kStateAttribute);
  }

  func::FuncOp function;
  Layouts layouts;
  bool precise;
  DenseSet<Attribute> preciseNodes;
  DenseMap<Attribute, View> states;
  /// The copies that windows read of images that lie among other channels. They can stay on the
  /// chip, so a residual is read there too.
  DenseMap<Value, View> paddedCopies;
};

bool Lowering::isPrecise(Location location) const {
  auto stopAtPrecise = [&](Location part) {
    auto node = dyn_cast<NameLoc>(part);
    return node && preciseNodes.contains(node.getName()) ? WalkResult::interrupt()
                                                         : WalkResult::advance();
  };
  return precise || location->walk(stopAtPrecise).wasInterrupted();
}

void Lowering::finishLayer(LayerBuilder &builder, Value value, const View &result, Shape strides) {
  builder.store(value, result, std::move(strides), layouts.spill(result));
}

void Lowering::copy(Operation *before, Value value, const View &to) {
  View from = layouts[value];
  Location location = isa<func::ReturnOp>(before) ? value.getLoc() : before->getLoc();
  LayerBuilder builder(location, before, from.shape, isPrecise(location));
  finishLayer(builder, builder.load(from, steps(from)), to, steps(to));
}

View Lowering::copyInOrder(Operation *before, Value value, ArrayRef<int64_t> order) {
  View view = layouts.allocate(value, View::dense(nn::shapeOf(value), order));
  copy(before, value, view);
  return view;
}

View Lowering::imageView(Operation *user, Value image) {
  View view = layouts[image];
  if (view.shape[1] == 1 || view.innermost() == 1)
    return view;
  return copyInOrder(user, image, layouts.imageOrder);
}

void Lowering::lower(nn::MapOp map) {
  View result = layouts.place(map);
  LayerBuilder builder = beginLayer(map, result.shape);
  IRMapping values;
  for (auto [input, argument] : zip_equal(map.getInputs(), map.getBody()->getArguments())) {
    View view = paddedCopies.lookup_or(input, layouts[input]);
    values.map(argument, builder.load(view, steps(view)));
  }
  for (Operation &op : map.getBody()->without_terminator())
    builder.clone(op, values);
  finishLayer(builder, values.lookup(map.getYielded()), result, steps(result));
}

void Lowering::lower(nn::MatmulOp matmul) {
  View lhs = layouts[matmul.getLhs()], rhs = layouts[matmul.getRhs()];
  View result = layouts.place(matmul);
  // The nest is (batch..., m, n, k).
  LayerBuilder builder = beginLayer(matmul, append(result.shape, lhs.shape.back()));
  Shape a = steps(lhs), b = steps(rhs);
  a.insert(a.end() - 1, 0);
  b.push_back(std::exchange(b[b.size() - 2], 0));
  Value left = builder.load(lhs, a), right = builder.load(rhs, b);
  for (Value factor : {left, right})
    factor.getDefiningOp<LoadOp>().setSplit(matmul.getSparse());
  Value sum = ContractOp::create(builder, left, right, ArrayRef<int64_t>{nn::rankOf(matmul)});
  finishLayer(builder, sum, result, steps(result));
}

void Lowering::lower(nn::ConvOp conv) {
  View input = imageView(conv, conv.getInput());
  OpBuilder constants(conv);
  auto [weights, groups] = arrangeFilters(
      constants, {layouts[conv.getWeights()], int64_t(conv.getGroups())}, layouts.imageOrder);
  View result = layouts.place(conv);
  int64_t filters = weights.shape[0] / groups, depth = weights.shape[1];
  ArrayRef<int64_t> strides = conv.getStrides(), dilations = conv.getDilations();
  Shape x = steps(input), w = steps(weights), y = steps(result);

  // The nest is (image, group, filter, row, column, window row, window column, channel).
  LayerBuilder builder =
      beginLayer(conv, {result.shape[0], groups, filters, result.shape[2], result.shape[3],
                        weights.shape[2], weights.shape[3], depth});
  Value pixel = builder.load(input, {x[0], x[1] * depth, 0, x[2] * strides[0], x[3] * strides[1],
                                     x[2] * dilations[0], x[3] * dilations[1], x[1]});
  Value weight = builder.load(weights, {0, w[0] * filters, w[0], 0, 0, w[2], w[3], w[1]});
  Shape window = {5, 6, 7};
  Value sum;
  if (groups > 1 && depth == 1) {
    // A depthwise convolution has no matrices in it.
    Value product = pixel.getType().isF32() ? Value(arith::MulFOp::create(builder, pixel, weight))
                                            : Value(arith::MulIOp::create(builder, pixel, weight));
    sum = ReduceOp::create(builder, Reduction::Sum, product, window);
  } else {
    sum = ContractOp::create(builder, pixel, weight, window);
  }
  finishLayer(builder, sum, result, {y[0], y[1] * filters, y[1], y[2], y[3]});
}

void Lowering::lower(nn::PoolOp pool) {
  View input = imageView(pool, pool.getInput()), result = layouts.place(pool);
  ArrayRef<int64_t> strides = pool.getStrides(), dilations = pool.getDilations();
  Shape x = steps(input);
  LayerBuilder builder = beginLayer(pool, append(result.shape, pool.getWindow()));
  Value pixel = builder.load(input, {x[0], x[1], x[2] * strides[0], x[3] * strides[1],
                                     x[2] * dilations[0], x[3] * dilations[1]});
  Value combined = ReduceOp::create(builder, convert(pool.getKind()), pixel, Shape{4, 5});
  finishLayer(builder, combined, result, steps(result));
}

void Lowering::lower(nn::ReduceOp reduce) {
  View input = layouts[reduce.getInput()], result = layouts.place(reduce);
  LayerBuilder builder = beginLayer(reduce, input.shape);
  Value combined = ReduceOp::create(builder, convert(reduce.getKind()),
                                    builder.load(input, steps(input)), reduce.getAxes());
  finishLayer(builder, combined, result, steps(result));
}

void Lowering::lower(nn::AttendOp attend) {
  auto viewInWords = [&](Value value) {
    View view = layouts[value];
    if (!view.source.getDefiningOp<TensorOp>() ||
        (value == attend.getPosition() && view.offset != 0) ||
        (value == attend.getBias() && (view.offset != 0 || !view.isRowMajor())))
      view = copyInOrder(attend, value, View::rowMajor(view.shape).order());
    Shape strides = steps(view);
    auto isOdd = [](int64_t elements) { return elements % 2 != 0; };
    if (strides.empty() || strides.pop_back_val() != 1 || isOdd(view.offset) ||
        any_of(strides, isOdd))
      view.source.getDefiningOp<TensorOp>().setWide(true);
    return view;
  };
  layouts.place(attend);
  View queries = viewInWords(attend.getQuery()), result = viewInWords(attend);
  View position = viewInWords(attend.getPosition()), cache = layouts[attend.getCache()];
  Value bias = attend.getBias() ? viewInWords(attend.getBias()).source : nullptr;
  if (bias)
    bias.getDefiningOp<TensorOp>().setWide(true);
  OpBuilder builder(attend);
  auto chunk = int64_t(attend.getChunk());
  AttendOp::create(
      builder, attend.getLoc(), queries.source, cache.source, position.source, bias, result.source,
      append(queries.shape, result.shape.back()), queries.offset, steps(queries), result.offset,
      steps(result), attend.getScale(), attend.getCap(), attend.getWindow(),
      builder.getAttr<RunTimeAttr>(attend.getChunksAttr(), cache.shape[1] / chunk, chunk),
      /*split=*/true, isPrecise(attend.getLoc()));
}

void Lowering::lower(nn::RecurOp loop) {
  auto widened = [](Value source) {
    if (auto tensor = source.getDefiningOp<TensorOp>())
      tensor.setWide(true);
    return source;
  };
  auto plainly = [&](Value value) {
    View view = layouts[value];
    if (!view.isRowMajor() || view.offset != 0 ||
        (value == loop.getGiven() && !view.source.getDefiningOp<TensorOp>()))
      view = copyInOrder(loop, value, View::rowMajor(view.shape).order());
    return widened(view.source);
  };
  auto operands = map_to_vector(loop.getOperands(), plainly);
  layouts.set(loop, layouts.allocate(loop, View::rowMajor(nn::shapeOf(loop))));

  OpBuilder builder(loop);
  auto op = RecurOp::create(builder, loop.getLoc(), operands[0], operands[1], operands[2],
                            widened(layouts[loop].source), nn::shapeOf(loop.getGiven()),
                            nn::shapeOf(loop.getWeights()), loop.getReads(), loop.getChained(),
                            isPrecise(loop.getLoc()), loop.getNumRegions());
  for (auto [update, original] : zip_equal(op.getUpdates(), loop.getUpdates()))
    update.takeBody(original);
}

LogicalResult Lowering::lower(nn::AppendOp append) {
  View cache = layouts[append.getCache()], rows = layouts[append.getRows()];
  auto tensor = cache.source.getDefiningOp<TensorOp>();
  if (!tensor || !tensor.getState() || !cache.isRowMajor() || !layouts.isWhole(cache))
    return append.emitOpError("expected a cache that is state");
  layouts.set(append, cache);
  View part = cache.sliced({0, 0, int64_t(append.getOffset())}, rows.shape);
  LayerBuilder builder = beginLayer(append, rows.shape);
  builder.store(builder.load(rows, steps(rows)), part, steps(part), /*spill=*/0,
                builder.getAttr<RunTimeAttr>(append.getPositionAttr(),
                                             cache.shape[1] - rows.shape[1], cache.strides[1]));
  return success();
}

void Lowering::lowerView(Operation *op) {
  Value input = op->getOperand(0);
  std::optional<View> view = viewThrough(op, layouts[input]);
  if (!view)
    view = viewThrough(op, copyInOrder(op, input, View::rowMajor(nn::shapeOf(input)).order()));
  layouts.set(op->getResult(0), *view);
}

/// Copies those operands of a concatenation or a padding that were not written in place.
void Lowering::lowerAssembly(Operation *op) {
  View whole = layouts.place(op->getResult(0));
  for (OpOperand &operand : op->getOpOperands()) {
    View part = partFor(operand, whole), original = layouts[operand.get()];
    if (part.sameElements(original))
      continue;
    copy(op, operand.get(), part);
    if (isa<nn::PadOp>(op) && all_of(op->getUsers(), IsaPred<nn::ConvOp, nn::PoolOp>) &&
        original.source.getDefiningOp<TensorOp>() && !layouts.isWhole(original) &&
        part.order() == original.order())
      paddedCopies.try_emplace(operand.get(), part);
  }
}

BindOp Lowering::bind(Operation *before, const View &view, bool isResult) {
  OpBuilder builder(before);
  return BindOp::create(builder, before->getLoc(), view.source, view.offset, view.shape,
                        view.strides, isResult);
}

View Lowering::placeState(Value value, IntegerAttr number) {
  auto [entry, isNew] = states.try_emplace(number);
  if (isNew) {
    entry->second = layouts.allocate(value, View::rowMajor(nn::shapeOf(value)), Buffer::State);
    entry->second.source.getDefiningOp<TensorOp>().setStateAttr(number);
  }
  return entry->second;
}

View Lowering::placeArgument(BlockArgument argument) {
  if (auto number =
          function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), kStateAttribute))
    layouts.set(argument, placeState(argument, number));
  return layouts.place(argument);
}

/// The host reads a result in whatever order its layer wrote it. It does not do the work of a
/// transposition, a slice or a padding: such a result must lie whole and in row-major order.
View Lowering::placeResult(OpOperand &result) {
  Value value = result.get();
  View view = layouts[value];
  auto tensor = view.source.getDefiningOp<TensorOp>();
  if (function.getResultAttr(result.getOperandNumber(), kProbeAttribute) && tensor) {
    // Scratch memory would be fused away or used again.
    if (tensor.getBuffer() == Buffer::Scratch)
      tensor.setBuffer(Buffer::State);
    return view;
  }
  Operation *producer = value.getDefiningOp();
  bool inPlace = tensor && tensor.getBuffer() != Buffer::Inputs && !tensor.getState() &&
                 !isa<nn::PadOp>(producer);
  if (inPlace && isa<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp>(producer))
    inPlace = view.isRowMajor() && layouts.isWhole(view);
  if (!inPlace) {
    view = copyInOrder(result.getOwner(), value, View::rowMajor(view.shape).order());
    tensor = view.source.getDefiningOp<TensorOp>();
  }
  tensor.setBuffer(Buffer::Outputs);
  if (nn::elementTypeOf(value).isF32() &&
      !function.getResultAttr(result.getOperandNumber(), kNarrowResultAttribute))
    tensor.setWide(true);
  return view;
}

/// State is overwritten last, once nothing is left that reads what it held.
void Lowering::lower(func::ReturnOp results) {
  for (OpOperand &result : results->getOpOperands()) {
    Value value = result.get();
    IntegerAttr number = stateOf(result);
    BindOp bound =
        bind(results, number ? placeState(value, number) : placeResult(result), /*isResult=*/true);
    if (Attribute probe = function.getResultAttr(result.getOperandNumber(), kProbeAttribute))
      bound->setAttr(kProbeAttribute, probe);
    auto source = layouts[value].source.getDefiningOp<TensorOp>();
    if (number && source && source.getState() && !value.getDefiningOp<nn::AppendOp>())
      layouts.set(value, copyInOrder(results, value, layouts[value].order()));
  }
  for (OpOperand &result : results->getOpOperands())
    if (IntegerAttr number = stateOf(result);
        number && !layouts[result.get()].sameElements(states.at(number)))
      copy(results, result.get(), states.at(number));
}

LogicalResult Lowering::lower(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<arith::ConstantOp, nn::DequantizeOp>([&](auto constant) {
        View view = View::rowMajor(nn::shapeOf(constant));
        view.source = constant;
        layouts.set(constant, view);
        return success();
      })
      .Case<nn::MapOp, nn::MatmulOp, nn::ConvOp, nn::PoolOp, nn::ReduceOp, nn::AttendOp,
            nn::RecurOp, func::ReturnOp>([&](auto known) { return lower(known), success(); })
      .Case([&](nn::AppendOp append) { return lower(append); })
      .Case<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp>(
          [&](auto) { return lowerView(op), success(); })
      .Case<nn::ConcatOp, nn::PadOp>([&](auto) { return lowerAssembly(op), success(); })
      .Default([&](auto) { return op->emitOpError("is not an op that a layer can be made of"); });
}

LogicalResult Lowering::run() {
  Block &body = function.front();
  SmallVector<Operation *> ops = to_vector(make_pointer_range(body));
  for (BlockArgument argument : body.getArguments())
    bind(ops.front(), placeArgument(argument), /*isResult=*/false);
  for (Operation *op : ops)
    if (failed(lower(op)))
      return failure();

  body.getTerminator()->setOperands({});
  for (Operation *op : reverse(ArrayRef(ops).drop_back()))
    if (op->use_empty())
      op->erase();
  body.eraseArguments(0, body.getNumArguments());
  function.setType(FunctionType::get(function.getContext(), {}, {}));
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function->removeAttr(kPreciseAttribute);
  return success();
}

struct FormLayersPass : array::impl::FormLayersBase<FormLayersPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(Lowering(getOperation(), precise).run()))
      signalPassFailure();
  }
};

} // namespace
