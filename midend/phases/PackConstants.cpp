// Lays the constants out in the order in which each stream carries their tiles.

#include "midend/Passes.h"
#include "midend/array/Lineage.h"
#include "midend/nn/Constants.h"
#include "midend/phases/CodedMatrix.h"
#include "midend/phases/ConstantTiles.h"
#include "midend/tiles/model/Traffic.h"
#include "support/Interrupt.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/xxhash.h"

#include <unordered_map>

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_PACKCONSTANTS
#include "midend/TilePasses.h.inc"

#include <ranges>

namespace {

using xdna::kWordBytes;

/// Equal contents are kept once, so that streams, nests and a model's shapes share their weights.
class ConstantPool {
public:
  /// The address of a copy of `bytes`.
  int64_t add(ArrayRef<uint8_t> bytes) {
    uint64_t hash = llvm::xxh3_64bits(bytes);
    for (auto [_, address] : make_range(addressesByHash.equal_range(hash)))
      if (ArrayRef(contents).drop_front(address).take_front(bytes.size()) == bytes)
        return address;
    int64_t address = alignUp(std::ssize(contents), kConstantAlignmentBytes);
    contents.resize(address);
    append_range(contents, bytes);
    addressesByHash.emplace(hash, address);
    return address;
  }

  /// Those of all that was added, in order.
  std::set<int64_t> addresses() const {
    auto all = std::views::values(addressesByHash);
    return {all.begin(), all.end()};
  }

  std::vector<uint8_t> contents;

private:
  std::unordered_multimap<uint64_t, int64_t> addressesByHash;
};

/// Writes each tile that one stream carries of a constant.
void encodeTiles(MutableArrayRef<uint8_t> bytes, const TiledNest &nest, const Action &load,
                 const ConstantLayout::Place &place, int64_t stream) {
  int64_t words = streamWordsOf(nest, load);
  Shape step(nest.steps.size(), 0);
  auto advance = [&] {
    return any_of(seq(step.size()), [&](size_t dim) {
      step[dim] = place.steps[dim] == 0 ? 0 : (step[dim] + 1) % nest.steps[dim];
      return step[dim] != 0;
    });
  };
  do {
    int64_t start = std::inner_product(step.begin(), step.end(), place.steps.begin(), place.start);
    for (int64_t slice : seq(nest.slicesOf(load)))
      encodeConstantTile(bytes.slice((start + slice * words) * kWordBytes, words * kWordBytes),
                         nest, load,
                         nest.portOf(load) == Port::Row ? nest.origin(step, stream, 0)
                                                        : nest.origin(step, slice, stream));
  } while (advance());
}

void pack(const TiledNest &nest, Port port, ConstantPool &pool) {
  ConstantLayout layout(nest, port);
  if (layout.places.empty())
    return;
  Shape bases;
  for (int64_t stream : seq(port == Port::Row ? nest.tiling.rows : nest.tiling.columns)) {
    std::vector<uint8_t> bytes(layout.words * kWordBytes);
    for (const auto &[action, place] : layout.places)
      encodeTiles(bytes, nest, nest.flow.actions[action], place, stream);
    bases.push_back(pool.add(bytes) / kWordBytes);
  }
  for (const auto &[action, place] : layout.places) {
    auto load = cast<LoadOp>(nest.flow.actions[action].op);
    Builder builder(load);
    Shape starts = map_to_vector<6>(bases, [&](int64_t base) { return base + place.start; });
    load.setPackedAttr(builder.getAttr<PackedAttr>(builder.getDenseI64ArrayAttr(starts),
                                                   builder.getDenseI64ArrayAttr(place.steps)));
  }
}

/// Gives each load of codes its place, and returns the loads that were the first of their matrix.
SmallVector<LoadOp> placeCodes(ModuleOp module, int64_t &end) {
  SmallVector<LoadOp> firsts;
  std::map<Shape, int64_t> addresses;
  module.walk([&](LoadOp load) {
    std::optional<nn::Codes> codes = nn::Codes::of(load.getTensor());
    if (!codes)
      return;
    kernel::CodeFormat format = allocOf(load.getBuffer()).getLayout().codes;
    auto [entry, isNew] = addresses.try_emplace(
        {int64_t(codes->hash()), codes->rows, codes->depth, codes->block, format.unitBytes()}, end);
    if (isNew) {
      end = alignUp(end + codedMatrixBytes(*codes, format), kConstantAlignmentBytes);
      firsts.push_back(load);
    }
    Builder builder(load);
    load.setPackedAttr(
        builder.getAttr<PackedAttr>(builder.getDenseI64ArrayAttr(entry->second / kWordBytes),
                                    builder.getDenseI64ArrayAttr({})));
  });
  return firsts;
}

/// These may be most of a large model, so they are written where they stay.
void packCodes(ModuleOp module, std::vector<uint8_t> &contents) {
  int64_t end = 0;
  SmallVector<LoadOp> loads = placeCodes(module, end);
  // What is reserved takes no memory until it is used.
  contents.reserve(2 * end);
  for (LoadOp load : loads) {
    nn::Codes codes = *nn::Codes::of(load.getTensor());
    kernel::CodeFormat format = allocOf(load.getBuffer()).getLayout().codes;
    int64_t address = load.getPackedAttr().getStarts()[0] * kWordBytes;
    contents.resize(address + codedMatrixBytes(codes, format));
    if (!isInterrupted())
      encodeCodedMatrix(MutableArrayRef(contents).drop_front(address), codes, format);
  }
}

/// About the most that the constants of floats take when they are packed.
size_t floatBytesIn(ModuleOp module) {
  DenseSet<const char *> seen;
  size_t bytes = 0;
  module.walk([&](arith::ConstantOp constant) {
    if (auto data = nn::ConstantData::of(constant.getResult());
        data && data->type().getElementType().isF32() && seen.insert(data->bytes().data()).second)
      bytes += data->bytes().size();
  });
  return bytes;
}

BuffersOp addBuffers(ModuleOp module, std::vector<uint8_t> constants) {
  auto contents = std::make_shared<std::vector<uint8_t>>(std::move(constants));
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto type = RankedTensorType::get(std::ssize(*contents), builder.getIntegerType(8, false));
  ArrayRef bytes(reinterpret_cast<const char *>(contents->data()), contents->size());
  auto buffers = BuffersOp::create(
      builder, module.getLoc(), Shape(xdna::kMaxBuffers, 0),
      DenseResourceElementsAttr::get(type, "constants",
                                     UnmanagedAsmResourceBlob::allocateWithAlign(
                                         bytes, 1, [contents](void *, size_t, size_t) {})));
  buffers.include(Buffer::Constants, std::ssize(bytes));
  return buffers;
}

struct PackConstantsPass : impl::PackConstantsBase<PackConstantsPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(require(module, {.loops = true})))
      return signalPassFailure();
    for (BuffersOp earlier : make_early_inc_range(module.getOps<BuffersOp>()))
      earlier.erase();
    KernelModels kernels;
    ConstantPool pool;
    packCodes(module, pool.contents);

    pool.contents.reserve(pool.contents.size() + floatBytesIn(module));
    for (NestOp nest : nestsIn(module)) {
      if (isInterrupted())
        return signalPassFailure();
      Dataflow flow(nest, kernels);
      for (Port port : {Port::Row, Port::Column})
        pack(TiledNest(flow), port, pool);
    }
    // The codes come first, and the scripts' pages will be last.
    std::set<int64_t> pieces = pool.addresses();
    pieces.insert({0, alignUp(std::ssize(pool.contents), kConstantAlignmentBytes)});
    BuffersOp buffers = addBuffers(module, std::move(pool.contents));
    if (Lineage::of(module))
      buffers->setAttr(kPiecesAttribute,
                       DenseI64ArrayAttr::get(&getContext(), llvm::to_vector(pieces)));
  }
};

} // namespace

} // namespace deploy::tile
