// How a nest is cut into tiles, and how a tile lies in a core's memory.
#pragma once

#include "midend/array/ArrayOps.h"
#include "midend/array/Dims.h"
#include "midend/kernel/Codes.h"
#include "midend/tiles/ir/TileEnums.h.inc"

namespace deploy::tile {

using namespace array;

class TilingAttr;

/// Room for the script of a typical layer.
constexpr int64_t kUsualScriptBytes = int64_t{3} * 1024;

/// Of one buffer. A third would hide nothing that two do not.
constexpr int64_t kMaxCopies = 2;
/// No tile that is longer fits a core, and products of such sides cannot overflow.
constexpr int64_t kMaxTileSide = 1 << 20;
/// Of a window's stride and its dilation.
constexpr int64_t kMaxWindowStep = 16;

/// All cores go through the same steps. At each, the cores of a column take neighbouring tiles
/// along `rowDim`, and those of a row take neighbouring tiles along `columnDim`. A core whose tile
/// would lie past the end repeats the last one.
struct Tiling {
  Shape tile;
  /// The loops to build, outermost first. Those of reduced dimensions are last, unless the nest
  /// holds the sums of both steps of a dimension (TiledNest::heldDim).
  Shape order;
  /// The dimensions are negative if the nest has none to spread.
  int64_t rowDim = -1, rows = 1;
  int64_t columnDim = -1, columns = 1;
  /// `Partial` pairs only the buffers that a core holds for most of the time. `Lean` does too, and
  /// has late copies (TiledNest::isLate).
  Buffering buffering = Buffering::Paired;
  /// What the column streams carry stays in the memory tiles while it is needed again.
  bool resident = false;
  /// Core memory that is left free for the script's page.
  int64_t scriptBytes = kUsualScriptBytes;

  /// How many tiles along a dimension one step takes.
  int64_t spread(int64_t dim) const {
    return (dim == rowDim ? rows : 1) * (dim == columnDim ? columns : 1);
  }
  /// The trip count of each dimension's loop.
  Shape stepsFor(ArrayRef<int64_t> sizes) const;

  static Tiling from(TilingAttr attribute);
  TilingAttr toAttribute(mlir::MLIRContext *context) const;
};

/// A buffer's type and axes.
struct Layout {
  kernel::Storage storage = kernel::Storage::BF16;
  Encoding encoding = Encoding::Rows;
  llvm::SmallVector<Axis, 3> axes;
  /// Only for that encoding.
  kernel::CodeFormat codes;

  bool isPanel() const { return encoding != Encoding::Rows && encoding != Encoding::Blocks; }
  /// The axis along which elements lie side by side.
  const Axis &lanes() const { return encoding == Encoding::Rows ? axes.back() : axes[1]; }
  /// Blocks and panels: the axis along which whole matrices follow each other. Mostly it is empty.
  Axis matrices() const { return encoding != Encoding::Rows && axes.size() > 2 ? axes[2] : Axis(); }
  /// Those of the axes, and the taps of their windows.
  DimSet dims() const;
  DimSet taps() const;
  int64_t bytes(ArrayRef<int64_t> tile) const;
  /// Rows: the bytes from one index of a dimension to the next; 0 if it has no such axis.
  int64_t rowStride(int64_t dim, ArrayRef<int64_t> tile) const;
  /// Blocks: the bytes from one block to the next along each axis; 0 where a constant repeats.
  std::array<int64_t, 2> blockStrides(ArrayRef<int64_t> tile) const;
  /// Blocks and panels: how many blocks a tile of this extent has along each axis.
  std::array<int64_t, 2> grid(ArrayRef<int64_t> extent) const;
};

/// A copy's map. Everything counts elements.
struct Indexing {
  int64_t offset = 0;
  Shape strides;
  int64_t scalarStride = 0;

  /// Nothing unless the map has one result, which is a sum of multiples.
  static std::optional<Indexing> of(mlir::AffineMap map);
  mlir::AffineMap toMap(mlir::MLIRContext *context) const;
  DimSet dims() const;
};

} // namespace deploy::tile
