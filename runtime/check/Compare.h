// The numerics check of one tensor against its reference. docs/accuracy.md gives the rules.
#pragma once

#include "runtime/Tensor.h"

#include <iosfwd>

namespace deploy::runtime {

constexpr double kDefaultRelativeL2 = 0.045;

struct Tolerance {
  /// The largest relative L2 error of a whole tensor.
  double relativeL2 = kDefaultRelativeL2;
  /// The largest error of one channel, at its own scale.
  double channelL2 = 0.5;
  /// If set, replaces both: every element lies within this many bf16 steps of the reference.
  std::optional<int> bf16Ulps;
};

struct Comparison {
  std::string name;
  double relativeL2 = 0;
  double largestError = 0;
  double cosine = 1;
  std::string failure; ///< Why it failed, or empty.

  bool passed() const { return failure.empty(); }
};

Comparison compare(std::string name, const Tensor &actual, const Tensor &expected,
                   const Tolerance &tolerance = {});

bool allPassed(std::span<const Comparison> comparisons);

/// One line an output: relative L2 error, largest error, cosine and verdict.
void printComparisons(std::ostream &out, std::span<const Comparison> comparisons);

} // namespace deploy::runtime
