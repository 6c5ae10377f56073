// The numerics check of one tensor against its reference. docs/accuracy.md gives the rules.
#pragma once

#include "bundle/Manifest.h"
#include "runtime/Tensor.h"
#include "support/ErrorRules.h"

#include <iosfwd>

namespace deploy::runtime {

constexpr double kDefaultRelativeL2 = rules::Limits().relativeL2;

struct Tolerance {
  /// The largest relative L2 error of a whole tensor.
  double relativeL2 = kDefaultRelativeL2;
  /// The largest error of one channel, at its own scale.
  double channelL2 = rules::Limits().channelL2;
  /// The share of an integer or boolean tensor's elements that may differ.
  double integerMismatch = 0;
  /// If set, replaces the two L2 limits: every float lies within this many bf16 steps of the
  /// reference.
  std::optional<int> bf16Ulps;
  /// If set, no float may be off by more, in the tensor's own unit.
  std::optional<double> largestError;
};

struct Comparison {
  std::string name;
  double relativeL2 = 0;
  double largestError = 0;
  double cosine = 1;
  std::string failure; ///< Why it failed, or empty.
  /// The error as a multiple of its limit, by the rule that comes nearest to failing. It is above 1
  /// for a failure, and infinite for one that no limit would excuse.
  double severity = 0;

  bool passed() const { return failure.empty(); }
};

Comparison compare(std::string name, const Tensor &actual, const Tensor &expected,
                   const Tolerance &tolerance = {});

/// Compares each of `outputs`. One that either side lacks fails.
std::vector<Comparison> compareOutputs(std::span<const bundle::TensorInfo> outputs,
                                       const TensorMap &actual, const TensorMap &expected,
                                       const Tolerance &tolerance = {});

bool allPassed(std::span<const Comparison> comparisons);

/// 0.045 as "4.5%".
std::string formatShare(double share);

/// One line an output: relative L2 error, largest error, cosine and verdict.
void printComparisons(std::ostream &out, std::span<const Comparison> comparisons);

} // namespace deploy::runtime
