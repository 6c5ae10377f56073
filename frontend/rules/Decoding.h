// The two ops that a decoder is rewritten to (decoder/Decoder.h). No model's own file may use them.
//
// *Turns* are a rotary embedding's factors at some positions: [..., 4, R / 2] for R lanes that
// turn. Of a pair (a, b) they make (a * t0 + b * t2, a * t1 + b * t3).
#pragma once

#include <cstdint>

namespace deploy::frontend {

constexpr const char *kDecodingDomain = "deploy";

/// Attend appends keys and values to a cache, and gives causal attention over it and the new cache.
/// Its attributes are those of nn.attend, and `heads`, `shared_heads`, `interleaved` and `epsilon`.
enum AttendInput : uint8_t {
  /// Each [1, heads, T, D], or [1, T, heads * D]. Without the other two, the first holds all three.
  kAttendQueries,
  kAttendKeys,
  kAttendValues,
  /// As nn.attend has it, with zeros after a key and a value that are no whole granules. Where a
  /// row would be too long for a core, each head becomes two: the same keys, and half of the
  /// values.
  kAttendCache,
  /// The rows in use before this run, as an int32 and as a float, and the chunks in use after it.
  kAttendRow,
  kAttendPosition,
  kAttendChunks,
  /// The rest may be left out. These are [T, 2, 4, R / 2]: the second set turns nothing.
  kAttendTurns,
  /// [heads, T, C].
  kAttendBias,
  /// The weights of RMS norms of each head, which come before the turn.
  kAttendQueryNorm,
  kAttendKeyNorm,
  kAttendInputCount
};

// Rotate takes a tensor as Attend does, and turns. Its attributes are `heads` and `interleaved`.

} // namespace deploy::frontend
