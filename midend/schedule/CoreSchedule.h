// Orders a core's transfers and kernel calls for one layer.
#pragma once

#include "midend/tiling/CoreMemory.h"

namespace deploy::array {

/// A tile of a slot that passes through a stream.
struct Transfer {
  int slot = 0;
  Shape step;
  /// The number of kernel calls before the first that needs it. For a result, before its last.
  int64_t position = 0;
};

/// A command of a script, before it is given to a row of cores.
struct Command {
  enum class Kind : uint8_t { Start, Wait, Run, Repeat };
  Kind kind = Kind::Run;
  /// Start and Wait: the slot. Run: an index into CoreSchedule::calls.
  int subject = 0;
  /// Start: which of the slot's buffers. Repeat: how many times.
  int64_t number = 0;
  /// Repeat: indices into CoreSchedule::commands.
  std::vector<int> body;

  auto operator<=>(const Command &) const = default;
};

struct StageCall {
  int stage = 0;
  kernel::Call call;
};

/// Each transfer starts as soon as its buffer is free and its channel has room, which is all that
/// double buffering takes. The commands are listed step by step and then rolled up into loops, so
/// no loop needs a prologue or an epilogue of its own.
struct CoreSchedule {
  explicit CoreSchedule(const TiledLayer &layer);

  CoreMemory memory;
  /// By Port, each in the order of its stream.
  std::array<std::vector<Transfer>, 3> transfers;
  std::vector<StageCall> calls;
  /// Each distinct command once.
  std::vector<Command> commands;
  /// Indices into `commands`.
  std::vector<int> script;

  const std::vector<Transfer> &on(Port port) const { return transfers[static_cast<int>(port)]; }
};

} // namespace deploy::array
