// The builders, accessors and verifiers of single ops. VerifyNest.cpp judges a nest as a whole.

#include "midend/tiles/ir/TileOps.h"

#include "midend/kernel/Panels.h"
#include "midend/nn/NnOps.h"
#include "midend/tiles/ir/KernelModel.h"

using namespace mlir;

namespace deploy::tile {

using xdna::kWordBytes;

static ArrayRef<int64_t> sizesAround(Operation *op) {
  return op->getParentOfType<NestOp>().getSizes();
}

static LogicalResult verifyDims(Operation *op, ArrayRef<int64_t> dims, int64_t lowest = 0) {
  int64_t rank = std::ssize(sizesAround(op));
  for (int64_t dim : dims)
    if (dim < lowest || dim >= rank)
      return op->emitOpError() << "expected a dimension below " << rank << ", found " << dim;
  return success();
}

//===------------------------------------------------------------------------------------------===//
// In a function
//===------------------------------------------------------------------------------------------===//

SmallVector<NestOp> nestsIn(Operation *root) {
  SmallVector<NestOp> nests;
  root->walk([&](NestOp nest) { nests.push_back(nest); });
  return nests;
}

LogicalResult TensorOp::verify() {
  if (getBuffer() == Buffer::Constants)
    return emitOpError("cannot lie in the constants buffer, which holds what is packed");
  if (getAddress().value_or(0) % kWordBytes != 0)
    return emitOpError() << "expected the address of a word, found " << *getAddress();
  if (TypedAttr border = getBorderAttr();
      border &&
      !(isFloat(getType().getStorage()) ? isa<FloatAttr>(border) && border.getType().isF32()
                                        : isa<IntegerAttr>(border)))
    return emitOpError("expected an f32 border for floats, and an integer for integers");
  return success();
}

LogicalResult BindOp::verify() {
  if (!getTensor().getDefiningOp<TensorOp>())
    return emitOpError("expected a tile.tensor");
  return verifyView(*this, getTensor().getType().getElements(), getOffset(), getShape(),
                    getStrides());
}

LogicalResult ScalarOp::verify() {
  if (getLeast() >= getMost() || getMost() > INT32_MAX)
    return emitOpError("expected a range of at least two values, from 0 to below 2^31");
  for (auto other : (*this)->getBlock()->getOps<ScalarOp>())
    if (other != *this && other.getName() == getName())
      return emitOpError("has the name of another");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Buffers
//===------------------------------------------------------------------------------------------===//

AllocOp allocOf(Value buffer) {
  auto pick = buffer.getDefiningOp<PickOp>();
  return (pick ? pick.getBuffer() : buffer).getDefiningOp<AllocOp>();
}

void AllocOp::build(OpBuilder &builder, OperationState &state, const Layout &layout) {
  auto axes = map_to_vector(layout.axes, [&](const Axis &axis) -> Attribute {
    return builder.getAttr<AxisAttr>(ArrayRef(axis.dims), axis.granule, axis.repeats,
                                     axis.window.tap, axis.window.stride, axis.window.dilation);
  });
  state.getOrAddProperties<Properties>().axes = builder.getArrayAttr(axes);
  if (const kernel::CodeFormat &codes = layout.codes; layout.encoding == Encoding::Codes)
    state.getOrAddProperties<Properties>().codes = builder.getAttr<CodesAttr>(
        codes.bits, codes.run, codes.hasSplitScales, codes.hasZeroPoints);
  state.addTypes(builder.getType<CoreType>(layout.storage, layout.encoding));
}

Layout AllocOp::getLayout() {
  Layout layout{getType().getStorage(), getType().getEncoding()};
  for (auto axis : getAxes().getAsRange<AxisAttr>())
    layout.axes.push_back({llvm::to_vector<2>(axis.getDims()),
                           axis.getGranule(),
                           axis.getRepeats(),
                           {axis.getTap(), axis.getStride(), axis.getDilation()}});
  if (CodesAttr codes = getCodesAttr())
    layout.codes = {codes.getBits(), codes.getRun(), codes.getSplitScales(), codes.getZeroPoints()};
  return layout;
}

LogicalResult AllocOp::verify() {
  Layout layout = getLayout();
  bool isRows = layout.encoding == Encoding::Rows;
  if (layout.axes.size() < (isRows ? 1 : 2) || layout.axes.size() > 3)
    return emitOpError() << "expected " << (isRows ? "one to" : "two or") << " three axes, found "
                         << layout.axes.size();
  for (auto [index, axis] : enumerate(layout.axes)) {
    int64_t unit = isRows || index == 2 ? 1 : kernel::kBlockSide;
    if (failed(verifyDims(*this, axis.dims)) || failed(verifyDims(*this, axis.window.tap, -1)))
      return failure();
    auto [least, most] = std::minmax(axis.window.stride, axis.window.dilation);
    if (least < 1 || most > (axis.window ? kMaxWindowStep : 1) ||
        (axis.window && &axis == &layout.lanes()))
      return emitOpError() << "expected a window's stride and dilation to be 1 to "
                           << kMaxWindowStep << ", and no window along the lanes";
    if (axis.granule < 1 || axis.granule % unit != 0 || axis.granule > kMaxTileSide)
      return emitOpError() << "expected each granule to be a positive multiple of " << unit
                           << ", found " << axis.granule;
  }
  if (!layout.codes.isValid())
    return emitOpError("expected codes of 4 or 8 bits, in runs of 16 or 32");
  uint64_t copies = getCopies().value_or(1);
  if (copies < 1 || copies > kMaxCopies || (getParts() && copies != kMaxCopies))
    return emitOpError() << "expected " << (getParts() ? "2" : "1 or 2") << " copies, found "
                         << copies;
  if (getAddresses() && (!getCopies() || getAddresses()->size() != copies))
    return emitOpError("expected an address for each copy");
  return success();
}

LogicalResult AllocOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getZeroed() && !symbols.lookupNearestSymbolFrom<kernel::ClearOp>(*this, getZeroedAttr()))
    return emitOpError() << "expected " << getZeroedAttr() << " to be a kernel.clear";
  return success();
}

LogicalResult PickOp::verify() {
  auto alloc = getBuffer().getDefiningOp<AllocOp>();
  scf::ForOp loop = scf::getForInductionVarOwner(getStep());
  if (!alloc || !alloc.getParts() || !loop ||
      getConstantIntValue(loop.getUpperBound()) != kMaxCopies)
    return emitOpError("expected a buffer with parts, and the counter of a loop of two steps");
  return success();
}

//===------------------------------------------------------------------------------------------===//
// Copies and calls
//===------------------------------------------------------------------------------------------===//

template <typename Op>
static LogicalResult verifySteps(Op op) {
  if (op.getStepDims().size() != op.getSteps().size() ||
      !all_of(op.getSteps(), [](Value step) { return scf::getForInductionVarOwner(step); }))
    return op.emitOpError("expected a loop's counter for each dimension after `at`");
  return verifyDims(op, op.getStepDims());
}

/// The DMA moves words. So the runs of a narrow tensor lie side by side, and start on a word.
static bool movesWords(const Indexing &indexing, const Layout &layout, ArrayRef<int64_t> sizes) {
  int64_t perWord = kWordBytes / elementBytes(layout.storage);
  if (perWord == 1)
    return true;
  ArrayRef<int64_t> lanes = layout.lanes().dims;
  if (lanes.empty() || indexing.offset % perWord != 0 || indexing.scalarStride % perWord != 0)
    return false;
  return all_of(seq(std::ssize(sizes)), [&](int64_t dim) {
    int64_t stride = indexing.strides[dim];
    return dim == lanes.back() ? stride == 1 : stride % perWord == 0;
  });
}

/// Only a load of a tensor fills a window, whose positions must be equally far apart in it. Only a
/// constant fills a stack of matrices.
static bool suitsAxes(Operation *copy, bool isConstant, const Indexing &indexing,
                      const Layout &layout) {
  return (isConstant || layout.matrices().dims.empty()) &&
         all_of(layout.axes, [&](const Axis &axis) {
           if (!axis.window)
             return true;
           int64_t pitch = indexing.strides[axis.dims.front()] / axis.window.stride;
           return isa<LoadOp>(copy) && !isConstant &&
                  indexing.strides[axis.dims.front()] == pitch * axis.window.stride &&
                  indexing.strides[axis.window.tap] == pitch * axis.window.dilation;
         });
}

template <typename Op>
static LogicalResult verifyCopy(Op op) {
  ArrayRef<int64_t> sizes = sizesAround(op);
  std::optional<Indexing> indexing = Indexing::of(op.getMap());
  if (!indexing || indexing->strides.size() != sizes.size() || indexing->scalarStride < 0)
    return op.emitOpError() << "expected a map from " << sizes.size()
                            << " dimensions to one sum of multiples";
  auto scalar = op.getScalar() ? op.getScalar().template getDefiningOp<ScalarOp>() : nullptr;
  Type type = op.getTensor().getType();
  if (op.getMap().getNumSymbols() != unsigned(bool(op.getScalar())) ||
      (op.getScalar() && (!scalar || !isa<DramType>(type))))
    return op.emitOpError(
        "expected a tile.scalar for the map's symbol, and only on a tensor in DRAM");
  if (op.getAfter() && !op.getAfter().template getDefiningOp<NestOp>())
    return op.emitOpError("expected to come after a nest");
  AllocOp alloc = allocOf(op.getBuffer());
  if (!alloc || !isa_and_present<TensorOp, ShardsOp, arith::ConstantOp, nn::DequantizeOp>(
                    op.getTensor().getDefiningOp()))
    return op.emitOpError("expected a tensor or a constant of this function, and a tile.alloc");
  if (isa<nn::DequantizeOp>(op.getTensor().getDefiningOp()) !=
      (alloc.getType().getEncoding() == Encoding::Codes))
    return op.emitOpError("expected codes in both the constant and the buffer, or in neither");

  Layout layout = alloc.getLayout();
  if (!suitsAxes(op, isa<TensorType>(type), *indexing, layout))
    return op.emitOpError("expected a window to be loaded from a tensor with its strides, and a "
                          "third axis of blocks from a constant");
  int64_t elements = 0;
  if (auto constant = dyn_cast<RankedTensorType>(type)) {
    elements = constant.getNumElements();
    auto plain = op.getTensor().template getDefiningOp<arith::ConstantOp>();
    auto resource = plain ? dyn_cast<DenseResourceElementsAttr>(plain.getValue()) : nullptr;
    if (resource &&
        std::ssize(resource.getData()) * 8 != elements * constant.getElementTypeBitWidth())
      return op.emitOpError("expected the constant's data, which only --emit tiles prints");
    if (constant.getElementType().isF32() != isFloat(layout.storage))
      return op.emitOpError("expected floats in both the constant and the buffer, or in neither");
  } else {
    auto dram = dyn_cast<DramType>(type);
    auto shards = dyn_cast<ShardsType>(type);
    elements = dram ? dram.getElements() : shards.getElements() * xdna::kColumns;
    if (layout.isPanel() || layout.storage != (dram ? dram.getStorage() : shards.getStorage()))
      return op.emitOpError(
          "expected the same elements on both sides, since the DMA converts none");
    if (!movesWords(*indexing, layout, sizes))
      return op.emitOpError("expected narrow elements to lie side by side along the buffer's last "
                            "axis, in runs that start on a word");
  }
  int64_t furthest = scalar ? int64_t(scalar.getMost()) * indexing->scalarStride : 0;
  StripesAttr stripes = op->template getParentOfType<NestOp>().getStripesAttr();
  if (stripes && !isa<ShardsType>(type))
    furthest -= stripes.getOverlap() * indexing->strides[stripes.getAlong()];
  return success(
      succeeded(verifyView(op, elements - furthest, indexing->offset, sizes, indexing->strides)) &&
      succeeded(verifySteps(op)));
}

LogicalResult LoadOp::verify() {
  if (failed(verifyCopy(*this)))
    return failure();
  TilingAttr tiling = (*this)->getParentOfType<NestOp>().getTilingAttr();
  if (PackedAttr packed = getPackedAttr();
      packed && getTensor().getDefiningOp<nn::DequantizeOp>()) {
    if (packed.getStarts().size() != 1)
      return emitOpError("expected one start for codes");
  } else if (packed) {
    bool byColumn = tiling && tiling.getColumnDim() >= 0 &&
                    contains(Indexing::of(getMap())->dims(), tiling.getColumnDim());
    if (!tiling || packed.getSteps().size() != getMap().getNumDims() ||
        packed.getStarts().size() != (byColumn ? tiling.getColumns() : tiling.getRows()))
      return emitOpError("expected a start for each stream, and a step for each dimension");
  }
  return success();
}

LogicalResult StoreOp::verify() { return verifyCopy(*this); }

/// Gives the number of stripes.
template <typename Op>
static FailureOr<int64_t> verifyPreparation(Op op, TypedValue<DramType> source) {
  auto nest = op->template getParentOfType<NestOp>();
  ShardsType shards = op.getShards().getType();
  if (!nest.getStripes() || !source.getDefiningOp<TensorOp>() ||
      !op.getShards().template getDefiningOp<ShardsOp>() ||
      (op.getAfter() && !op.getAfter().template getDefiningOp<NestOp>()))
    return op.emitOpError(
        "expected a nest with stripes, a tile.tensor and tile.shards, and to come after a nest");
  if (source.getType().getStorage() != shards.getStorage() || shards.getBytes() % kWordBytes != 0)
    return op.emitOpError("expected the same elements on both sides, and shards of whole words");
  return nest.getSizes()[nest.getStripesAttr().getAcross()];
}

LogicalResult FetchOp::verify() {
  FailureOr<int64_t> stripes = verifyPreparation(*this, getTensor());
  if (failed(stripes))
    return failure();
  DramType type = getTensor().getType();
  if (std::ssize(getStarts()) != *stripes || any_of(getStarts(), [&](int64_t start) {
        return start < 0 || start > type.getElements() - getShards().getType().getElements() ||
               start * elementBytes(type.getStorage()) % kWordBytes != 0;
      }))
    return emitOpError(
        "expected a part for each stripe, which begins on a word and lies in the tensor");
  return success();
}

LogicalResult SurroundOp::verify() {
  if (failed(verifyPreparation(*this, getBorder())))
    return failure();
  auto elements = uint64_t(getShards().getType().getElements());
  uint64_t perWord = kWordBytes / elementBytes(getShards().getType().getStorage());
  uint64_t row = getRun() + getGap();
  if (getRun() == 0 ||
      std::max({getRun(), getGap(), getAbove(), getBelow(), getOverlap()}) > elements ||
      getRun() % perWord != 0 || getGap() % perWord != 0 || (elements - getGap()) % row != 0)
    return emitOpError("expected the shards to hold whole rows and gaps, of whole words");
  if (getAbove() + getBelow() + std::max(getAbove() + getOverlap(), getBelow()) >
      (elements - getGap()) / row)
    return emitOpError("expected a halo that the next stripe holds whole");
  return success();
}

LogicalResult CallOp::verify() {
  if (!all_of(getBuffers(), allocOf))
    return emitOpError("expected each buffer to come from a tile.alloc");
  if (std::optional<AffineMap> starts = getStarts();
      starts && (starts->getNumDims() != sizesAround(*this).size() ||
                 starts->getNumSymbols() != 0 || starts->getNumResults() != getBuffers().size() ||
                 !all_of(seq(starts->getNumResults()),
                         [&](unsigned buffer) { return Indexing::of(starts->getSubMap(buffer)); })))
    return emitOpError("expected a start for each buffer, as a sum of multiples");
  return success(succeeded(verifySteps(*this)) &&
                 succeeded(verifyDims(*this, getAlong().value_or(ArrayRef<int64_t>()), -1)));
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  std::unique_ptr<KernelModel> model =
      KernelModel::of(symbols.lookupNearestSymbolFrom(*this, getKernelAttr()));
  if (!model)
    return emitOpError() << "expected " << getKernelAttr() << " to be a kernel";
  if (std::optional<std::string> wanted = model->whatItTakes(CallSite::of(*this)))
    return emitOpError() << "does not suit " << getKernelAttr() << ", which takes " << *wanted;
  TilingAttr tiling = (*this)->getParentOfType<NestOp>().getTilingAttr();
  if (tiling && !model->suits(CallSite::of(*this), tiling.getTile()))
    return emitOpError() << "has a tile that " << getKernelAttr() << " cannot walk";
  return success();
}

LogicalResult WaitOp::verify() {
  if (!getToken().getDefiningOp<LoadOp>())
    return emitOpError("expected the token of a load");
  return success();
}

} // namespace deploy::tile
