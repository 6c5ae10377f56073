// The largest models that the compiler takes. docs/limits.md lists these limits for users.
#pragma once

#include <cstdint>

namespace deploy::frontend {

/// Protocol buffers end here. Larger weights lie in external data.
constexpr uint64_t kMaxModelFileBytes = (uint64_t{1} << 31) - 1;
/// Counted after functions are inlined.
constexpr uint64_t kMaxNodes = 200'000;
/// Initializers, inputs, outputs and value_info together.
constexpr uint64_t kMaxDeclaredTensors = 5 * kMaxNodes;
/// Of function calls and subgraphs.
constexpr int kMaxNesting = 32;
constexpr int kMaxRank = 32;
/// The pads of a tensor of the highest rank. Anything larger is data, whatever it decides.
constexpr int64_t kMaxDecidingElements = int64_t{2} * kMaxRank;
constexpr int64_t kMaxTensorElements = int64_t{1} << 30;
/// The NPU's work in one run, at one set of shapes: the compiler lists every tile of it.
constexpr double kMaxMultiplyAdds = 0x1p44;
constexpr double kMaxElementSteps = 0x1p38;
/// How many sets of input shapes one bundle can hold.
constexpr uint64_t kMaxVariants = 128;
/// In tokens. A position must be exact as a float.
constexpr int64_t kLeastContext = 4, kMostContext = 1 << 20;

constexpr int64_t kOldestOpset = 7;

} // namespace deploy::frontend
