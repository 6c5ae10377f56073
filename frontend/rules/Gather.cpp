// Picks elements along an axis, by indices that are known at compile time or are not.

#include "frontend/rules/Gather.h"

#include "frontend/Graph.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

namespace {
/// Indices that rise or fall evenly, or with a step of 0 stay the same.
struct Run {
  int64_t first;
  int64_t count = 1;
  int64_t step = 1;
};
} // namespace

static std::vector<Run> findRuns(llvm::ArrayRef<int64_t> indices, bool mayFall) {
  std::vector<Run> runs;
  for (int64_t index : indices) {
    if (!runs.empty() && runs.back().count == 1 && (mayFall || index >= runs.back().first))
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

static Value joinRuns(Builder &builder, Value input, int64_t axis, llvm::ArrayRef<Run> runs) {
  llvm::SmallVector<Value> parts;
  for (auto [first, count, step] : runs) {
    if (step == 0)
      parts.push_back(repeatElements(builder, builder.slice(input, axis, first, 1), axis, count));
    else if (step > 0)
      parts.push_back(builder.slice(input, axis, first, count, step));
    else
      parts.push_back(reverse(
          builder, builder.slice(input, axis, first + (count - 1) * step, count, -step), axis));
  }
  return builder.concat(parts, axis);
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

  std::vector<Run> runs = findRuns(indices, /*mayFall=*/false);
  return runs.size() > maxSlices ? Value() : joinRuns(builder, input, axis, runs);
}

//===----------------------------------------------------------------------===//
// Selections
//===----------------------------------------------------------------------===//

/// A selection goes through about this many elements in the time that the layer of one slice takes.
constexpr double kStepsForSlice = 1 << 18;
/// About a millisecond of that, and of a product with a matrix of ones and zeros.
constexpr double kMostSelectionSteps = 1 << 26, kMostProductSteps = 0x1p33;

static double stepsOfSelection(Value input, int64_t count) {
  return double(product(shapeOf(input))) * double(count);
}

[[noreturn]] static void refuseSelection(double steps) {
  throw Unsupported(std::format(
      "the NPU finds an index by going through the whole axis, which here is {:.2g} steps", steps));
}

Value countAlong(Builder &builder, int64_t size, int64_t axis, int64_t rank) {
  nn::Shape shape(rank, 1);
  shape[axis] = size;
  return builder.constant(shape, llvm::to_vector(llvm::seq(int32_t(size))));
}

/// It changes no result of a reduction.
static double identityOf(Reduction kind, mlir::Type type) {
  if (kind == Reduction::Sum)
    return 0;
  if (type.isF32())
    return kind == Reduction::Max ? -INFINITY : INFINITY;
  unsigned bits = type.getIntOrFloatBitWidth();
  auto lowest = double(type.isUnsignedInteger() ? 0 : llvm::minIntN(bits));
  return kind == Reduction::Max ? lowest : lowest + double(llvm::maxUIntN(bits));
}

Value combineWhere(Builder &builder, Reduction kind, Value input, int64_t axis, Value ownKeys,
                   Value keys, Scalar (*accepted)(Operand own, Operand key)) {
  auto withAxis = [&](Value tensor, int64_t place) {
    nn::Shape shape(shapeOf(tensor));
    shape.insert(shape.begin() + place, 1);
    return builder.reshape(tensor, shape);
  };
  Value terms =
      builder.map({withAxis(ownKeys, axis), withAxis(keys, axis + 1), withAxis(input, axis)},
                  [&](Scalar own, Scalar key, Scalar x) {
                    return select(accepted(own, key), x, identityOf(kind, elementTypeOf(input)));
                  });
  nn::Shape shape(shapeOf(terms));
  if (double steps = std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>());
      steps > kMostSelectionSteps)
    refuseSelection(steps);
  shape.erase(shape.begin() + axis + 1);
  return builder.reshape(builder.reduce(kind, terms, axis + 1), shape);
}

Value selectAlong(Builder &builder, Value input, int64_t axis, Value indices) {
  Value places = countAlong(builder, shapeOf(input)[axis], axis, rankOf(input));
  return combineWhere(builder, Reduction::Max, input, axis, places, indices, equal);
}

Value pick(Builder &builder, Value input, int64_t axis, Value indices) {
  nn::Shape shape(shapeOf(input));
  int64_t count = shapeOf(indices).front(), size = std::exchange(shape[axis], count);
  int64_t inner = product(llvm::ArrayRef(shape).drop_front(axis + 1));
  input = builder.reshape(input, {product(shapeOf(input)) / size / inner, size, inner});
  indices = builder.reshape(indices, {1, count, 1});

  double steps = stepsOfSelection(input, count);
  if (steps <= kMostSelectionSteps || !elementTypeOf(input).isF32())
    return builder.reshape(selectAlong(builder, input, 1, indices), shape);
  if (steps > kMostProductSteps)
    refuseSelection(steps);
  Value chosen = builder.map(
      {indices, countAlong(builder, size, 2, 3)},
      [](Scalar index, Scalar place) { return equal(index, place).toInteger().toFloat(); },
      builder.getF32Type());
  if (inner > 1)
    return builder.reshape(builder.matmul(chosen, input, /*isSparse=*/true), shape);
  return builder.reshape(builder.matmul(builder.transpose(input, {2, 0, 1}),
                                        builder.transposeMatrices(chosen), /*isSparse=*/true),
                         shape);
}

/// A long axis is split in two, and each is reversed.
Value reverse(Builder &builder, Value input, int64_t axis) {
  constexpr int64_t kLongestSelection = 64, kPart = 32;
  nn::Shape shape(shapeOf(input));
  int64_t size = shape[axis];
  auto backwards = llvm::to_vector(llvm::reverse(llvm::seq(size)));
  if (size <= kLongestSelection)
    return stepsOfSelection(input, size) >
                       std::min(double(size) * kStepsForSlice, kMostSelectionSteps) ||
                   size < 3
               ? gather(builder, input, axis, backwards)
               : pick(builder, input, axis,
                      builder.constant({size}, llvm::to_vector_of<int32_t>(backwards)));

  nn::Shape low(shape.size(), 0), split = shape;
  shape[axis] = llvm::alignToPowerOf2(size, kPart);
  low[axis] = shape[axis] - size;
  split[axis] = kPart;
  split.insert(split.begin() + axis, shape[axis] / kPart);
  Value parts = builder.reshape(builder.pad(input, low, nn::Shape(shape.size(), 0)), split);
  parts = reverse(builder, reverse(builder, parts, axis + 1), axis);
  return builder.slice(builder.reshape(parts, shape), axis, 0, size);
}

Value pick(Builder &builder, Value input, int64_t axis, llvm::ArrayRef<int64_t> indices) {
  constexpr size_t kFewSlices = 4;
  if (Value sliced = gather(builder, input, axis, indices, kFewSlices))
    return sliced;

  std::vector<Run> runs = findRuns(indices, /*mayFall=*/true);
  if (runs.size() <= kFewSlices)
    return joinRuns(builder, input, axis, runs);
  double steps = stepsOfSelection(input, std::ssize(indices));
  if (runs.size() <= kMaxGatherSlices && double(runs.size()) * kStepsForSlice < steps)
    return joinRuns(builder, input, axis, runs);
  return pick(builder, input, axis,
              builder.constant({std::ssize(indices)}, llvm::to_vector_of<int32_t>(indices)));
}

} // namespace deploy::frontend
