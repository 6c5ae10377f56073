// Walks the addresses of a descriptor, a rectangle of words at a time.
#pragma once

#include "xdna/array/Descriptor.h"

#include <array>

namespace deploy::emulator {

/// `runs` contiguous runs of `runWords` words, which start `stepWords` apart.
struct AddressRun {
  uint64_t offsetWords = 0;
  uint32_t runWords = 0;
  uint32_t runs = 1;
  uint64_t stepWords = 0;
  /// Zeros that come from no address.
  bool isPadding = false;

  uint32_t words() const { return runWords * runs; }
  /// From the first word to just past the last.
  uint64_t extentWords() const { return (runs - 1) * stepWords + runWords; }
};

/// Offsets count from the descriptor's address, without its iteration.
class AddressWalker {
public:
  AddressWalker() = default;
  explicit AddressWalker(const xdna::Descriptor &descriptor);

  uint32_t remainingWords() const { return remaining; }
  /// Just past the highest offset of the whole walk.
  uint64_t extentWords() const;
  /// The length of the contiguous runs.
  uint32_t runWords() const;
  /// The longest step that the walk takes.
  uint64_t largestStepWords() const;

  /// The next 1 to `maxWords` words, where 0 < maxWords <= remainingWords().
  AddressRun next(uint32_t maxWords);

private:
  /// A dimension. Its indices from `begin` to before `end` are real, and the rest are padding.
  struct Level {
    uint64_t begin = 0;
    uint64_t end = 1;
    uint64_t total = 1;
    uint64_t stepWords = 1;
    uint64_t index = 0;

    bool isPadded() const { return begin != 0 || end != total; }
    bool inPadding() const { return index < begin || index >= end; }
  };

  void addLevel(const Level &level);
  void advance(size_t level, uint64_t count);

  /// Level 0 is always contiguous, and the last level is long enough for the whole walk.
  std::array<Level, 5> levels = {};
  size_t levelCount = 1;
  uint32_t length = 0;
  uint32_t remaining = 0;
};

} // namespace deploy::emulator
