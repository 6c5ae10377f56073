// What a core holds and runs for one tile of a layer, whatever the tile's sizes are.
#pragma once

#include "midend/array/Target.h"
#include "midend/kernel/Panels.h"
#include "midend/layers/Roles.h"
#include "midend/nn/Constants.h"

namespace deploy::array {

/// One value of a layer, as a tile in core memory.
struct Slot {
  enum class Format : uint8_t {
    /// Row-major over the axes.
    Rows,
    /// Two axes, rows and lanes, in the order [lane block][row][8].
    Blocks,
    /// Two axes, rows and k, as a bfp16 panel.
    Panel,
  };
  enum class Kind : uint8_t { Temporary, Tensor, Constant, Result };

  Format format = Format::Rows;
  Kind kind = Kind::Temporary;
  kernel::Storage storage = kernel::Storage::BF16;
  llvm::SmallVector<Axis, 3> axes;
  /// The layer's dimensions along which the value varies, tiled or not.
  DimSet dims = 0;
  /// Blocks: the axes are the other way round than the kernel that reads them thinks of them.
  bool transposed = false;
  kernel::PanelPart part = kernel::PanelPart::High;
  /// Where the elements are in DRAM or in the constant. Unset for a temporary.
  View view;

  bool isLoaded() const { return kind == Kind::Tensor || kind == Kind::Constant; }
  int64_t bytes(ArrayRef<int64_t> tile) const;
  /// Rows: the bytes from one index of a dimension to the next; 0 if it has no such axis.
  int64_t rowStride(int64_t dim, ArrayRef<int64_t> tile) const;
  /// Blocks: the bytes from one block to the next along each axis; 0 where a constant repeats.
  std::array<int64_t, 2> blockStrides(ArrayRef<int64_t> tile) const;
};

/// One call of a kernel for each tile.
struct Stage {
  enum class Kind : uint8_t { Clear, Transpose, Pack, Matmul, Map };
  Kind kind = Kind::Map;
  /// Indices of slots. A Clear works in place.
  llvm::SmallVector<int> inputs;
  int output = 0;
  /// The stage runs again when the tile moves along one of these.
  DimSet dims = 0;
  /// It adds to its output over the steps of the streamed dimensions.
  bool gathers = false;
  /// It adds to what the stage before it left.
  bool continues = false;
  /// It waits for the last step of the streamed dimensions.
  bool isEpilogue = false;
  /// A map over rows: the layer's dimension for each of the kernel's three; negative for none.
  std::array<int64_t, 3> walk = {-1, -1, -1};
  /// A map's cycles: for a call, and for each of its planes, rows and vectors.
  std::array<double, 4> mapCycles = {};
  /// An op of the kernel dialect that is in no module.
  mlir::OwningOpRef<mlir::Operation *> kernel;
};

struct Plan {
  /// The layer's tensors must have their storage.
  explicit Plan(LayerOp layer);

  xdna::Costs costs;
  Shape sizes;
  Roles roles;
  llvm::SmallVector<Slot, 8> slots;
  llvm::SmallVector<Stage, 4> stages;
  /// For zeroing buffers before the first tile.
  mlir::OwningOpRef<mlir::Operation *> clearKernel;
  /// The slot that is stored.
  int result = 0;
  /// Of a product of integers.
  bool aSigned = true, bSigned = true;

  DimSet allDims() const { return dimBit(std::ssize(sizes)) - 1; }
  DimSet reducedDims() const { return roles.streamed | roles.whole; }
};

} // namespace deploy::array
