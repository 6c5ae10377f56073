// The commands of a core's script, as data, and the room that they take in its memory.
#pragma once

#include "midend/kernel/Call.h"
#include "xdna/array/Descriptor.h"

#include <variant>

namespace deploy::kernel {

// Data memory starts with the interpreter's state and the kernels' spills. The script's current
// page follows, and the rest is planned for each layer.
constexpr int64_t kScriptAddress = 0x400;
/// The word in which the configuration tells a core its column.
constexpr int64_t kColumnAddress = 0;

/// After reset a core receives a page of this length. A dispatch ends by asking for one too.
constexpr int64_t kBootPageBytes = 64;
/// Reserved for receiving pages.
constexpr int kPageDescriptor = 15;
constexpr int kPageLock = 15;

namespace script {

/// Writes one of the core's descriptors.
struct Define {
  int id = 0;
  xdna::Descriptor descriptor;
};

/// Pushes a descriptor on a channel's queue.
struct Start {
  xdna::Channel channel;
  int id = 0;
  uint32_t runs = 1;
};

/// Waits until one of the core's own locks holds `count`, and subtracts it.
struct Wait {
  int lock = 0;
  int count = 1;
};

struct Run {
  /// The kernel's symbol.
  mlir::StringAttr kernel;
  Call call;
  /// Where an overlay has put its code, if the program lacks it.
  std::optional<uint32_t> overlay;
};

/// Runs the commands up to the matching End `times` times, at least once.
struct Repeat {
  int64_t times = 1;
};

/// Skips the commands up to the matching End, unless the core's column is below `columns`.
struct IfColumnBelow {
  int columns = 0;
};

/// Within an IfColumnBelow: the commands from here to its End are for the cores that skip.
struct Else {};

struct End {};

/// Runs the commands up to the matching End, and gives them a number.
struct Routine {
  int number = 0;
};

/// Runs the page's latest Routine of that number again.
struct Recall {
  int number = 0;
};

/// Receives `bytes` from the row stream at kScriptAddress, and starts there.
struct NextPage {
  int64_t bytes = kBootPageBytes;
};

using Command = std::variant<Define, Start, Wait, Run, Repeat, IfColumnBelow, Else, End, Routine,
                             Recall, NextPage>;

// Upper bounds on the length of a command, so that pages can be planned before any code exists.
constexpr int64_t kDefineBytes = 32;
/// A Start or a Wait.
constexpr int64_t kTransferBytes = 12;
/// Any other command but Run. A Repeat and its End share their two allowances.
constexpr int64_t kControlBytes = 16;
/// A Run with this many operands, the result included.
constexpr int64_t runBytes(int64_t operands) { return 24 + 32 * operands; }

} // namespace script
} // namespace deploy::kernel
