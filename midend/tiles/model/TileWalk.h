// The sequences of words that DMA engines walk to move a tile.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// The order in which a tile of a tensor passes through the streams: that of DRAM, where long runs
/// are cheap. The core's DMA puts the words where the kernels want them.
///
/// A load reads past the edge of its tensor, so that all tiles look alike; kernels ignore or clear
/// what comes from there. A result is trimmed in the memory tile.
class TileWalk {
public:
  TileWalk(const TiledNest &nest, const Action &copy);

  int64_t streamWords() const;
  /// Whether the tile is whole words, so that nothing beside it passes.
  bool isExact() const;
  /// From the start of the buffer.
  Sweep inCore() const;
  /// From the start of the tensor. For a result, only the words that are kept.
  Sweep inTensor(ArrayRef<int64_t> origin) const;
  /// The words of a result that are kept, among those that the core sends.
  Sweep keptWords(ArrayRef<int64_t> origin) const;

private:
  /// A dimension of the nest, or none, with the number of its elements that pass.
  struct Span {
    int64_t dim, count;
    /// How many of them one index of the dimension passes, in a window.
    int64_t stride = 1;
  };

  /// The innermost span counts words from here on, and the others rows.
  int64_t unitsOf(size_t span, int64_t elements) const;
  int64_t keptElements(const Span &span, ArrayRef<int64_t> origin) const;
  Sweep inCodes(ArrayRef<int64_t> origin) const;
  int64_t pitchOf(const Span &span) const { return copy.indexing.strides[span.dim] / span.stride; }

  const TiledNest &nest;
  const Dataflow &flow;
  const Action &copy;
  const Layout &layout;
  ArrayRef<int64_t> tile;
  int64_t perWord;
  /// Innermost first.
  llvm::SmallVector<Span, 3> spans;
};

/// How far the unit that begins with an element of a load's codes lies from their first.
int64_t wordsIntoCodes(const TiledNest &nest, const Action &load, int64_t element);

/// The words of one tile of a copy on a stream.
int64_t streamWordsOf(const TiledNest &nest, const Action &copy);

} // namespace deploy::tile
