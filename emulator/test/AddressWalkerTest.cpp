// Compares the walker's rectangles with a word-by-word reading of random descriptors.
#include "emulator/array/AddressWalker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace deploy::emulator {
namespace {

constexpr int64_t kZero = -1;

/// The offset of the descriptor's `word`-th word, or kZero for padding.
int64_t offsetOfWord(const xdna::Descriptor &descriptor, int64_t word) {
  int64_t offset = 0;
  for (const auto &[size, step, before, after] : descriptor.dimensions) {
    if (size == 0)
      return offset + word * step;
    const int64_t total = before + size + after;
    const int64_t index = word % total - before;
    if (index < 0 || index >= size)
      return kZero;
    offset += index * step;
    word /= total;
  }
  return offset;
}

TEST(AddressWalker, AgreesWithWordByWordArithmetic) {
  std::mt19937 random(1);
  const auto between = [&](uint32_t least, uint32_t most) {
    return static_cast<uint32_t>(least + random() % (most - least + 1));
  };
  for (int trial = 0; trial < 5000; ++trial) {
    xdna::Descriptor descriptor = {.lengthWords = between(1, 300)};
    const bool padded = trial % 3 == 0;
    const uint32_t wraps = between(0, 3);
    uint32_t denseStep = 1;
    for (uint32_t d = 0; d <= wraps; ++d) {
      xdna::Dimension &dimension = descriptor.dimensions[d];
      dimension.stepWords = between(0, 1) ? denseStep : between(1, 40);
      if (d < wraps)
        dimension = {between(1, 5), dimension.stepWords, padded ? between(0, 2) : 0,
                     padded ? between(0, 2) : 0};
      denseStep = dimension.stepWords * dimension.size;
    }
    SCOPED_TRACE(toString(descriptor));

    std::vector<int64_t> expected(descriptor.lengthWords);
    for (uint32_t word = 0; word < descriptor.lengthWords; ++word)
      expected[word] = offsetOfWord(descriptor, word);

    AddressWalker walker(descriptor);
    const auto extent = static_cast<int64_t>(walker.extentWords());
    std::vector<int64_t> actual;
    while (walker.remainingWords() > 0) {
      const AddressRun segment = walker.next(between(1, walker.remainingWords()));
      for (uint64_t run = 0; run < segment.runs; ++run)
        for (uint64_t word = 0; word < segment.runWords; ++word)
          actual.push_back(
              segment.isPadding
                  ? kZero
                  : static_cast<int64_t>(segment.offsetWords + run * segment.stepWords + word));
    }
    ASSERT_EQ(actual, expected);
    // A padded walk that stops part of the way through may be taken to reach a little further.
    if (padded)
      ASSERT_GE(extent, std::ranges::max(expected) + 1);
    else
      ASSERT_EQ(extent, std::ranges::max(expected) + 1);
  }
}

} // namespace
} // namespace deploy::emulator
