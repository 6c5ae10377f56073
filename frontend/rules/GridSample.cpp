// The rule for GridSample on a constant grid, as a product with a matrix of each pixel's shares.

#include "frontend/rules/Rule.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

/// Of the matrix.
constexpr int64_t kMostShares = 1 << 26;

namespace {

struct Tap {
  int64_t pixel;
  double share;
};

class Sampler {
public:
  explicit Sampler(const Lowering &n)
      : mode(n.text("mode", "linear")), padding(n.text("padding_mode", "zeros")),
        alignsCorners(n.integer("align_corners", 0) != 0) {}

  /// For a coordinate from -1 to 1, along an axis of that size.
  llvm::SmallVector<Tap> tapsAt(float coordinate, int64_t size) const;

private:
  double reflect(double place, int64_t size) const;

  std::string mode, padding;
  bool alignsCorners;
};

} // namespace

double Sampler::reflect(double place, int64_t size) const {
  double low = alignsCorners ? 0 : -0.5, range = double(size - 1) - 2 * low;
  return range == 0 ? 0 : low + std::abs(std::remainder(place - low, 2 * range));
}

/// Keys' kernel, with the parameter that PyTorch has.
static double cubicShare(double distance) {
  constexpr double kA = -0.75;
  return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                       : (((distance - 5) * distance + 8) * distance - 4) * kA;
}

llvm::SmallVector<Tap> Sampler::tapsAt(float coordinate, int64_t size) const {
  // In f32, so that a tie between two pixels falls as in ONNX Runtime.
  auto extent = float(size);
  double place =
      alignsCorners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
  bool isNearest = mode == "nearest", isCubic = mode.ends_with("cubic");
  if (isNearest)
    place = std::nearbyint(place);

  llvm::SmallVector<Tap> taps;
  for (int offset : llvm::seq_inclusive(isCubic ? -1 : 0, isCubic ? 2 : int(!isNearest))) {
    double pixel = std::floor(place) + offset, distance = std::abs(place - pixel);
    if (padding == "border")
      pixel = std::clamp<double>(pixel, 0, extent - 1);
    else if (padding == "reflection")
      pixel = reflect(pixel, size);
    if (pixel >= 0 && pixel < extent)
      taps.push_back({int64_t(pixel), isCubic ? cubicShare(distance) : 1 - distance});
  }
  return taps;
}

static Results lowerGridSample(Lowering &n) {
  Value input = n.input(0);
  n.requireRank(input, 3);
  if (!n.isConstant(1))
    n.refuse("one that is known only at run time");
  const Tensor &grid = n.constantInput(1);
  llvm::ArrayRef<int64_t> shape = shapeOf(input), sizes = shape.drop_front(2);
  if (grid.shape.size() != shape.size() || grid.shape.front() != shape[0] ||
      grid.shape.back() != std::ssize(sizes) || grid.size() == 0)
    n.invalid("its grid does not suit its input");
  int64_t pixels = product(sizes), rank = std::ssize(sizes), points = grid.size() / rank / shape[0];
  if (shape[0] * points > kMostShares / pixels)
    n.refuse(std::format("{} points on {} pixels", shape[0] * points, pixels));

  Sampler sampler(n);
  std::vector<float> shares(shape[0] * points * pixels);
  for (int64_t point : llvm::seq(shape[0] * points)) {
    llvm::SmallVector<Tap> taps = {{0, 1}};
    for (auto [axis, size] : llvm::enumerate(sizes)) {
      // The coordinates begin with the last axis.
      auto coordinate = float(grid.number((point + 1) * rank - 1 - int64_t(axis)));
      llvm::SmallVector<Tap> outer = std::exchange(taps, {});
      for (Tap inner : sampler.tapsAt(coordinate, size))
        for (Tap before : outer)
          taps.push_back({before.pixel * size + inner.pixel, before.share * inner.share});
    }
    for (Tap tap : taps)
      shares[point * pixels + tap.pixel] += float(tap.share);
  }
  Value matrix = n.transposeMatrices(n.constant({shape[0], points, pixels}, shares));
  return {
      n.reshape(n.matmul(n.reshape(input, {shape[0], shape[1], pixels}), matrix, /*isSparse=*/true),
                n.outputShape())};
}

std::vector<Rule> gridSampleRules() {
  static_assert(kMostShares == 1 << 26, "the text below gives this number");
  return {{"GridSample",
           kFloat,
           lowerGridSample,
           {},
           "a constant grid, whose points times the input's pixels are at most 2^26"}};
}

} // namespace deploy::frontend
