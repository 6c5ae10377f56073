// Rules for Resize and Upsample. Each axis is resized on its own: nearest neighbours by slices and
// broadcasts, and interpolation by a stencil. Where that has too many taps or too few channels, it
// takes a product with a constant matrix or, where that would lose too much, slices.

#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

// Beyond this many slices, nearest neighbours among the results of products are picked by one too.
constexpr size_t kMaxNearestSlices = 32;
constexpr int64_t kMaxMatrixElements = 1 << 24;

namespace {
struct Axis {
  int64_t index;
  int64_t from;
  int64_t to;
  /// A float, as in ONNX Runtime, so that ties between neighbours fall the same way.
  float scale;
};
} // namespace

/// Before opset 11 there is one way to place samples, and the scales are the second input.
static bool isLegacy(const Lowering &n) { return n.opset() < 11; }

static std::vector<float> readScales(const Lowering &n) {
  if (const onnx::AttributeProto *attribute = n.attribute("scales"))
    return {attribute->floats().begin(), attribute->floats().end()};
  std::vector<float> scales;
  if (int index = isLegacy(n) ? 1 : 2; n.has(index))
    for (int64_t i : llvm::seq(n.constantInput(index).size()))
      scales.push_back(static_cast<float>(n.constantInput(index).number(i)));
  return scales;
}

static std::vector<Axis> readAxes(const Lowering &n, llvm::ArrayRef<int64_t> shape) {
  int64_t rank = std::ssize(shape);
  nn::Shape indices =
      n.attribute("axes") ? n.toAxes(n.integers("axes"), rank) : axesBetween(0, rank);
  std::vector<float> scales = readScales(n);
  bool bySizes = scales.empty();
  if (bySizes) {
    for (auto [index, size] : llvm::zip(indices, n.integers("sizes", 3)))
      scales.push_back(static_cast<float>(size) / static_cast<float>(shape[index]));
    if (std::string policy = n.text("keep_aspect_ratio_policy", "stretch");
        policy != "stretch" && !scales.empty())
      std::ranges::fill(scales, policy == "not_larger" ? std::ranges::min(scales)
                                                       : std::ranges::max(scales));
  }
  if (scales.size() != indices.size() ||
      !llvm::all_of(scales, [](float scale) { return scale > 0 && scale < 0x1p31F; }))
    n.invalid(std::format("it needs {} positive scales or sizes", indices.size()));
  std::vector<Axis> axes;
  for (auto [index, scale] : llvm::zip_equal(indices, scales)) {
    auto scaled = static_cast<int64_t>(static_cast<float>(shape[index]) * scale);
    axes.push_back({index, shape[index], bySizes ? n.outputShape()[index] : scaled, scale});
  }
  return axes;
}

/// Where in the input an element of the result lies.
static float sourceCoordinate(const Lowering &n, const Axis &axis, int64_t index) {
  std::string mode =
      isLegacy(n) ? "asymmetric" : n.text("coordinate_transformation_mode", "half_pixel");
  auto x = static_cast<float>(index);
  auto from = static_cast<float>(axis.from);
  auto to = static_cast<float>(axis.to);
  float halfPixel = (x + 0.5F) / axis.scale - 0.5F;
  if (mode == "half_pixel")
    return halfPixel;
  if (mode == "pytorch_half_pixel")
    return axis.to > 1 ? halfPixel : 0;
  if (mode == "half_pixel_symmetric")
    return from / 2 * (1 - to / (axis.scale * from)) + halfPixel;
  if (mode == "asymmetric")
    return x / axis.scale;
  if (mode == "tf_half_pixel_for_nn")
    return (x + 0.5F) / axis.scale;
  if (mode != "align_corners")
    n.refuse("the coordinate_transformation_mode " + quote(mode));
  // The standard's length is the scaled one before it is rounded down.
  float length = readScales(n).empty() ? to : axis.scale * from;
  return axis.to == 1 ? 0 : x * (from - 1) / (length - 1);
}

static int64_t nearestIndex(const Lowering &n, const Axis &axis, int64_t index) {
  std::string mode = isLegacy(n) ? (axis.scale < 1 ? "ceil" : "floor")
                                 : n.text("nearest_mode", "round_prefer_floor");
  float x = sourceCoordinate(n, axis, index);
  if (mode == "floor" || mode == "round_prefer_ceil")
    x = std::floor(mode == "floor" ? x : x + 0.5F);
  else
    x = std::ceil(mode == "ceil" ? x : x - 0.5F);
  return std::clamp<int64_t>(static_cast<int64_t>(x), 0, axis.from - 1);
}

/// Keys' cubic convolution kernel, at a distance that is not negative.
static double cubicWeight(double distance, double a) {
  if (distance <= 1)
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

/// The weight of each input element in one element of the result.
static void interpolate(const Lowering &n, const Axis &axis, int64_t index,
                        llvm::MutableArrayRef<float> row) {
  bool isCubic = n.text("mode", "") == "cubic";
  double x = sourceCoordinate(n, axis, index);
  double stretch = n.integer("antialias", 0) ? std::min(axis.scale, 1.0F) : 1;
  double reach = (isCubic ? 2 : 1) / stretch;
  double total = 0;
  for (int64_t tap : llvm::seq_inclusive<int64_t>(std::floor(x - reach), std::ceil(x + reach))) {
    int64_t inside = std::clamp<int64_t>(tap, 0, axis.from - 1);
    if (tap != inside && n.integer("exclude_outside", 0))
      continue;
    double distance = std::abs(static_cast<double>(tap) - x) * stretch;
    double weight = isCubic ? cubicWeight(distance, n.real("cubic_coeff_a", -0.75))
                            : std::max(1 - distance, 0.0);
    row[inside] += static_cast<float>(weight);
    total += weight;
  }
  for (float &weight : row)
    weight = static_cast<float>(weight / total);
}

/// Multiplies along an axis by a matrix with a row for each element of the result.
static Value applyMatrix(Lowering &n, Value input, const Axis &axis,
                         llvm::ArrayRef<float> weights) {
  nn::Shape shape(shapeOf(input));
  int64_t outer = product(llvm::ArrayRef(shape).take_front(axis.index));
  int64_t inner = product(llvm::ArrayRef(shape).drop_front(axis.index + 1));
  shape[axis.index] = axis.to;
  Value matrix = n.constant({axis.to, axis.from}, weights);
  Value lines = n.reshape(input, inner == 1 ? nn::Shape{outer, axis.from}
                                            : nn::Shape{outer, axis.from, inner});
  return n.reshape(inner == 1 ? n.matmul(lines, n.transposeMatrices(matrix), /*isSparse=*/true)
                              : n.matmul(matrix, lines, /*isSparse=*/true),
                   shape);
}

/// Whether no product lies on some way to a value. It may then hold infinities or NaN on purpose,
/// as a depth map does, and has all its bits.
static bool isUntouched(Value value) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    mlir::Operation *op = sources[next].getDefiningOp();
    if (!op)
      return true;
    if (!llvm::isa<ConvOp, MatmulOp, AttentionOp>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

namespace {
/// What resizes one axis: a row for each element of the result.
struct Matrix {
  Axis axis;
  std::vector<float> weights;
};
} // namespace

/// The indices to pick along an axis. Empty if it is interpolated.
static std::vector<int64_t> nearestIndices(const Lowering &n, const Axis &axis) {
  std::string mode = n.text("mode", "nearest");
  if (axis.to < 1 || axis.to > kMaxMatrixElements)
    n.refuse(std::format("a result of size {}", axis.to));
  if (mode != "nearest" && mode != "linear" && mode != "cubic")
    n.invalid("it has the mode " + quote(mode));
  std::vector<int64_t> nearest;
  for (int64_t index : llvm::seq(mode == "nearest" ? axis.to : 0))
    nearest.push_back(nearestIndex(n, axis, index));
  return nearest;
}

static Matrix matrixFor(const Lowering &n, const Axis &axis, llvm::ArrayRef<int64_t> nearest) {
  if (axis.from * axis.to > kMaxMatrixElements)
    n.refuse(std::format("the sizes {} and {}", axis.from, axis.to));
  std::vector<float> weights(axis.from * axis.to);
  for (int64_t index : llvm::seq(axis.to)) {
    auto row = llvm::MutableArrayRef(weights).slice(index * axis.from, axis.from);
    if (nearest.empty())
      interpolate(n, axis, index, row);
    else
      row[nearest[index]] = 1;
  }
  return {axis, std::move(weights)};
}

/// With `change(weight)` in place of each weight.
static Value applyMatrices(Lowering &n, Value input, llvm::ArrayRef<Matrix> matrices,
                           llvm::function_ref<float(float)> change) {
  for (const Matrix &matrix : matrices)
    input = applyMatrix(n, input, matrix.axis, llvm::map_to_vector(matrix.weights, change));
  return input;
}

/// A product would multiply an infinity by the zeros too, and so spread it everywhere. So it gets
/// only the finite values, and two more count the others that reach each result, and sum their
/// signs.
static Value applyMatricesApart(Lowering &n, Value input, llvm::ArrayRef<Matrix> matrices) {
  auto isFinite = [](Scalar x) { return equal(x * 0, 0); };
  Value finite = n.map({input}, [&](Scalar x) { return select(isFinite(x), x, 0); });
  Value others = n.map({input}, [&](Scalar x) { return select(isFinite(x), x.constant(0), 1); });
  Value signs = n.map({input}, [](Scalar x) {
    return select(equal(x, INFINITY), 1, select(equal(x, -INFINITY), x.constant(-1), 0));
  });
  auto signOf = [](float weight) { return weight == 0 ? 0 : std::copysign(1.0F, weight); };
  return n.map({applyMatrices(n, finite, matrices, std::identity()),
                applyMatrices(n, others, matrices, [](float weight) { return float(weight != 0); }),
                applyMatrices(n, signs, matrices, signOf)},
               [](Scalar sum, Scalar count, Scalar sign) {
                 Scalar infinity = select(less(sign, 0), sum.constant(-INFINITY), INFINITY);
                 Scalar other = select(equal(abs(sign) - count, 0), infinity, NAN);
                 return select(equal(count, 0), sum, other);
               });
}

/// Picks the two neighbours of each result, and mixes them. Null if a result has more, or if that
/// takes many slices.
static Value mixNeighbours(Lowering &n, Value input, const Matrix &matrix) {
  const Axis &axis = matrix.axis;
  std::array<std::vector<int64_t>, 2> indices;
  std::array<std::vector<float>, 2> shares;
  for (int64_t index : llvm::seq(axis.to)) {
    auto row = llvm::ArrayRef(matrix.weights).slice(index * axis.from, axis.from);
    auto taps =
        llvm::filter_to_vector(llvm::seq(axis.from), [&](int64_t tap) { return row[tap] != 0; });
    if (taps.empty() || taps.size() > 2)
      return nullptr;
    // A single neighbour is taken twice, since an infinity times a share of zero would be NaN.
    for (auto [side, tap] : llvm::enumerate(std::array{taps.front(), taps.back()})) {
      indices[side].push_back(tap);
      shares[side].push_back(taps.size() == 1 ? row[tap] / 2 : row[tap]);
    }
  }
  std::array<Value, 2> terms;
  for (size_t side = 0; side < terms.size(); ++side) {
    Value picked = gather(n, input, axis.index, indices[side], kMaxNearestSlices);
    if (!picked)
      return nullptr;
    terms[side] = n.multiply(
        picked, n.alongAxis(n.constant({axis.to}, shares[side]), axis.index, rankOf(input)));
  }
  return n.add(terms[0], terms[1]);
}

namespace {
/// A matrix as a band: each `phases` results take their shares of `taps` neighbours, and the next
/// ones of those that lie `step` further on. The shares may differ from place to place.
struct Stencil {
  /// Nothing if it would take more taps than a few maps can mix.
  static std::optional<Stencil> of(const Matrix &matrix);

  /// The axis must be padded by `before` and `after`.
  Value apply(Lowering &n, Value input, bool mayBeInfinite) const;

  const Matrix *matrix;
  int64_t groups, phases, step;
  int64_t before = 0, taps = 0;
  int64_t after() const { return std::max<int64_t>(0, taps - before - step); }
};
} // namespace

std::optional<Stencil> Stencil::of(const Matrix &matrix) {
  constexpr int64_t kMostTaps = 6;
  const Axis &axis = matrix.axis;
  int64_t groups = std::gcd(axis.from, axis.to), last = 0;
  Stencil stencil{&matrix, groups, axis.to / groups, axis.from / groups};
  for (auto [index, weight] : llvm::enumerate(matrix.weights)) {
    int64_t offset =
        int64_t(index) % axis.from - int64_t(index) / axis.from / stencil.phases * stencil.step;
    if (weight != 0)
      std::tie(stencil.before, last) =
          std::pair(std::max(stencil.before, -offset), std::max(last, offset));
  }
  stencil.taps = stencil.before + last + 1;
  return stencil.taps <= kMostTaps ? std::optional(stencil) : std::nullopt;
}

Value Stencil::apply(Lowering &n, Value input, bool mayBeInfinite) const {
  const Axis &axis = matrix->axis;
  nn::Shape shape(shapeOf(input)), split = shape, ofShares(shape.size() + 1, 1);
  shape[axis.index] = axis.to;
  split[axis.index] = ofShares[axis.index] = groups;
  split.insert(split.begin() + axis.index + 1, 1);
  ofShares[axis.index + 1] = phases;
  Value sum;
  for (int64_t tap : llvm::seq(taps)) {
    std::vector<float> shares;
    for (int64_t index : llvm::seq(axis.to)) {
      int64_t source = index / phases * step + tap - before;
      shares.push_back(
          source >= 0 && source < axis.from ? matrix->weights[index * axis.from + source] : 0);
    }
    Value neighbours = n.reshape(n.slice(input, axis.index, tap, groups, step), split);
    Value term = n.map({neighbours, n.constant(ofShares, shares)}, [&](Scalar x, Scalar share) {
      return (mayBeInfinite ? select(equal(share, 0), 0, x) : x) * share;
    });
    sum = sum ? n.add(sum, term) : term;
  }
  return n.reshape(sum, shape);
}

/// Null unless all axes are an image's, with enough channels to fill the cores' lanes, and have
/// stencils.
static Value applyStencils(Lowering &n, Value image, llvm::ArrayRef<Matrix> matrices,
                           bool mayBeInfinite) {
  constexpr int64_t kFewestChannels = 16;
  if (rankOf(image) != 4 || shapeOf(image)[1] < kFewestChannels)
    return nullptr;
  llvm::SmallVector<Stencil> stencils;
  nn::Shape low(4, 0), high = low;
  for (const Matrix &matrix : matrices) {
    std::optional<Stencil> stencil = matrix.axis.index >= 2 ? Stencil::of(matrix) : std::nullopt;
    if (!stencil)
      return nullptr;
    std::tie(low[matrix.axis.index], high[matrix.axis.index]) =
        std::pair(stencil->before, stencil->after());
    stencils.push_back(*stencil);
  }
  image = n.pad(image, low, high);
  // Along a row first, while there are fewer rows to walk.
  for (const Stencil &stencil : llvm::reverse(stencils))
    image = stencil.apply(n, image, mayBeInfinite);
  return image;
}

static Results lowerResize(Lowering &n) {
  Value result = n.input(0);
  bool untouched = isUntouched(result);
  std::vector<Matrix> matrices;
  for (const Axis &axis : readAxes(n, shapeOf(result))) {
    // This also refuses an unknown way to place samples where no size changes.
    sourceCoordinate(n, axis, 0);
    if (axis.scale == 1)
      continue;
    std::vector<int64_t> nearest = nearestIndices(n, axis);
    size_t slices = untouched ? kMaxGatherSlices : kMaxNearestSlices;
    if (Value picked = nearest.empty() ? Value() : gather(n, result, axis.index, nearest, slices)) {
      result = picked;
      continue;
    }
    if (!elementTypeOf(result).isF32())
      n.refuse("integers");
    matrices.push_back(matrixFor(n, axis, nearest));
  }
  if (Value mixed = applyStencils(n, result, matrices, untouched))
    return {mixed};
  for (Matrix &matrix : std::exchange(matrices, {})) {
    if (Value mixed = untouched ? mixNeighbours(n, result, matrix) : Value())
      result = mixed;
    else
      matrices.push_back(std::move(matrix));
  }
  return {untouched && !matrices.empty() ? applyMatricesApart(n, result, matrices)
                                         : applyMatrices(n, result, matrices, std::identity())};
}

std::vector<Rule> resizeRules() {
  constexpr std::string_view kNeeds =
      "no cropping, and, unless it is nearest by a whole factor, floats and sizes before and after "
      "whose product is at most 2^24";
  return {
      {"Resize", kNumber, lowerResize, {1, 2, 3}, kNeeds},
      {"Upsample", kNumber, lowerResize, {1}, kNeeds},
  };
}

} // namespace deploy::frontend
