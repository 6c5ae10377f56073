// Applies the rules of support/ErrorRules.h, and those that only an option turns on.
#include "runtime/check/Compare.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ostream>

namespace deploy::runtime {
namespace {

using namespace rules;

Limits limitsOf(const Tolerance &tolerance) { return {tolerance.relativeL2, tolerance.channelL2}; }

size_t countBeyondUlps(const Tensor &actual, const Tensor &expected, int ulps) {
  constexpr int kSign = 0x8000, kInfinity = 0x7F80;
  // Consecutive bf16 values get consecutive numbers, and every NaN the same one.
  auto rank = [](const Tensor &tensor, size_t index) {
    uint16_t bits = 0;
    std::memcpy(&bits, &tensor.bytes()[2 * index], sizeof bits);
    int magnitude = bits & ~kSign;
    return magnitude > kInfinity ? 2 * kSign : bits & kSign ? -magnitude : magnitude;
  };
  Tensor left = actual.convert(ElementType::BFloat16);
  Tensor right = expected.convert(ElementType::BFloat16);
  size_t count = 0;
  for (size_t index = 0; index < left.size(); ++index)
    count += std::abs(rank(left, index) - rank(right, index)) > ulps;
  return count;
}

size_t countUnequal(const Tensor &actual, const Tensor &expected, const Pair &pair) {
  // A double cannot tell all 64-bit integers apart.
  size_t size = bundle::elementBytes(actual.type());
  bool byBytes = actual.type() == expected.type() && size == 8;
  const std::byte *left = actual.bytes().data(), *right = expected.bytes().data();
  size_t count = 0;
  for (size_t index = 0; index < pair.size; ++index)
    count += byBytes ? std::memcmp(left + index * size, right + index * size, size) != 0
                     : pair.actual[index] != pair.expected[index];
  return count;
}

/// Halfway between the most that pass and the fewest that fail, so that 0 allowed is no limit of 0.
double countLimit(double allowed) { return std::floor(allowed) + 0.5; }

void checkFloats(const Tensor &actual, const Tensor &expected, const Pair &pair,
                 const Tolerance &tolerance, Verdict &verdict) {
  if (tolerance.bf16Ulps) {
    size_t count = countBeyondUlps(actual, expected, *tolerance.bf16Ulps);
    verdict.weigh(count / countLimit(0), count, " of ", actual.size(),
                  " elements are off by more than ", *tolerance.bf16Ulps, " bf16 ULP");
  } else {
    checkErrors(pair, limitsOf(tolerance), verdict);
  }
  if (tolerance.largestError)
    verdict.weigh(multipleOf(pair.whole.largestError, *tolerance.largestError),
                  "the largest error is above ", *tolerance.largestError);
}

Verdict judge(const Tensor &actual, const Tensor &expected, const Pair &pair,
              const Tolerance &tolerance) {
  Verdict verdict;
  checkSpecialValues(pair, limitsOf(tolerance), verdict);
  if (!verdict.failure.empty())
    return verdict;
  if (bundle::isFloat(actual.type())) {
    checkFloats(actual, expected, pair, tolerance, verdict);
  } else {
    size_t count = countUnequal(actual, expected, pair);
    verdict.weigh(count / countLimit(tolerance.integerMismatch * actual.size()), count, " of ",
                  actual.size(), " integers differ");
  }
  return verdict;
}

Comparison incomparable(std::string name, std::string failure) {
  return {std::move(name), NAN, NAN, NAN, std::move(failure), INFINITY};
}

} // namespace

Comparison compare(std::string name, const Tensor &actual, const Tensor &expected,
                   const Tolerance &tolerance) {
  if (actual.shape() != expected.shape())
    return incomparable(std::move(name), std::format("its shape is {}, and the reference's is {}",
                                                     bundle::formatShape(actual.shape()),
                                                     bundle::formatShape(expected.shape())));
  const Tensor wideActual = actual.convert(ElementType::Float64);
  const Tensor wideExpected = expected.convert(ElementType::Float64);
  Pair pair(actual.shape(), wideActual.values<double>().data(),
            wideExpected.values<double>().data());

  auto [failure, severity] = judge(actual, expected, pair, tolerance);
  return {std::move(name),     pair.whole.relativeL2(), pair.whole.largestError,
          pair.whole.cosine(), std::move(failure),      severity};
}

std::vector<Comparison> compareOutputs(std::span<const bundle::TensorInfo> outputs,
                                       const TensorMap &actual, const TensorMap &expected,
                                       const Tolerance &tolerance) {
  std::vector<Comparison> comparisons;
  for (const bundle::TensorInfo &output : outputs) {
    auto left = actual.find(output.name), right = expected.find(output.name);
    if (left == actual.end() || right == expected.end())
      comparisons.push_back(incomparable(
          output.name, left == actual.end() ? "it is missing" : "the reference lacks it"));
    else
      comparisons.push_back(compare(output.name, left->second, right->second, tolerance));
  }
  return comparisons;
}

bool allPassed(std::span<const Comparison> comparisons) {
  return std::ranges::all_of(comparisons, &Comparison::passed);
}

std::string formatShare(double share) { return (std::ostringstream() << Share{share}).str(); }

static void printRows(std::ostream &out, std::span<const Comparison> comparisons) {
  size_t width = 0;
  for (const Comparison &comparison : comparisons)
    width = std::max(width, printable(comparison.name).size());
  for (const Comparison &c : comparisons)
    out << std::format("  {:{}}  relative L2 {:<8}  largest error {:<9.3g}  cosine {:.6f}  {}\n",
                       printable(c.name), std::max<size_t>(width, 1), formatShare(c.relativeL2),
                       c.largestError, c.cosine, c.passed() ? "PASS" : "FAIL: " + c.failure);
}

void printComparisons(std::ostream &out, std::span<const Comparison> comparisons) {
  constexpr size_t kMaxListed = 8;
  if (comparisons.size() > kMaxListed) {
    std::vector<Comparison> passing, failing;
    std::ranges::partition_copy(comparisons, std::back_inserter(passing),
                                std::back_inserter(failing), &Comparison::passed);
    if (!passing.empty()) {
      const Comparison &worst = *std::ranges::max_element(passing, {}, &Comparison::relativeL2);
      out << std::format("  {} of {} outputs PASS; the largest relative L2 of those is {}, in {}\n",
                         passing.size(), comparisons.size(), formatShare(worst.relativeL2),
                         quote(worst.name));
    }
    printRows(out, failing);
  } else {
    printRows(out, comparisons);
  }
}

} // namespace deploy::runtime
