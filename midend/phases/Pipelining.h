// Software-pipelines a nest: moves the start of each load as far ahead as its buffer allows.
#pragma once

#include "midend/tiles/model/TiledNest.h"

namespace deploy::tile {

/// A command of a script, before it is given to a row of cores.
struct CoreCommand {
  /// A Count is a Repeat by the run-time count of its stretch.
  enum class Kind : uint8_t { Start, Wait, Run, Repeat, Count };
  Kind kind = Kind::Run;
  /// The action. Not for a Repeat or a Count.
  int action = 0;
  /// Start: which copy of the buffer. Run: an index into CoreSchedule::calls. Repeat: how often.
  /// Count: how many times fewer.
  int64_t number = 0;
  std::vector<CoreCommand> body;

  bool operator==(const CoreCommand &) const = default;
};

/// Each load starts as soon as its buffer has a free copy and its channel has room, which is all
/// that double buffering takes.
///
/// A loop is followed only until the state of the buffers and channels recurs. The steps since then
/// become the body of a Repeat, and those before and after it are its prologue and its epilogue. So
/// the work does not grow with the loops' counts.
struct CoreSchedule {
  /// The nest needs its waits and its addresses.
  explicit CoreSchedule(const TiledNest &nest);

  std::vector<kernel::Call> calls;
  /// For each of the nest's stretches.
  std::vector<std::vector<CoreCommand>> commands;
};

} // namespace deploy::tile
