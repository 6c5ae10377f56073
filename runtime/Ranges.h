// Runs any size within a bundle's ranges on the variants that it has. This is not public API.
#pragma once

#include "runtime/Session.h"

#include <functional>

namespace deploy::runtime {

/// One run of a variant.
struct Share {
  const bundle::Variant *variant = nullptr;
  /// For the range that splits: the first of its indices that this run takes.
  int64_t first = 0;
};

/// The runs that take these inputs in the least estimated time. Without ranges that is one, of
/// `selectVariant`. Throws InputError.
std::vector<Share> planRuns(const bundle::Manifest &manifest, const TensorMap &inputs);

/// The inputs of one run, cut and filled up to its variant's shapes.
TensorMap inputsOf(const Share &share, std::span<const bundle::SizeRange> ranges,
                   const TensorMap &inputs);

using RunVariant = std::function<RunResult(const bundle::Variant &, const TensorMap &)>;

/// Joins the runs' outputs, without what the filling gave, and adds up their statistics.
RunResult runShares(std::span<const Share> shares, std::span<const bundle::SizeRange> ranges,
                    const TensorMap &inputs, const RunVariant &run);

void operator+=(RunStatistics &total, const RunStatistics &part);

} // namespace deploy::runtime
