// Rules for matrix products and convolutions, in floats and in 8-bit integers.
//
// A float node whose two operands were dequantised multiplies the integers. Zero points leave the
// product by the identity, for sums over K terms,
//   sum((a - za) * (b - zb)) = sum(a * b) - za * (sum(b) - K * zb) - zb * sum(a),
// whose middle term is constant for constant weights.

#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"
#include "frontend/rules/Window.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

namespace {
/// The parts of an integer product, each laid out so that it broadcasts to the result.
struct IntegerProduct {
  Value sums;
  int64_t termCount;
  Quantized lhs;
  Quantized rhs;
  std::function<Value()> sumLhs;
  std::function<Value()> sumRhs;
};
} // namespace

/// The product with its zero points taken out, and with its scale if the operands have scales.
static Quantized correct(Builder &b, const IntegerProduct &product) {
  auto multiply = [&](Value x, Value y) {
    return b.map({x, y}, [](Scalar p, Scalar q) { return p * q; }, b.getI32Type());
  };
  const auto &[sums, termCount, lhs, rhs, sumLhs, sumRhs] = product;
  Value result = sums;
  if (lhs.zeroPoint) {
    Value total = sumRhs();
    if (rhs.zeroPoint)
      total = b.subtract(total, multiply(rhs.zeroPoint, b.splat({}, b.getI32Type(),
                                                                static_cast<double>(termCount))));
    result = b.subtract(result, multiply(lhs.zeroPoint, total));
  }
  if (rhs.zeroPoint)
    result = b.subtract(result, multiply(rhs.zeroPoint, sumLhs()));
  return {result, lhs.scale ? b.multiply(lhs.scale, rhs.scale) : Value()};
}

/// Floats for a product that has a scale, and its i32 sums for one that has none.
static Value finish(Lowering &n, const Quantized &product) {
  return product.scale ? dequantize(n, product) : product.data;
}

/// Adds a bias of i32, in units of the product's scale.
static Quantized addIntegerBias(Lowering &n, Quantized product, Value bias) {
  if (!elementTypeOf(bias).isInteger(32))
    n.invalid("its bias is not int32");
  product.data = n.add(product.data, bias);
  return product;
}

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

/// NumPy takes a vector as a row on the left, and as a column on the right.
static Value asRightMatrix(Builder &b, Value x) {
  return rankOf(x) == 1 ? b.reshape(x, {shapeOf(x)[0], 1}) : x;
}

/// Null if a scale or a zero point changes along the axis that is summed.
static std::optional<Quantized> multiplyIntegers(Builder &b, Quantized lhs, Quantized rhs) {
  int64_t rank = std::max<int64_t>({rankOf(lhs.data), rankOf(rhs.data), 2});
  lhs = lhs.transform([&](Value x) { return b.withRank(x, rank); });
  rhs = rhs.transform([&](Value x) { return b.withRank(asRightMatrix(b, x), rank); });
  if (!lhs.isUniformAlong(rank - 1) || !rhs.isUniformAlong(rank - 2))
    return std::nullopt;
  return correct(b, {b.matmul(lhs.data, rhs.data), shapeOf(lhs.data).back(), lhs, rhs,
                     [&] { return b.reduce(Reduction::Sum, lhs.data, rank - 1); },
                     [&] { return b.reduce(Reduction::Sum, rhs.data, rank - 2); }});
}

static Quantized multiplyIntegersOrRefuse(Lowering &n, const Quantized &lhs, const Quantized &rhs) {
  std::optional<Quantized> product = multiplyIntegers(n, lhs, rhs);
  if (!product)
    n.refuse("one that changes");
  return *product;
}

static Quantized transposeIf(Builder &b, bool transposes, const Quantized &matrix) {
  return transposes ? matrix.transform([&](Value x) { return b.transposeMatrices(x); }) : matrix;
}

/// The product of the node's first two inputs, which hold floats.
static Value multiplyInputs(Lowering &n, bool transposesLhs = false, bool transposesRhs = false) {
  std::optional<Quantized> lhs = n.quantizedInput(0);
  std::optional<Quantized> rhs = n.quantizedInput(1);
  if (lhs && rhs) {
    lhs = transposeIf(n, transposesLhs, *lhs);
    if (auto product = multiplyIntegers(n, *lhs, transposeIf(n, transposesRhs, *rhs)))
      return finish(n, *product);
  }
  Value a = n.withRank(transposeIf(n, transposesLhs, {n.input(0)}).data, 2);
  Value b = asRightMatrix(n, transposeIf(n, transposesRhs, {n.input(1)}).data);
  // An outer product has no sums, and so needs no rounding to bfp16. Rotary embeddings get their
  // angles from one, where that rounding would be a large part of a turn.
  if (shapeOf(a).back() == 1 && shapeOf(b).take_back(2).front() == 1)
    return n.multiply(a, b);
  return n.matmul(a, b);
}

static Results lowerMatMul(Lowering &n) { return {n.reshape(multiplyInputs(n), n.outputShape())}; }

static Results lowerGemm(Lowering &n) {
  Value result = multiplyInputs(n, n.integer("transA", 0), n.integer("transB", 0));
  result = n.scale(result, n.real("alpha", 1));
  if (n.has(2) && n.real("beta", 1) != 0)
    result = n.add(result, n.scale(n.input(2), n.real("beta", 1)));
  return {result};
}

/// A vector of scales or zero points has one for each row on the left, or each column on the right.
static Value multiplyQuantizedInputs(Lowering &n, QuantizedInputs lhs, QuantizedInputs rhs) {
  Quantized a = readQuantized(n, lhs, -2);
  return finish(n, multiplyIntegersOrRefuse(n, a, readQuantized(n, rhs, -1)));
}

static Results lowerMatMulInteger(Lowering &n) {
  return {n.reshape(multiplyQuantizedInputs(n, {0, -1, 2}, {1, -1, 3}), n.outputShape())};
}

static Results lowerQLinearMatMul(Lowering &n) {
  Value product = multiplyQuantizedInputs(n, {0, 1, 2}, {3, 4, 5});
  return {n.reshape(quantize(n, product, 6, -2), n.outputShape())};
}

static Results lowerQGemm(Lowering &n) {
  bool transposesRhs = n.integer("transB", 0) != 0;
  n.requireRank(n.input(0), 2);
  n.requireRank(n.input(3), 2);
  Quantized lhs = transposeIf(n, n.integer("transA", 0), readQuantized(n, {0, 1, 2}, 0));
  Quantized rhs = transposeIf(n, transposesRhs, readQuantized(n, {3, 4, 5}, transposesRhs ? 0 : 1));
  Quantized product = multiplyIntegersOrRefuse(n, lhs, rhs);
  if (n.has(6))
    product = addIntegerBias(n, product, n.input(6));
  Value result = n.scale(finish(n, product), n.real("alpha", 1));
  return {n.has(7) ? quantize(n, result, 7) : result};
}

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

static Window readConvWindow(const Lowering &n, Value weights) {
  n.requireRank(weights, 3);
  return readWindow(n, shapeOf(weights).drop_front(2));
}

static int64_t readGroups(const Lowering &n, int64_t channels) {
  int64_t groups = n.integer("group", 1);
  if (groups < 1 || channels % groups != 0)
    n.invalid(std::format("{} groups do not divide {} channels", groups, channels));
  return groups;
}

/// For an NCHW tensor.
static Value padForWindow(Lowering &n, Value input, Window window, double border = 0) {
  applyAutoPad(n, window, input);
  return padPlanar(n, input, window.padLow, window.padHigh, border);
}

/// A border in DRAM is filled only once, so a zero point that is computed takes a layer.
static Value padWithZeroPoint(Lowering &n, const Quantized &input, const Window &window) {
  std::optional<double> border = input.uniformZeroPoint();
  Value padded = padForWindow(n, input.data, window, border.value_or(0));
  if (border || padded == input.data)
    return padded;
  Value ones = n.splat({1, 1, shapeOf(input.data)[2], shapeOf(input.data)[3]}, n.getI32Type(), 1);
  return n.map(
      {padForWindow(n, ones, window), input.zeroPoint, padded},
      [](Scalar inside, Scalar zero, Scalar x) { return select(equal(inside, 0), zero, x); });
}

static Value convolve(Lowering &n, Value padded, Value weights, const Window &window) {
  return n.conv(padded, weights, window.strides, window.dilations,
                readGroups(n, shapeOf(padded)[1]));
}

static Value padDepth(Builder &b, Value tensor, int64_t low, int64_t high) {
  return b.pad(tensor, {0, 0, low, 0, 0}, {0, 0, high, 0, 0});
}

/// Null unless the input has one scale and zero point, and the weights one for each output channel.
static std::optional<Quantized> convolveIntegers(Lowering &n, Quantized input, Quantized weights) {
  Window window = readConvWindow(n, weights.data);
  input = input.transform([&](Value x) { return toPlanar(n, x); });
  weights = weights.transform([&](Value x) { return toPlanar(n, x); });
  for (int64_t axis : {1, 2, 3})
    if (hasDepth(n) || !input.isUniformAlong(0) || !input.isUniformAlong(axis) ||
        !weights.isUniformAlong(axis))
      return std::nullopt;
  Value padded = padWithZeroPoint(n, input, window);
  auto slide = [&](Value filters) { return convolve(n, padded, filters, window); };

  nn::Shape filter(shapeOf(weights.data));
  auto toChannels = [&](Value x) { return x == weights.data ? x : n.alongAxis(x, 1, 4); };
  auto sumWindows = [&] {
    int64_t groups = n.integer("group", 1);
    Value ones = n.splat({groups, filter[1], filter[2], filter[3]}, elementTypeOf(weights.data), 1);
    Value sums = slide(ones);
    return groups == 1 ? sums : repeatElements(n, sums, 1, filter[0] / groups);
  };
  return correct(n, {slide(weights.data), product(filter) / filter[0], input,
                     weights.transform(toChannels), sumWindows, [&] {
                       return toChannels(n.reduce(Reduction::Sum, weights.data, {1, 2, 3}));
                     }});
}

static Quantized convolveQuantizedInputs(Lowering &n, QuantizedInputs input,
                                         QuantizedInputs weights) {
  Quantized x = readQuantized(n, input, 1);
  std::optional<Quantized> product = convolveIntegers(n, x, readQuantized(n, weights, 0));
  if (!product)
    n.refuse(hasDepth(n) ? "3 axes" : "several");
  return *product;
}

static Value addChannelBias(Lowering &n, Value result) {
  return n.has(2) ? n.add(result, n.alongAxis(n.input(2), 1, 4)) : result;
}

static Results lowerConv(Lowering &n) {
  std::optional<Quantized> input = n.quantizedInput(0);
  std::optional<Quantized> weights = n.quantizedInput(1);
  if (std::optional<Quantized> product =
          input && weights ? convolveIntegers(n, *input, *weights) : std::nullopt)
    return {fromPlanar(n, addChannelBias(n, finish(n, *product)))};
  Window window = readConvWindow(n, n.input(1));
  Value image = toPlanar(n, n.input(0)), filters = toPlanar(n, n.input(1));
  if (hasDepth(n)) {
    Window deep = readWindow(n, shapeOf(filters).drop_front(2), WindowAxes::Depth);
    applyAutoPad(n, deep, throughDepth(n, image));
    image = stackPlanes(n, padDepth(n, image, deep.padLow[0], deep.padHigh[0]), deep,
                        readGroups(n, shapeOf(image)[1]));
    filters = stackPlanes(n, filters, {.size = deep.size}, 1);
  }
  return {fromPlanar(
      n, addChannelBias(n, convolve(n, padForWindow(n, image, window), filters, window)))};
}

static Results lowerConvInteger(Lowering &n) {
  return {fromPlanar(n, convolveQuantizedInputs(n, {0, -1, 2}, {1, -1, 3}).data)};
}

static Results lowerQLinearConv(Lowering &n) {
  Quantized product = convolveQuantizedInputs(n, {0, 1, 2}, {3, 4, 5});
  if (n.has(8))
    product = addIntegerBias(n, product, n.alongAxis(n.input(8), 1, 4));
  return {fromPlanar(n, quantize(n, finish(n, product), 6))};
}

//===----------------------------------------------------------------------===//
// Transposed convolution
//===----------------------------------------------------------------------===//

/// Splits a spatial axis of the weights into taps and phases, with zeros where dilation leaves gaps
/// and up to a whole number of taps. The taps are reversed.
static Value splitIntoPhases(Lowering &n, Value weights, int64_t axis, int64_t dilation,
                             int64_t stride) {
  auto padAxis = [&](Value x, int64_t along, int64_t amount) {
    nn::Shape high(rankOf(x), 0);
    high[along] = amount;
    return n.pad(x, nn::Shape(rankOf(x), 0), high);
  };
  nn::Shape shape(shapeOf(weights));
  nn::Shape split = shape;
  split.insert(split.begin() + axis + 1, 1);
  int64_t taps = llvm::divideCeilSigned((shape[axis] - 1) * dilation + 1, stride);
  if (std::cmp_greater(taps, kMaxGatherSlices))
    n.refuse(std::format("a kernel {} strides wide", taps));
  shape[axis] *= dilation;
  Value dilated = n.reshape(padAxis(n.reshape(weights, split), axis + 1, dilation - 1), shape);
  split[axis] = taps;
  split[axis + 1] = stride;
  Value phases = n.reshape(padAxis(dilated, axis, taps * stride - shape[axis]), split);
  return gather(n, phases, axis, llvm::to_vector(llvm::reverse(llvm::seq(taps))));
}

/// How much of the full result lies before the node's result, and how long that is.
static std::pair<Pair, Pair> findCrop(const Lowering &n, const Window &window, Value input) {
  std::string mode = n.text("auto_pad", "NOTSET");
  nn::Shape given = n.integers("output_shape");
  Pair size = toPair(n, llvm::ArrayRef(given).take_back(n.source(0).shape()->size() - 2),
                     "output_shape", 1, window.axes);
  Pair extra = toPair(n, n.integers("output_padding"), "output_padding", 0, window.axes);
  Pair low = window.padLow;
  for (int axis : {0, 1}) {
    int64_t count = shapeOf(input)[2 + axis];
    int64_t full = (count - 1) * window.strides[axis] + window.span(axis) + extra[axis];
    if (given.empty() && !mode.starts_with("SAME")) {
      size[axis] = full - low[axis] - window.padHigh[axis];
      continue;
    }
    // SAME only ever crops, in libonnx's shapes and in ONNX Runtime.
    if (given.empty())
      size[axis] = std::min(count * window.strides[axis], full);
    int64_t total = std::max<int64_t>(full - size[axis], 0);
    low[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
  }
  return {low, size};
}

/// Leaves only the planes to a transposed convolution. Through the depth it is a convolution by the
/// reversed weights, with zeros between the input's planes.
static std::pair<Value, Value> transposeThroughDepth(Lowering &n, Value input, Value weights) {
  Window deep = readWindow(n, shapeOf(weights).drop_front(2), WindowAxes::Depth);
  auto [low, size] = findCrop(n, deep, throughDepth(n, input));
  nn::Shape shape(shapeOf(input)), filter(shapeOf(weights));
  int64_t groups = readGroups(n, filter[0]), stride = std::exchange(deep.strides[0], 1);
  if (filter[0] != shape[1] || size[0] < 1)
    n.invalid("its weights do not suit its input");

  Value spaced = padDepth(
      n, n.reshape(input, {shape[0] * shape[1], shape[2], 1, shape[3], shape[4]}), 0, stride - 1);
  shape[2] *= stride;
  int64_t before = deep.span(0) - 1 - low[0];
  Value padded =
      padDepth(n, n.reshape(spaced, shape), before, size[0] + deep.span(0) - 1 - before - shape[2]);

  Value taps =
      n.reshape(weights, {groups, filter[0] / groups, filter[1], filter[2], filter[3], filter[4]});
  taps = gather(n, taps, 3, llvm::to_vector(llvm::reverse(llvm::seq(filter[2]))), SIZE_MAX);
  return {stackPlanes(n, padded, deep, groups),
          n.reshape(n.transpose(taps, {0, 3, 1, 2, 4, 5}),
                    {filter[0] * filter[2], filter[1], filter[3], filter[4]})};
}

/// A convolution of stride 1 computes each phase of the result as a channel, and a transpose then
/// interleaves them, so no zeros are inserted into the input and multiplied. (Shi et al., "Is the
/// deconvolution layer the same as a convolutional layer?")
static Results lowerConvTranspose(Lowering &n) {
  Window window = readConvWindow(n, n.input(1));
  Value input = toPlanar(n, n.input(0));
  Value weights = toPlanar(n, n.input(1));
  if (hasDepth(n))
    std::tie(input, weights) = transposeThroughDepth(n, input, weights);
  int64_t groups = readGroups(n, shapeOf(weights)[0]);
  int64_t inputs = shapeOf(weights)[0] / groups;
  int64_t outputs = shapeOf(weights)[1];
  auto [strideY, strideX] = window.strides;

  weights = splitIntoPhases(n, weights, 3, window.dilations[1], strideX);
  weights = splitIntoPhases(n, weights, 2, window.dilations[0], strideY);
  auto [tapsY, tapsX] = Pair{shapeOf(weights)[2], shapeOf(weights)[4]};
  weights = n.reshape(weights, {groups, inputs, outputs, tapsY, strideY, tapsX, strideX});
  weights = n.reshape(n.transpose(weights, {0, 4, 6, 2, 1, 3, 5}),
                      {groups * strideY * strideX * outputs, inputs, tapsY, tapsX});

  Pair border{tapsY - 1, tapsX - 1};
  Value phases = n.conv(padPlanar(n, input, border, border), weights, {1, 1}, {1, 1}, groups);
  auto [batch, height, width] =
      std::tuple(shapeOf(phases)[0], shapeOf(phases)[2], shapeOf(phases)[3]);
  phases = n.reshape(phases, {batch, groups, strideY, strideX, outputs, height, width});
  Value full = n.reshape(n.transpose(phases, {0, 1, 4, 5, 2, 6, 3}),
                         {batch, groups * outputs, height * strideY, width * strideX});

  auto [low, size] = findCrop(n, window, input);
  Value result =
      padPlanar(n, full, {-low[0], -low[1]},
                {low[0] + size[0] - height * strideY, low[1] + size[1] - width * strideX});
  return {fromPlanar(n, addChannelBias(n, result))};
}

std::vector<Rule> productRules() {
  constexpr std::string_view kNeedsUniformDepth =
      "a scale and a zero point that do not change along the summed axis";
  constexpr std::string_view kNeedsPlanes = "1 or 2 spatial axes, and one zero point for its input";
  return {
      {"MatMul", kFloat, lowerMatMul},
      {"Gemm", kFloat, lowerGemm},
      {"MatMulInteger", kByte, lowerMatMulInteger, {}, kNeedsUniformDepth},
      {"QLinearMatMul", kByte, lowerQLinearMatMul, {}, kNeedsUniformDepth},
      {"com.microsoft.QGemm", kByte, lowerQGemm, {}, kNeedsUniformDepth},
      {"Conv", kFloat, lowerConv, {}, kNeedsWindow},
      {"ConvInteger", kByte, lowerConvInteger, {}, kNeedsPlanes},
      {"QLinearConv", kByte, lowerQLinearConv, {}, kNeedsPlanes},
      {"ConvTranspose",
       kFloat,
       lowerConvTranspose,
       {},
       "1 to 3 spatial axes, and a kernel at most 256 strides wide"},
  };
}

} // namespace deploy::frontend
