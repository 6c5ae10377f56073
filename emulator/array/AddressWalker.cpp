// Dimensions that continue one another are merged first, so that runs are as long as they can be.
#include "emulator/array/AddressWalker.h"

#include <algorithm>

namespace deploy::emulator {

AddressWalker::AddressWalker(const xdna::Descriptor &descriptor)
    : length(descriptor.lengthWords), remaining(descriptor.lengthWords) {
  // How many indices of the next level the length reaches.
  uint64_t reached = std::max<uint64_t>(length, 1);
  for (const xdna::Dimension &dimension : descriptor.dimensions) {
    const uint64_t begin = dimension.padBefore;
    const uint64_t end = begin + (dimension.size == 0 ? reached : dimension.size);
    const uint64_t total = end + dimension.padAfter;
    addLevel({begin, end, total, dimension.stepWords});
    reached = (reached + total - 1) / total;
    if (dimension.size == 0)
      break;
  }
}

void AddressWalker::addLevel(const Level &level) {
  if (level.total == 1)
    return;
  Level &inner = levels[levelCount - 1];
  if (inner.isPadded() || level.stepWords != inner.total * inner.stepWords) {
    levels[levelCount++] = level;
    return;
  }
  inner = {level.begin * inner.total, level.end * inner.total, level.total * inner.total,
           inner.stepWords};
}

uint64_t AddressWalker::extentWords() const {
  if (length == 0)
    return 0;
  // For the levels so far: the highest offset of a full walk, and of a walk up to the last word.
  // The latter either ends at that word or, one index earlier, walks the inner levels fully.
  uint64_t full = 0;
  uint64_t partial = 0;
  uint64_t lastWord = length - 1;
  for (const Level &level : std::span(levels).first(levelCount)) {
    const auto offsetAt = [&](uint64_t index) {
      return (std::clamp(index, level.begin, level.end - 1) - level.begin) * level.stepWords;
    };
    const uint64_t last = lastWord % level.total;
    lastWord /= level.total;
    partial = std::max(offsetAt(last) + partial, last > 0 ? offsetAt(last - 1) + full : 0);
    full += offsetAt(level.total);
  }
  return partial + 1;
}

uint32_t AddressWalker::runWords() const {
  return static_cast<uint32_t>(std::min<uint64_t>(levels[0].end - levels[0].begin, length));
}

uint64_t AddressWalker::largestStepWords() const {
  return std::ranges::max(std::span(levels).first(levelCount), {}, &Level::stepWords).stepWords;
}

AddressRun AddressWalker::next(uint32_t maxWords) {
  AddressRun segment;
  for (const Level &level : std::span(levels).first(levelCount)) {
    segment.isPadding |= level.inPadding();
    segment.offsetWords += (level.index - level.begin) * level.stepWords;
  }

  const Level &run = levels[0];
  const Level &rows = levels[1];
  if (levelCount > 1 && !segment.isPadding && !run.isPadded() && run.index == 0 &&
      maxWords >= run.total) {
    segment.runWords = static_cast<uint32_t>(run.total);
    segment.runs = static_cast<uint32_t>(
        std::min<uint64_t>(maxWords / segment.runWords, rows.end - rows.index));
    segment.stepWords = rows.stepWords;
    advance(1, segment.runs);
  } else {
    const uint64_t stop = run.index < run.begin ? run.begin
                          : run.index < run.end ? run.end
                                                : run.total;
    segment.runWords = static_cast<uint32_t>(std::min<uint64_t>(maxWords, stop - run.index));
    advance(0, segment.runWords);
  }
  remaining -= segment.words();
  return segment;
}

void AddressWalker::advance(size_t level, uint64_t count) {
  levels[level].index += count;
  for (; level + 1 < levelCount && levels[level].index == levels[level].total; ++level) {
    levels[level].index = 0;
    ++levels[level + 1].index;
  }
}

} // namespace deploy::emulator
