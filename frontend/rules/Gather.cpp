// Picks elements along an axis by indices that are known at compile time.

#include "frontend/rules/Gather.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

namespace {
/// Indices that rise evenly, or with a step of 0 stay the same.
struct Run {
  int64_t first;
  int64_t count = 1;
  int64_t step = 1;
};
} // namespace

static std::vector<Run> findRuns(llvm::ArrayRef<int64_t> indices) {
  std::vector<Run> runs;
  for (int64_t index : indices) {
    if (!runs.empty() && runs.back().count == 1 && index >= runs.back().first)
      runs.back().step = index - runs.back().first;
    if (!runs.empty() && index == runs.back().first + runs.back().count * runs.back().step)
      ++runs.back().count;
    else
      runs.push_back({index});
  }
  return runs;
}

Value repeatElements(Builder &builder, Value input, int64_t axis, int64_t count) {
  if (count == 1)
    return input;
  nn::Shape split(shapeOf(input));
  nn::Shape merged = split;
  merged[axis] *= count;
  split.insert(split.begin() + axis + 1, 1);
  Value column = builder.reshape(input, split);
  split[axis + 1] = count;
  return builder.reshape(builder.broadcast(column, split), merged);
}

Value gather(Builder &builder, Value input, int64_t axis, llvm::ArrayRef<int64_t> indices,
             size_t maxSlices) {
  int64_t size = shapeOf(input)[axis];
  int64_t repeats = std::ssize(indices) / size;
  auto isRepeat = [&](auto entry) {
    return entry.value() == static_cast<int64_t>(entry.index()) / repeats;
  };
  if (repeats * size == std::ssize(indices) && llvm::all_of(llvm::enumerate(indices), isRepeat))
    return repeatElements(builder, input, axis, repeats);

  std::vector<Run> runs = findRuns(indices);
  if (runs.size() > maxSlices)
    return {};
  llvm::SmallVector<Value> parts;
  for (auto [first, count, step] : runs)
    parts.push_back(step == 0
                        ? repeatElements(builder, builder.slice(input, axis, first, 1), axis, count)
                        : builder.slice(input, axis, first, count, step));
  return builder.concat(parts, axis);
}

} // namespace deploy::frontend
