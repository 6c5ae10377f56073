// The sequence of words that a descriptor walks.
#pragma once

#include "midend/array/ArrayOps.h"

namespace deploy::tile {

/// Everything counts words.
struct Sweep {
  struct Walk {
    int64_t count, step;
    bool operator==(const Walk &) const = default;
  };

  int64_t offset = 0;
  /// Innermost first.
  llvm::SmallVector<Walk, 5> walks;

  bool operator==(const Sweep &) const = default;
  static Sweep linear(int64_t offset, int64_t words);

  /// Adds an outermost walk, which joins the one inside it if it can.
  void repeat(int64_t count, int64_t step);
  int64_t words() const;
  /// One past the furthest word.
  int64_t end() const;
  bool isLinear() const { return walks.empty() || (walks.size() == 1 && walks[0].step == 1); }

  /// The same words in walks that one descriptor of such a tile can hold, if there are any.
  std::optional<Sweep> fitTo(xdna::TileKind kind) const;
  /// As a descriptor's `dimensions`.
  mlir::DenseI64ArrayAttr toAttribute(mlir::MLIRContext *context) const;
};

/// Whether a dimension or the iteration of a descriptor can step this far.
bool fitsStep(xdna::TileKind kind, int64_t words);

} // namespace deploy::tile
