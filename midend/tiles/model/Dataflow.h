// An analysis of a tile.nest: its buffers, and the copies and calls that pass through them.
//
// It holds nothing that the IR does not. It is there because the search tries thousands of tilings
// on a nest, and cannot decode attributes for each.
#pragma once

#include "midend/array/Target.h"
#include "midend/tiles/ir/KernelModel.h"
#include "midend/tiles/model/Preparation.h"

namespace deploy::tile {

/// A tile.alloc.
struct CoreBuffer {
  AllocOp op;
  Layout layout;
  /// The dimensions along which its contents vary.
  DimSet dims = 0;
  /// The action that loads or stores it, or -1 for a temporary.
  int copy = -1;
  /// A call adds to it over the steps of the reduced dimensions.
  bool gathers = false;
};

/// A tile.load, a tile.store or a tile.call.
struct Action {
  enum class Kind : uint8_t { Load, Store, Call };

  Kind kind = Kind::Call;
  mlir::Operation *op = nullptr;
  /// Indices of buffers. A copy has one, and a call has its inputs and then its results.
  llvm::SmallVector<int, 4> buffers;
  size_t resultCount = 1;
  /// It is done again when the tile moves along one of these.
  DimSet dims = 0;
  /// It leads to no call that accumulates, so it can wait until the sums are complete.
  bool isEpilogue = false;

  const KernelModel *kernel = nullptr;
  CallSite site;
  bool accumulates = false;
  /// Empty, or one for each buffer.
  llvm::SmallVector<Indexing, 0> starts;

  mlir::Value tensor;
  Indexing indexing;
  ScalarOp scalar;
  /// It loads codes, which lie in DRAM as one matrix for all tilings.
  bool isCoded = false;

  ArrayRef<int> results() const { return ArrayRef(buffers).take_back(resultCount); }
  bool isCall() const { return kind == Kind::Call; }
  bool isLoad() const { return kind == Kind::Load; }
  bool isStore() const { return kind == Kind::Store; }
  bool isConstant() const { return isLoad() && mlir::isa<mlir::TensorType>(tensor.getType()); }
  /// The compiler lays its tiles out one after the other, as the core wants them.
  bool isLaidOut() const { return isConstant() && !isCoded; }
  bool isOnChip() const { return !isCall() && mlir::isa<ShardsType>(tensor.getType()); }
};

struct Dataflow {
  Dataflow(NestOp nest, KernelModels &kernels);

  NestOp op;
  xdna::Costs costs;
  Shape sizes;
  /// The nest's `reduces` and `whole`.
  DimSet streamed = 0, whole = 0;
  /// Those along which the `starts` of a call move.
  DimSet spelledOut = 0;
  /// The nest's `counted` dimension, or negative.
  int64_t countedDim = -1;
  /// The dimension that counts the nest's stripes; negative if it has none.
  int64_t stripeDim = -1;
  /// The dimension that they cut, and how many of its indices the last two both compute.
  int64_t cutDim = -1, overlap = 0;
  /// The dimensions of a result that takes the place of an operand in the memory tiles.
  DimSet inPlace = 0;
  /// The bytes that its streams have of each memory tile.
  int64_t room = xdna::kMemoryTileLimits.memoryBytes;
  llvm::SmallVector<CoreBuffer, 8> buffers;
  /// In the order of the IR.
  llvm::SmallVector<Action, 0> actions;
  llvm::SmallVector<Preparation, 0> preparations;

  DimSet allDims() const { return dimBit(std::ssize(sizes)) - 1; }
  DimSet reducedDims() const { return streamed | whole; }
  /// Whether the last tile along a dimension begins early, and does not reach past the end.
  bool keepsTilesWhole(int64_t dim) const { return stripeDim >= 0 && !contains(streamed, dim); }
  /// The index of the element at a point of the nest.
  int64_t elementAt(const Action &copy, ArrayRef<int64_t> point) const;
  /// Where a store's results end along a dimension, at a point of the nest. A product's last bit
  /// depends on its place in the tile, so only the last stripe stores what two of them compute.
  int64_t endOf(const Action &store, int64_t dim, ArrayRef<int64_t> point) const;
  int indexOf(mlir::Value buffer) const;
  const Layout &layoutOf(const Action &copy) const { return buffers[copy.buffers[0]].layout; }
  bool isLoaded(const CoreBuffer &buffer) const {
    return buffer.copy >= 0 && actions[buffer.copy].isLoad();
  }
  /// The first call of a product, or null.
  const Action *product() const;
  /// Equal for nests that differ only in where their tensors lie and in what their constants hold.
  Shape signature() const;
};

} // namespace deploy::tile
