// Rewrites a convolution to compute several neighbouring pixels from one wider window.
//
// A convolution fetches each pixel once for every window that it lies in. The windows of a group of
// neighbours mostly overlap, so their union is far less than their sum. Each member of the group
// gets a copy of the filters, shifted to its place in the union and filled up with zeros. That
// trades DRAM's time for the multipliers', which a layer with few filters leaves idle.
#pragma once

#include "midend/layers/Roles.h"

namespace deploy::array {

/// A product with constant weights whose other operand is a row of overlapping windows.
class SlidingWindows {
public:
  /// The layer's tensors must have their storage.
  static std::optional<SlidingWindows> of(LayerOp layer);

  int64_t pixelsInRow() const { return sizes[pixelDim]; }
  int64_t filters() const { return sizes[filterDim]; }

  /// Inserts, in front of the layer, one that does its work in groups of `pixels`, and another for
  /// what is left of each row. Returns none if they could not use the tensors as they are stored.
  llvm::SmallVector<LayerOp, 2> group(int64_t pixels) const;

private:
  explicit SlidingWindows(LayerOp layer) : layer(layer), sizes(layer.getSizes()) {}

  int64_t spacedFilters() const;
  LayerOp wholeGroups(int64_t pixels) const;
  void copyForEachPixel(LoadOp load) const;

  LayerOp layer;
  Shape sizes;
  int64_t pixelDim = 0, filterDim = 0, windowDim = 0;
  /// How far along `windowDim` the next pixel's window starts.
  int64_t windowStep = 0;
};

/// Erases a layer, and the constants that only it read.
void eraseWithConstants(LayerOp layer);

} // namespace deploy::array
