// What passes through one DMA channel for a nest, as loops of moves. No tile is listed.
#pragma once

#include "midend/tiles/model/TileWalk.h"

namespace deploy::tile {

/// Words that one descriptor could move. Everything counts words.
struct Move {
  /// The copy whose tensor the words lie in. Null if they lie in the constants buffer, or in the
  /// buffers through which a memory tile passes its streams.
  const Action *copy = nullptr;
  Sweep sweep;
  /// How far it moves on with each loop around it, outermost first.
  Shape steps;
  /// How far it moves on within a transfer's period.
  int64_t iteration = 0;
  std::optional<int> acquire, release;

  bool operator==(const Move &) const = default;
};

/// Either a chain of moves, or a loop.
struct Transfer {
  llvm::SmallVector<Move, 1> chain;
  /// The chain runs `period` times, moving on each time, and does all that `repeats` times.
  int64_t period = 1, repeats = 1;

  std::vector<Transfer> body;
  int64_t count = 1;
  /// If set, `count` is only the most, as is the number of a chain's runs, or the length of its one
  /// move if it `stretches`.
  ScalarOp scalar;
  bool stretches = false;

  /// How many items of the program a core passes before a chain, or in one step of a loop.
  int64_t ticks = 0;

  bool isLoop() const { return chain.empty(); }
  int64_t words() const;
};

using Traffic = std::vector<Transfer>;

int64_t wordsIn(const Traffic &traffic);
/// When the cores ask for a word, or give it.
int64_t ticksBefore(const Traffic &traffic, int64_t word);

/// How the tiles of the constants on one stream lie in their part of the constants buffer: in the
/// order of their first use, so that the shim reads them in one sweep.
struct ConstantLayout {
  ConstantLayout(const TiledNest &nest, Port port);

  struct Place {
    int64_t start = 0;
    /// From one step of each dimension to the next.
    Shape steps;
  };
  /// By action.
  llvm::SmallDenseMap<int, Place> places;
  int64_t words = 0;
};

/// The loads that a shim fetches for a row or a column. With `withReplays`, those that the cores
/// get.
Traffic loadTraffic(const TiledNest &nest, Stretch stretch, Port port, int64_t index,
                    bool withReplays = false);

/// A column's results pass three DMA engines: a memory tile collects those of each row, joins and
/// trims them, and a shim writes them. Results that stay on the chip pass only the first.
Traffic collectTraffic(const TiledNest &nest, Stretch stretch, int64_t column, int64_t row,
                       StagingAttr staging);
Traffic joinTraffic(const TiledNest &nest, Stretch stretch, int64_t column, StagingAttr staging);
Traffic storeTraffic(const TiledNest &nest, Stretch stretch, int64_t column);

} // namespace deploy::tile
