// Turns a layer into the buffers, copies and kernel calls that one of its tiles takes.

#include "midend/tiles/Selection.h"

#include "midend/kernel/Panels.h"
#include "midend/layers/Cuts.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::kBlockSide;
using kernel::Storage;

/// Kernels get their names when they are declared.
constexpr StringLiteral kUnnamed = "kernel";

kernel::Combiner convert(Reduction kind) {
  return kind == Reduction::Sum   ? kernel::Combiner::Add
         : kind == Reduction::Max ? kernel::Combiner::Max
                                  : kernel::Combiner::Min;
}

Layout layoutOf(Value buffer) { return allocOf(buffer).getLayout(); }

Layout transposed(Layout layout) {
  std::swap(layout.axes[0], layout.axes[1]);
  return layout;
}

class NestBuilder {
public:
  NestBuilder(ImplicitLocOpBuilder builder, LayerOp layer, const IRMapping &tensors,
              KernelTable &kernels)
      : b(builder), detached(layer.getLoc(), layer.getContext()), layer(layer),
        roles(*assignRoles(layer)), dims(analyseDims(layer)), tensors(tensors), kernels(kernels) {}

  NestOp run();

private:
  Layout valueLayout(DimSet varies, Storage storage) const;
  AffineMap mapOf(Operation *access) const {
    View view = viewOf(access);
    return Indexing{view.offset, view.strides}.toMap(b.getContext());
  }
  Value load(array::LoadOp source, const Layout &layout);
  CallOp call(Operation *kernel, ValueRange inputs, Value result) {
    return CallOp::create(b, kernels.declare(kernel), inputs, result);
  }

  Value bufferOf(Value value);
  Storage constantStorage(array::LoadOp source);
  Value loadOperand(array::LoadOp source);
  Value transpose(Value buffer);
  std::pair<Value, bool> loadRawFactor(array::LoadOp source, const Axis &rows);
  Value loadIntegerFactor(array::LoadOp source, const Axis &rows);
  SmallVector<Value, 2> loadFloatFactor(array::LoadOp source, const Axis &rows);
  void addProduct(ContractOp contract);
  std::array<int64_t, 3> chooseWalk(const Cut &cut) const;
  Value addMap(const Cut &cut, const Layout &result);
  void addResult(const Cut &cut);

  /// The second makes kernels, which are in no block until they are declared.
  ImplicitLocOpBuilder b, detached;
  LayerOp layer;
  Roles roles;
  DenseMap<Value, DimSet> dims;
  const IRMapping &tensors;
  KernelTable &kernels;
  /// The buffer that holds a value of the layer's body.
  DenseMap<Value, Value> buffers;
};

/// The form in which maps read and write a value.
Layout NestBuilder::valueLayout(DimSet varies, Storage storage) const {
  if (roles.kind != Roles::Kind::Rows)
    return {storage, Encoding::Blocks, {roles.m, roles.n}};
  Layout layout{storage, Encoding::Rows};
  for (int64_t dim : roles.rowDims)
    if (contains(varies, dim))
      layout.axes.push_back({{dim}});
  if (layout.axes.empty())
    layout.axes.emplace_back();
  layout.axes.back().granule = kernel::kMapLanes;
  return layout;
}

Value NestBuilder::load(array::LoadOp source, const Layout &layout) {
  Value buffer = AllocOp::create(b, layout);
  LoadOp::create(b, tensors.lookupOrDefault(source.getSource()), buffer, mapOf(source));
  return buffer;
}

Value NestBuilder::bufferOf(Value value) {
  if (!buffers.contains(value))
    buffers[value] = loadOperand(value.getDefiningOp<array::LoadOp>());
  return buffers.at(value);
}

/// A constant is narrow only where its rounding cannot matter more than the result's own.
Storage NestBuilder::constantStorage(array::LoadOp source) {
  DimSet varies = accessDims(source);
  bool alongLanes = roles.kind == Roles::Kind::Rows
                        ? !roles.rowDims.empty() && contains(varies, roles.rowDims.back())
                        : varies == accessDims(layer.getStore());
  bool narrowResult = tensorOf(layer.getStore()).getStorage() == Storage::BF16;
  Type type = getElementTypeOrSelf(source.getSource());
  return storageOf(type, !alongLanes || (type.isF32() && !narrowResult));
}

/// An operand of a map.
Value NestBuilder::loadOperand(array::LoadOp source) {
  array::TensorOp tensor = tensorOf(source);
  Layout layout =
      valueLayout(accessDims(source), tensor ? tensor.getStorage() : constantStorage(source));
  if (layout.encoding == Encoding::Blocks && !tensor)
    for (Axis &axis : layout.axes)
      if ((axis.dimSet() & accessDims(source)) == 0)
        axis = {.granule = kBlockSide, .repeats = true};
  bool runsAcross = roles.kind == Roles::Kind::Blocks && tensor &&
                    !is_contained(roles.n.dims, roles.innerDim(source));
  return runsAcross ? transpose(load(source, transposed(layout))) : load(source, layout);
}

Value NestBuilder::transpose(Value buffer) {
  Layout layout = transposed(layoutOf(buffer));
  Value result = AllocOp::create(b, layout);
  call(kernel::TransposeOp::create(detached, kUnnamed, 8 * elementBytes(layout.storage)), buffer,
       result);
  return result;
}

/// An operand of a product as it arrives from DRAM, with what lies past the end of k zeroed, and
/// whether its axes are [k][rows].
std::pair<Value, bool> NestBuilder::loadRawFactor(array::LoadOp source, const Axis &rows) {
  Layout layout{tensorOf(source).getStorage(), Encoding::Blocks, {rows, roles.k}};
  bool isTransposed = is_contained(rows.dims, roles.innerDim(source));
  Value buffer = load(source, isTransposed ? transposed(layout) : layout);
  call(kernel::ClearOp::create(detached, kUnnamed), {}, buffer).setAlong(ArrayRef(roles.k.dims));
  return {buffer, isTransposed};
}

/// The multiplier takes A as blocks of [m][k], and B as blocks of [k][n].
Value NestBuilder::loadIntegerFactor(array::LoadOp source, const Axis &rows) {
  bool wantsTransposed = source == roles.b;
  Storage narrow = storageOf(getElementTypeOrSelf(source.getSource()), false);
  if (!tensorOf(source)) {
    Layout layout{narrow, Encoding::Blocks, {rows, roles.k}};
    return load(source, wantsTransposed ? transposed(layout) : layout);
  }
  auto [buffer, isTransposed] = loadRawFactor(source, rows);
  if (Layout layout = layoutOf(buffer); std::exchange(layout.storage, narrow) != narrow) {
    auto copy = kernel::MapOp::create(detached, kUnnamed, kernel::MapInput{Storage::I32}, narrow);
    auto body = OpBuilder::atBlockEnd(&copy.getBody());
    kernel::YieldOp::create(body, layer.getLoc(), copy.getBody().getArgument(0));
    buffer = call(copy, buffer, AllocOp::create(b, layout)).getResult();
  }
  return isTransposed == wantsTransposed ? buffer : transpose(buffer);
}

/// The panels whose sum is the operand.
SmallVector<Value, 2> NestBuilder::loadFloatFactor(array::LoadOp source, const Axis &rows) {
  auto [raw, isTransposed] =
      tensorOf(source) ? loadRawFactor(source, rows) : std::pair<Value, bool>();
  SmallVector<Value, 2> panels;
  for (Encoding part : {Encoding::Panel, Encoding::LowPanel}) {
    bool isLow = part == Encoding::LowPanel;
    if (isLow && !source.getSplit())
      break;
    Layout layout{Storage::F32, part, {rows, roles.k}};
    panels.push_back(raw ? AllocOp::create(b, layout) : load(source, layout));
    if (raw)
      call(kernel::PackOp::create(detached, kUnnamed, layoutOf(raw).storage, isTransposed, isLow),
           raw, panels.back());
  }
  return panels;
}

void NestBuilder::addProduct(ContractOp contract) {
  bool isFloat = contract.getType().isF32();
  auto factor = [&](array::LoadOp source, const Axis &rows) {
    return isFloat ? loadFloatFactor(source, rows)
                   : SmallVector<Value, 2>{loadIntegerFactor(source, rows)};
  };
  SmallVector<Value, 2> lhs = factor(roles.a, roles.m), rhs = factor(roles.b, roles.n);
  Value sums = buffers[contract] =
      AllocOp::create(b, valueLayout(dims.at(contract), storageOf(contract.getType(), true)));
  auto type = isFloat ? kernel::MatmulType::Bfp16 : kernel::MatmulType::Int8;
  // The product of the two low parts is too small to show.
  for (size_t i = 0; i < lhs.size(); ++i)
    for (size_t j = 0; j < rhs.size() && i + j < 2; ++j)
      call(kernel::MatmulOp::create(detached, kUnnamed, type), {lhs[i], rhs[j]}, sums)
          .setAccumulates(true);
}

std::array<int64_t, 3> NestBuilder::chooseWalk(const Cut &cut) const {
  std::array<int64_t, 3> walk = {-1, -1, -1};
  auto next = walk.rbegin();
  for (int64_t dim : reverse(roles.rowDims))
    if (contains(cut.dims, dim))
      *next++ = dim;
  if (walk[0] >= 0 && contains(roles.streamed | roles.whole, walk[0]))
    std::swap(walk[0], walk[1]);
  return walk;
}

Value NestBuilder::addMap(const Cut &cut, const Layout &result) {
  bool overRows = roles.kind == Roles::Kind::Rows;
  std::array<int64_t, 3> walk = chooseWalk(cut);
  SmallVector<Value> inputs;
  SmallVector<kernel::MapInput> operands;
  for (Value input : cut.inputs)
    operands.push_back({layoutOf(inputs.emplace_back(bufferOf(input))).storage,
                        overRows && (walk[2] < 0 || !contains(dims.at(input), walk[2]))});

  auto reduce = cut.isFinal ? nullptr : cut.root.getDefiningOp<ReduceOp>();
  auto kind = !reduce                                  ? kernel::MapKind::Elementwise
              : contains(reducedDims(reduce), walk[2]) ? kernel::MapKind::ReduceLanes
                                                       : kernel::MapKind::ReduceD1;
  // Integers that the user gets are compared exactly, so their ties must fall the right way.
  array::TensorOp stored = tensorOf(layer.getStore());
  // The rounding errors of a few terms do not average out.
  bool isShortSum = reduce && layer.getFine() && roles.whole != 0 &&
                    layer.getSizes()[std::countr_zero(roles.whole)] < kernel::kMapLanes;
  bool isHigh = layer.getPrecise() || isShortSum ||
                (stored.getBuffer() == Buffer::Outputs && !isFloat(stored.getStorage()));
  auto map = kernel::MapOp::create(detached, kUnnamed, operands, result.storage, kind,
                                   reduce ? std::optional(convert(reduce.getKind())) : std::nullopt,
                                   isHigh);
  // A single number costs no time, and may be the scale by which a whole tensor is quantised. A
  // row's quotient by a constant costs little, and may be the mean that is taken off the row.
  auto quotient = cut.root.getDefiningOp<arith::DivFOp>();
  bool isRowQuotient = overRows && !cut.isFinal && quotient &&
                       quotient.getRhs().getDefiningOp<arith::ConstantOp>() &&
                       cut.dims != accessDims(layer.getStore());
  map.setExact(layer.getExact() ||
               ((cut.dims == 0 || isRowQuotient) && result.storage == Storage::F32));
  IRMapping values;
  values.map(cut.inputs, map.getBody().getArguments());
  auto body = OpBuilder::atBlockEnd(&map.getBody());
  for (Operation *op : cut.ops)
    body.clone(*op, values);
  kernel::YieldOp::create(body, layer.getLoc(),
                          values.lookup(reduce ? reduce.getValue() : cut.root));

  CallOp made = call(map, inputs, AllocOp::create(b, result));
  if (overRows)
    made.setAlong(ArrayRef(walk));
  made.setAccumulates(reduce && roles.streamed != 0);
  return made.getResult();
}

/// What a kernel has left as it is to be stored leaves from there.
void NestBuilder::addResult(const Cut &cut) {
  array::StoreOp store = layer.getStore();
  array::TensorOp tensor = tensorOf(store);
  Value buffer = cut.ops.empty() ? bufferOf(cut.root) : nullptr;
  if (!buffer || any_of(buffer.getUsers(), IsaPred<LoadOp>) ||
      layoutOf(buffer).storage != tensor.getStorage() || dims.at(cut.root) != accessDims(store))
    buffer = addMap(cut, valueLayout(cut.dims, tensor.getStorage()));
  StoreOp::create(b, tensors.lookup(tensor.getResult()), buffer, mapOf(store))
      .setInPlace(tensor.getState().has_value());
}

/// What the model asks of a layer, without padding or the split of an operand.
WorkAttr describe(LayerOp layer, const DenseMap<Value, DimSet> &dims) {
  int64_t macs = 0, operations = 0;
  for (Operation &op : *layer.getBody()) {
    if (isa<array::LoadOp, array::StoreOp, arith::ConstantOp>(op))
      continue;
    DimSet varying = reducedDims(&op);
    for (Value operand : op.getOperands())
      varying |= dims.lookup(operand);
    int64_t points = 1;
    for (int64_t dim : toDims(varying))
      points *= layer.getSizes()[dim];
    (isa<ContractOp>(op) ? macs : operations) += points;
  }
  SetVector<Attribute> nodes;
  layer.getLoc()->walk([&](Location location) {
    if (auto node = dyn_cast<NameLoc>(location))
      nodes.insert(node.getName());
    return WalkResult::advance();
  });
  return WorkAttr::get(layer.getContext(), ArrayAttr::get(layer.getContext(), nodes.getArrayRef()),
                       macs, operations, layer.getPrecise());
}

NestOp NestBuilder::run() {
  auto nest = NestOp::create(b, layer.getSizes());
  if (roles.streamed != 0)
    nest.setReduces(ArrayRef(toDims(roles.streamed)));
  if (roles.whole != 0)
    nest.setWhole(ArrayRef(toDims(roles.whole)));
  nest.setWorkAttr(describe(layer, dims));
  b.setInsertionPointToStart(nest.getBody());

  if (ContractOp contract = contractionOf(layer))
    addProduct(contract);
  DimSet all = dimBit(std::ssize(layer.getSizes())) - 1;
  for (const Cut &cut : cutBody(layer, roles)) {
    if (cut.isFinal) {
      addResult(cut);
      continue;
    }
    DimSet varies = dims.at(cut.root);
    Storage storage =
        storageOf(cut.root.getType(), layer.getPrecise() || layer.getFine() || varies != all);
    Value buffer = addMap(cut, valueLayout(varies, storage));
    buffers[cut.root] = buffer;
  }
  return nest;
}

} // namespace

FlatSymbolRefAttr KernelTable::declare(Operation *kernel) {
  OwningOpRef<Operation *> owner = kernel;
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  FlatSymbolRefAttr &symbol = symbols[text];
  if (symbol)
    return symbol;
  std::string name = (kernel->getName().stripDialect() + Twine(symbols.size())).str();
  while (module.lookupSymbol(name))
    name += '_';
  SymbolTable::setSymbolName(kernel, name);
  module.insert(last ? std::next(last->getIterator()) : module.begin(), owner.release());
  last = kernel;
  return symbol = FlatSymbolRefAttr::get(kernel);
}

TensorOp convertTensor(OpBuilder &builder, array::TensorOp tensor) {
  auto type = builder.getType<DramType>(tensor.getType().getNumElements(), tensor.getStorage());
  return TensorOp::create(builder, tensor.getLoc(), type, tensor.getBufferAttr(),
                          tensor.getBorderAttr(), /*address=*/nullptr, tensor.getStateAttr(),
                          /*live=*/nullptr);
}

NestOp selectKernels(OpBuilder &builder, LayerOp layer, const IRMapping &tensors,
                     KernelTable &kernels) {
  return NestBuilder({layer.getLoc(), builder}, layer, tensors, kernels).run();
}

} // namespace deploy::tile
