// Turns a layer into the buffers, copies and kernel calls that one of its tiles takes.

#include "midend/tiles/Selection.h"

#include "midend/kernel/Range.h"
#include "midend/layers/CodedWeights.h"
#include "midend/layers/Cuts.h"
#include "midend/layers/Windows.h"
#include "midend/tiles/LayerWriter.h"
#include "midend/tiles/SelectAttention.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::Storage;

/// A tile holds all the rows of a window that has no more than these.
constexpr int64_t kHighestWholeWindow = 7;

kernel::Combiner convert(Reduction kind) {
  return kind == Reduction::Sum   ? kernel::Combiner::Add
         : kind == Reduction::Max ? kernel::Combiner::Max
                                  : kernel::Combiner::Min;
}

class NestBuilder : LayerWriter {
public:
  NestBuilder(OpBuilder &builder, LayerOp layer, const IRMapping &tensors, KernelTable &kernels)
      : LayerWriter(builder, layer, tensors, kernels), roles(*assignRoles(layer)) {
    findWindows();
  }

  NestOp run();

private:
  void findWindows();
  /// Beside blocks, only a single number is. A product of two vectors is no such.
  bool isInRows(DimSet varies) const {
    return roles.kind == Roles::Kind::Rows ||
           (varies == 0 && accessDims(LayerOp(layer).getStore()) != 0);
  }
  Layout valueLayout(DimSet varies, Storage storage) const;
  Layout windowLayout(array::LoadOp source, Storage storage) const;

  Value bufferOf(Value value);
  Storage constantStorage(array::LoadOp source);
  Value loadOperand(array::LoadOp source);
  Value transpose(Value buffer);
  Factor loadConstantFactor(array::LoadOp source, const Axis &rows);
  Factor loadFactor(array::LoadOp source, Axis rows);
  Value addProduct(ContractOp contract);
  Value addCodedProduct(ContractOp contract);
  Shape chooseWalk(const Cut &cut) const;
  Value addMap(const Cut &cut, const Layout &result);
  Factor splitRows(Value buffer, bool isWeights);
  Value addDepthwise(const Cut &cut);
  void addResult(const Cut &cut);

  Roles roles;
  std::optional<RowWindows> rowWindows;
  Window productWindow;
  /// The taps of the windows that a tile holds whole.
  DimSet wholeTaps = 0;
  /// The buffer that holds a value of the layer's body.
  DenseMap<Value, Value> buffers;
};

/// Over windows, the maps walk the image and leave the taps to the one that reduces.
void NestBuilder::findWindows() {
  if (layer.getWindowed())
    productWindow = productWindowOf(layer, roles).value_or(Window());
  wholeTaps = productWindow ? dimBit(productWindow.tap) : 0;
  if (rowWindows = RowWindows::of(layer, roles); !rowWindows)
    return;
  auto [rows, columns] = rowWindows->windows;
  wholeTaps = dimBit(columns.tap);
  if (rows && layer.getSizes()[rows.tap] <= kHighestWholeWindow)
    wholeTaps |= dimBit(rows.tap);
  roles.rowDims = {rowWindows->dims[0], rowWindows->dims[1], roles.rowDims.back()};
  erase(roles.rowDims, -1);
}

/// The form in which maps read and write a value.
Layout NestBuilder::valueLayout(DimSet varies, Storage storage) const {
  if (!isInRows(varies))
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

/// That of a load which varies along the taps: a patch of pixels, or weights.
Layout NestBuilder::windowLayout(array::LoadOp source, Storage storage) const {
  Layout layout{storage, Encoding::Rows};
  for (auto [dim, window] : zip_equal(rowWindows->dims, rowWindows->windows)) {
    if (source == rowWindows->pixels && dim >= 0)
      layout.axes.push_back({.dims = {dim}, .window = window});
    else if (window && contains(accessDims(source), window.tap))
      layout.axes.push_back({{window.tap}});
  }
  if (contains(accessDims(source), roles.rowDims.back()))
    layout.axes.push_back({{roles.rowDims.back()}});
  layout.axes.back().granule = kernel::kMapLanes;
  return layout;
}

Value NestBuilder::bufferOf(Value value) {
  if (!buffers.contains(value))
    buffers[value] = loadOperand(value.getDefiningOp<array::LoadOp>());
  return buffers.at(value);
}

/// A constant is narrow only where its rounding cannot matter more than the result's own.
Storage NestBuilder::constantStorage(array::LoadOp source) {
  DimSet varies = accessDims(source);
  bool alongLanes = isInRows(varies)
                        ? !roles.rowDims.empty() && contains(varies, roles.rowDims.back())
                        : varies == accessDims(layer.getStore());
  bool narrowResult = tensorOf(layer.getStore()).getStorage() == Storage::BF16;
  Type type = getElementTypeOrSelf(source.getSource());
  return storageOf(type, !alongLanes || (type.isF32() && !narrowResult));
}

/// An operand of a map.
Value NestBuilder::loadOperand(array::LoadOp source) {
  array::TensorOp tensor = tensorOf(source);
  Storage storage = tensor ? tensor.getStorage() : constantStorage(source);
  if (rowWindows && (accessDims(source) & roles.streamed) != 0)
    return loadTile(source, windowLayout(source, storage));
  if (isInRows(accessDims(source)))
    return loadTile(source, valueLayout(accessDims(source), storage));
  bool runsAcross = roles.kind == Roles::Kind::Blocks && tensor &&
                    !is_contained(roles.n.dims, roles.innerDim(source));
  return runsAcross ? transpose(loadBlocks(source, storage, roles.n, roles.m))
                    : loadBlocks(source, storage, roles.m, roles.n);
}

Value NestBuilder::transpose(Value buffer) {
  Layout layout = transposed(layoutOf(buffer));
  Value result = AllocOp::create(b, layout);
  call(kernel::TransposeOp::create(detached, kUnnamed, 8 * elementBytes(layout.storage)), buffer,
       result);
  return result;
}

/// The multiplier takes integers as blocks of [m][k] for A, and of [k][n] for B.
NestWriter::Factor NestBuilder::loadConstantFactor(array::LoadOp source, const Axis &rows) {
  Layout layout{storageOf(getElementTypeOrSelf(source.getSource()), source.getType().isF32()),
                Encoding::Blocks,
                {rows, roles.k}};
  if (productWindow)
    layout.axes.push_back({{productWindow.tap}});
  if (!source.getType().isF32())
    return {loadTile(source, source == roles.b ? transposed(layout) : layout)};
  Factor panels = {loadTile(source, {layout.storage, Encoding::Panel, layout.axes})};
  if (!source.getSplit())
    return panels;
  Layout low{layout.storage, Encoding::LowPanel, layout.axes};
  if (!source.getBrief())
    return {panels.front(), loadTile(source, low)};
  Value nibbles = loadTile(source, {layout.storage, Encoding::Nibbles, layout.axes});
  return {panels.front(), call(kernel::UnpackOp::create(detached, kUnnamed),
                               {panels.front(), nibbles}, AllocOp::create(b, low))
                              .getResult()};
}

NestWriter::Factor NestBuilder::loadFactor(array::LoadOp source, Axis rows) {
  if (!tensorOf(source))
    return loadConstantFactor(source, rows);
  rows.window = productWindow;
  bool isTransposed = is_contained(rows.dims, roles.innerDim(source));
  Value buffer = loadRawFactor(source, rows, roles.k, isTransposed);
  if (source.getType().isF32())
    return pack(buffer, isTransposed, source.getSplit());

  Storage narrow = storageOf(getElementTypeOrSelf(source.getSource()), false);
  if (Layout layout = layoutOf(buffer); std::exchange(layout.storage, narrow) != narrow) {
    auto copy = kernel::MapOp::create(detached, kUnnamed, kernel::MapInput{Storage::I32}, narrow);
    auto body = OpBuilder::atBlockEnd(&copy.getBody());
    kernel::YieldOp::create(body, layer.getLoc(), copy.getBody().getArgument(0));
    buffer = call(copy, buffer, AllocOp::create(b, layout)).getResult();
  }
  return {isTransposed == (source == roles.b) ? buffer : transpose(buffer)};
}

Value NestBuilder::addProduct(ContractOp contract) {
  Factor lhs = loadFactor(roles.a, roles.m), rhs = loadFactor(roles.b, roles.n);
  Value sums = alloc(valueLayout(dims.at(contract), storageOf(contract.getType(), true)));
  multiply(lhs, rhs, sums);
  return sums;
}

/// A panel has pairs of rows, even where the sums have only one row of blocks.
Value NestBuilder::addCodedProduct(ContractOp contract) {
  kernel::CodeFormat format = formatOf(roles.b);
  Factor factors =
      loadFactor(roles.a, {roles.m.dims, kernel::kMatmulRowGranule * kernel::kBlockSide});
  auto kernel = kernel::CodedMatmulOp::create(
      detached, kUnnamed, format.bits, format.run, format.hasSplitScales, format.hasZeroPoints,
      factors.size() > 1, roles.b.getSplit(), roles.m.granule == kernel::kBlockSide);
  factors.insert(factors.begin() + 1,
                 loadTile(roles.b, {Storage::F32, Encoding::Codes, {roles.n, roles.k}, format}));
  CallOp made = call(kernel, factors, alloc(valueLayout(dims.at(contract), Storage::F32)));
  made.setAccumulates(true);
  return made.getResult();
}

Shape NestBuilder::chooseWalk(const Cut &cut) const {
  if (rowWindows && (cut.dims & roles.streamed) != 0)
    return {rowWindows->dims[0], rowWindows->windows[0].tap, rowWindows->dims[1],
            rowWindows->windows[1].tap, roles.rowDims.back()};
  Shape walk = {-1, -1, -1};
  auto next = walk.rbegin();
  for (int64_t dim : reverse(roles.rowDims))
    if (contains(cut.dims, dim))
      *next++ = dim;
  if (walk[0] >= 0 && contains(roles.streamed | roles.whole, walk[0]))
    std::swap(walk[0], walk[1]);
  return walk;
}

Value NestBuilder::addMap(const Cut &cut, const Layout &result) {
  bool overRows = isInRows(cut.dims);
  Shape walk = chooseWalk(cut);
  int64_t lanes = walk.back();
  SmallVector<Value> inputs;
  SmallVector<kernel::MapInput> operands;
  for (Value input : cut.inputs)
    operands.push_back(
        {layoutOf(inputs.emplace_back(bufferOf(input))).storage,
         isInRows(dims.at(input)) && (lanes < 0 || !contains(dims.at(input), lanes))});

  auto reduce = cut.isFinal ? nullptr : cut.root.getDefiningOp<ReduceOp>();
  auto kind = !reduce                                ? kernel::MapKind::Elementwise
              : contains(reducedDims(reduce), lanes) ? kernel::MapKind::ReduceLanes
                                                     : kernel::MapKind::ReduceD1;
  // The rounding errors of a few terms do not average out. Nor do those of a norm's squares, where
  // one channel may be a thousand times the others.
  bool hasFewTerms = reduce && layer.getFine() && roles.whole != 0 &&
                     (layer.getSizes()[std::countr_zero(roles.whole)] < kernel::kMapLanes ||
                      none_of(cut.ops, IsaPred<math::ExpOp>));
  auto map = kernel::MapOp::create(detached, kUnnamed, operands, result.storage, kind,
                                   reduce ? std::optional(convert(reduce.getKind())) : std::nullopt,
                                   needsHighMaps(layer) || hasFewTerms);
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
  made.setAccumulates(reduce && roles.streamed != wholeTaps);
  return made.getResult();
}

/// Two bf16 buffers whose sum is an f32 one. No infinity may meet a zero or another infinity: a
/// pixel's lies in its second part alone, and both parts of a weight have its sign.
NestWriter::Factor NestBuilder::splitRows(Value buffer, bool isWeights) {
  Layout layout = layoutOf(buffer);
  if (std::exchange(layout.storage, Storage::BF16) == Storage::BF16)
    return {buffer};
  Value first = AllocOp::create(b, layout), second = AllocOp::create(b, layout);
  map(buffer, first, [&](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    constexpr float kLessOneBit = 1 - 0x1p-7F;
    if (isWeights)
      return arith::MulFOp::create(body, x[0], constantOf(body, kLessOneBit));
    return arith::MinimumFOp::create(
        body, arith::MaximumFOp::create(body, x[0], constantOf(body, -kernel::kMaxBf16)),
        constantOf(body, kernel::kMaxBf16));
  });
  map({buffer, first}, second, [](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    return arith::SubFOp::create(body, x[0], x[1]);
  });
  return {first, second};
}

/// Null unless the cut sums products of pixels and weights over windows that a tile holds whole.
Value NestBuilder::addDepthwise(const Cut &cut) {
  auto reduce = cut.root.getDefiningOp<ReduceOp>();
  auto product = reduce ? reduce.getValue().getDefiningOp<arith::MulFOp>() : nullptr;
  if (!rowWindows || !product || reduce.getKind() != Reduction::Sum ||
      roles.streamed != wholeTaps || layer.getExact() || product.getLhs() != rowWindows->pixels)
    return nullptr;
  auto weights = product.getRhs().getDefiningOp<array::LoadOp>();
  if (!weights || accessDims(weights) != (wholeTaps | dimBit(roles.rowDims.back())))
    return nullptr;
  Factor factors = splitRows(bufferOf(weights), /*isWeights=*/true);
  Factor pixels = splitRows(bufferOf(rowWindows->pixels), /*isWeights=*/false);
  auto kernel =
      kernel::DepthwiseOp::create(detached, kUnnamed, pixels.size() > 1, factors.size() > 1);
  factors.insert(factors.begin(), pixels.begin(), pixels.end());
  Layout sums = valueLayout(dims.at(cut.root), Storage::F32);
  sums.axes.end()[-2].granule = kernel::kDepthwisePixels;
  CallOp made = call(kernel, factors, AllocOp::create(b, sums));
  made.setAlong(ArrayRef(chooseWalk(cut)));
  return made.getResult();
}

/// What a kernel has left as it is to be stored leaves from there.
void NestBuilder::addResult(const Cut &cut) {
  Storage storage = tensorOf(layer.getStore()).getStorage();
  Value buffer = cut.ops.empty() ? bufferOf(cut.root) : nullptr;
  if (!buffer || any_of(buffer.getUsers(), IsaPred<LoadOp>) ||
      layoutOf(buffer).storage != storage || dims.at(cut.root) != accessDims(layer.getStore()))
    buffer = addMap(cut, valueLayout(cut.dims, storage));
  storeResult(buffer);
}

NestOp NestBuilder::run() {
  NestOp nest = beginLayer(roles.streamed & ~wholeTaps, roles.whole | wholeTaps);
  if (ContractOp contract = contractionOf(layer))
    buffers[contract] = isCoded(roles.b) ? addCodedProduct(contract) : addProduct(contract);

  DimSet all = dimBit(std::ssize(layer.getSizes())) - 1;
  for (const Cut &cut : cutBody(layer, roles)) {
    if (cut.isFinal) {
      addResult(cut);
      continue;
    }
    if (Value sums = addDepthwise(cut)) {
      buffers[cut.root] = sums;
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
  if (std::optional<Attention> attention = Attention::of(layer))
    return selectAttention(builder, *attention, tensors, kernels);
  return NestBuilder(builder, layer, tensors, kernels).run();
}

} // namespace deploy::tile
