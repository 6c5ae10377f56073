// Rules for ops that move or repeat elements without changing them.

#include "frontend/Limits.h"
#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;
using Sizes = nn::Shape;

static Results lowerReshape(Lowering &n) { return {n.reshape(n.input(0), n.outputShape())}; }

static Results lowerTranspose(Lowering &n) {
  Value input = n.input(0);
  Sizes permutation = n.toAxes(n.integers("perm"), rankOf(input));
  if (permutation.empty())
    permutation = llvm::to_vector<6>(llvm::reverse(llvm::seq(rankOf(input))));
  if (std::ssize(permutation) != rankOf(input))
    n.invalid(std::format("perm has {} axes, and its input {}", permutation.size(), rankOf(input)));
  return {n.transpose(input, permutation)};
}

static Results lowerConcat(Lowering &n) {
  llvm::SmallVector<Value> parts;
  for (int index : llvm::seq(n.inputCount()))
    if (!n.source(index).isEmpty())
      parts.push_back(n.input(index));
  return {n.concat(parts, n.toAxis(n.integer("axis", 0), std::ssize(n.outputShape())))};
}

static Results lowerSplit(Lowering &n) {
  Value input = n.input(0);
  int64_t axis = n.toAxis(n.integer("axis", 0), rankOf(input));
  Results parts;
  int64_t offset = 0;
  for (int index : llvm::seq(n.outputCount())) {
    int64_t size = n.outputShape(index)[axis];
    parts.push_back(size == 0 ? Value() : n.slice(input, axis, offset, size));
    offset += size;
  }
  return parts;
}

static Results lowerSlice(Lowering &n) {
  Value result = n.input(0);
  Sizes starts = n.integers("starts", 1);
  Sizes axes = n.integers("axes", 3);
  Sizes steps = n.integers("steps", 4);
  axes = n.toAxes(axes.empty() ? axesBetween(0, std::ssize(starts)) : axes, rankOf(result));
  steps.resize(starts.size(), 1);
  for (auto [axis, start, step] : llvm::zip(axes, starts, steps)) {
    int64_t size = shapeOf(result)[axis];
    int64_t first = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - 1);
    int64_t count = n.outputShape()[axis];
    // A step that is taken only once may be of any length.
    int64_t stride = count == 1 ? 1 : step, last = first + (count - 1) * stride;
    result = n.slice(result, axis, std::min(first, last), count, std::abs(stride));
    if (stride < 0)
      result = reverse(n, result, axis);
  }
  return {result};
}

/// The element that a padding mode puts at `index`, which may lie outside [0, size).
static int64_t paddedIndex(std::string_view mode, int64_t index, int64_t size) {
  if (mode == "edge" || size == 1)
    return std::clamp<int64_t>(index, 0, size - 1);
  if (mode == "wrap")
    return llvm::mod(index, size);
  int64_t phase = llvm::mod(index, 2 * (size - 1));
  return phase < size ? phase : 2 * (size - 1) - phase;
}

static Results lowerPad(Lowering &n) {
  constexpr int64_t kMostRepeats = 256;
  Value input = n.input(0);
  int64_t rank = rankOf(input);
  Sizes pads = n.integers("pads", 1);
  Sizes axes = n.has(3) ? n.toAxes(n.integers("axes", 3), rank) : axesBetween(0, rank);
  if (pads.size() != 2 * axes.size() || llvm::any_of(pads, [](int64_t pad) {
        return pad < -kMaxTensorElements || pad > kMaxTensorElements;
      }))
    n.invalid(std::format("it has the pads {} for {} axes", toString(pads), axes.size()));
  Sizes low(rank, 0);
  Sizes high(rank, 0);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    low[axis] = pads[i];
    high[axis] = pads[i + axes.size()];
  }
  std::string mode = n.text("mode", "constant");
  if (mode == "constant") {
    if (n.has(2) && n.source(2).elementType() == onnx::TensorProto::INT64)
      n.input(2);
    bool hasValue = n.has(2) && n.constantInput(2).size() > 0;
    return {n.pad(input, low, high, hasValue ? n.constantInput(2).number(0) : n.real("value", 0))};
  }
  if (mode != "edge" && mode != "reflect" && mode != "wrap")
    n.invalid("it has the mode " + quote(mode));
  for (int64_t axis : axes) {
    // Negative pads crop before the others add.
    int64_t cropped = std::max<int64_t>(-low[axis], 0);
    int64_t kept = shapeOf(input)[axis] - cropped + std::min<int64_t>(high[axis], 0);
    if (kept < 1)
      n.invalid(std::format("its pads remove all of axis {}", axis));
    if (std::max(low[axis], high[axis]) > kMostRepeats * kept)
      n.refuse(std::format("more along axis {}", axis));
    std::vector<int64_t> indices;
    for (int64_t index :
         llvm::seq(-std::max<int64_t>(low[axis], 0), kept + std::max<int64_t>(high[axis], 0)))
      indices.push_back(cropped + paddedIndex(mode, index, kept));
    input = pick(n, input, axis, indices);
  }
  return {input};
}

static Results lowerExpand(Lowering &n) { return {n.broadcast(n.input(0), n.outputShape())}; }

static Results lowerTile(Lowering &n) {
  Value input = n.input(0);
  Sizes once;
  Sizes repeated;
  for (auto [size, total] : llvm::zip_equal(shapeOf(input), n.outputShape())) {
    if (total != size) {
      once.push_back(1);
      repeated.push_back(total / size);
    }
    once.push_back(size);
    repeated.push_back(size);
  }
  return {n.reshape(n.broadcast(n.reshape(input, once), repeated), n.outputShape())};
}

static Results lowerConstantOfShape(Lowering &n) {
  mlir::Type type = n.outputType();
  double number = 0;
  if (const onnx::AttributeProto *attribute = n.attribute("value")) {
    onnx::TensorProto proto = attribute->t();
    Tensor value = Tensor::take(proto);
    if (value.size() != 1)
      n.invalid(std::format("its value has {} elements", value.size()));
    number = value.number(0);
  }
  return {n.splat(n.outputShape(), type, number)};
}

static Results lowerDepthToSpace(Lowering &n) {
  Value input = n.input(0);
  Sizes out = n.outputShape();
  int64_t block = n.integer("blocksize", 1);
  int64_t height = shapeOf(input)[2];
  int64_t width = shapeOf(input)[3];
  Value blocks = n.text("mode", "DCR") == "DCR"
                     ? n.transpose(n.reshape(input, {out[0], block, block, out[1], height, width}),
                                   {0, 3, 4, 1, 5, 2})
                     : n.transpose(n.reshape(input, {out[0], out[1], block, block, height, width}),
                                   {0, 1, 4, 2, 5, 3});
  return {n.reshape(blocks, out)};
}

static Results lowerSpaceToDepth(Lowering &n) {
  Value input = n.input(0);
  Sizes out = n.outputShape();
  int64_t block = n.integer("blocksize", 1);
  Value blocks = n.reshape(input, {out[0], shapeOf(input)[1], out[2], block, out[3], block});
  return {n.reshape(n.transpose(blocks, {0, 3, 5, 1, 2, 4}), out)};
}

/// An element is kept if its column is at least, or at most, its row plus k.
static Results lowerTrilu(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 2);
  auto [rows, columns] = std::pair(shapeOf(input).take_back(2).front(), shapeOf(input).back());
  int64_t k = n.has(1) && n.constantInput(1).size() == 1 ? n.constantInput(1).integer(0) : 0;
  Value diagonal = n.map({countAlong(n, rows, 0, 2)},
                         [&](Scalar row) { return row + double(std::clamp(k, -rows, columns)); });
  bool upper = n.integer("upper", 1) != 0;
  return {n.map(
      {diagonal, countAlong(n, columns, 1, 2), input}, [&](Scalar edge, Scalar column, Scalar x) {
        return select(upper ? lessOrEqual(edge, column) : lessOrEqual(column, edge), x, 0);
      })};
}

std::vector<Rule> movementRules() {
  constexpr bool kSelects = true;
  return {
      {"Identity", kAnyKind, lowerReshape, {}, {}, kSelects},
      {"Reshape", kAnyKind, lowerReshape, {1}, {}, kSelects},
      {"Flatten", kAnyKind, lowerReshape, {}, {}, kSelects},
      {"Squeeze", kAnyKind, lowerReshape, {1}, {}, kSelects},
      {"Unsqueeze", kAnyKind, lowerReshape, {1}, {}, kSelects},
      {"Transpose", kAnyKind, lowerTranspose, {}, {}, kSelects},
      {"Concat", kAnyKind, lowerConcat},
      {"Split", kAnyKind, lowerSplit, {1}, {}, kSelects},
      {"Slice", kAnyKind, lowerSlice, {1, 2, 3, 4}, {}, kSelects},
      {"Pad",
       kAnyKind,
       lowerPad,
       {1, 2, 3},
       "pads of at most 256 times their axis, unless they are constant"},
      {"Expand", kAnyKind, lowerExpand, {1}, {}, kSelects},
      {"Tile", kAnyKind, lowerTile, {1}, {}, kSelects},
      {"ConstantOfShape", kAnyKind, lowerConstantOfShape, {0}},
      {"DepthToSpace", kAnyKind, lowerDepthToSpace, {}, {}, kSelects},
      {"SpaceToDepth", kAnyKind, lowerSpaceToDepth, {}, {}, kSelects},
      {"Trilu", kAnyKind, lowerTrilu, {1}},
  };
}

} // namespace deploy::frontend
