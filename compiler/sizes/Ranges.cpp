// Chooses the variants on which a bundle runs every size in its ranges.
//
// Two compiles give a line from the smallest shape's time to the largest's. By that line, a shape
// gets a variant if those before it would take too much longer than it does.

#include "compiler/sizes/Ranges.h"

#include "compiler/Compilation.h"
#include "compiler/sizes/Padding.h"
#include "frontend/Inputs.h"
#include "frontend/Limits.h"
#include "support/Text.h"

namespace deploy {
namespace {

using bundle::SizeRange;
/// A size for each range.
using Point = std::vector<int64_t>;

/// Between a shape's time and that of the variants for it.
constexpr double kFinestStep = 1.1;
/// In multiples of the time that any run takes.
constexpr double kLongestShare = 4.5, kUsualShare = 3.5;
constexpr int64_t kLargestSize = 1 << 20;
constexpr size_t kMostRanges = 4;

/// The ends, and the sizes between them that have at most so many significant bits, since round
/// sizes fill the tiles. In the order in which they are to be tried.
std::vector<int64_t> sizesOf(const SizeRange &range, int bits) {
  std::vector<int64_t> sizes;
  for (int64_t size = range.least; size < range.most;) {
    sizes.push_back(size);
    size = llvm::alignTo(size + 1,
                         std::max<uint64_t>(1, std::bit_floor(uint64_t(size)) >> (bits - 1)));
  }
  sizes.push_back(range.most);
  if (!range.splits)
    std::ranges::reverse(sizes);
  return sizes;
}

struct Plan {
  /// The one that splits is first.
  std::vector<SizeRange> ranges;
  double fixedUs = 0, usPerElement = 0;
  /// Of the longer of the two probes.
  uint64_t streamBytes = 1;

  static double elementsOf(const Point &point) {
    return std::accumulate(point.begin(), point.end(), 1.0, std::multiplies());
  }
  /// Where the elements are a product's rows, the time rises in steps: each column takes sixteen.
  double timeOf(const Point &point, bool inSteps = false) const {
    constexpr double kStep = 16 * xdna::kColumns;
    double elements = elementsOf(point);
    return fixedUs + usPerElement * (inSteps ? std::ceil(elements / kStep) * kStep : elements);
  }
  /// How many times as long a variant takes for a shape as the shape's own would, at worst.
  double lossOn(const Point &variant, const Point &point) const {
    double runs = 1;
    for (auto [range, own, wanted] : llvm::zip_equal(ranges, variant, point))
      runs *= own >= wanted ? 1 : range.splits ? std::ceil(double(wanted) / double(own)) : INFINITY;
    return runs * std::max(timeOf(variant) / timeOf(point),
                           timeOf(variant, /*inSteps=*/true) / timeOf(point, /*inSteps=*/true));
  }

  void measure(const frontend::Model &model, CompileOptions options, const KnownInputs &known);
  Point shareOf(Point point) const;
  std::vector<Point> choose(double step) const;
};

void Plan::measure(const frontend::Model &model, CompileOptions options, const KnownInputs &known) {
  options.precision = Precision::Fast;
  options.progress = nullptr;
  options.timing = false;
  auto timeAt = [&](const Point &point) {
    for (auto [range, size] : llvm::zip_equal(ranges, point))
      options.dims[range.name] = {size};
    array::Lineage lineage;
    Compilation compilation(options);
    bundle::Bundle bundle = compilation.compileShape(model, "probe", known, lineage);
    uint64_t bytes = 0;
    for (const bundle::Step &step : bundle.manifest().variants.front().steps)
      if (const auto *npu = std::get_if<bundle::NpuStep>(&step))
        for (const bundle::Stream &stream : npu->streams)
          bytes += bundle.read(stream.file).size();
    streamBytes = std::max(streamBytes, bytes);
    return xdna::kTypicalCosts.launchMicroseconds +
           estimateUsOf(bundle.manifest().variants.front());
  };
  // Enough of a split to show its cost, but not so much that the compile is slow.
  constexpr int64_t kProbedSplit = 8;
  Point least, most;
  for (const SizeRange &range : ranges) {
    least.push_back(range.least);
    most.push_back(range.splits
                       ? std::min(range.most, range.least * (ranges.size() == 1 ? kProbedSplit : 1))
                       : range.most);
  }
  double low = timeAt(least), high = timeAt(most);
  usPerElement = std::max(0.0, high - low) / (elementsOf(most) - elementsOf(least));
  fixedUs =
      std::max(xdna::kTypicalCosts.launchMicroseconds, low - usPerElement * elementsOf(least));
}

/// The part of a shape that one run should take. A larger one would save little of the fixed time,
/// and no longer stay on the chip.
Point Plan::shareOf(Point point) const {
  while (ranges.front().splits && point.front() / 2 >= ranges.front().least &&
         timeOf(point) > kLongestShare * fixedUs)
    point.front() /= 2;
  return point;
}

std::vector<Point> Plan::choose(double step) const {
  std::vector<Point> points(1), variants;
  for (const SizeRange &range : ranges) {
    std::vector<Point> shorter = std::exchange(points, {});
    for (const Point &point : shorter)
      for (int64_t size : sizesOf(range, ranges.size() > 2 ? 1 : range.splits ? 2 : 3))
        points.emplace_back(point).push_back(size);
  }
  for (const Point &point : points)
    if (llvm::none_of(variants,
                      [&](const Point &variant) { return lossOn(variant, point) <= step; }) &&
        !llvm::is_contained(variants, shareOf(point)))
      variants.push_back(shareOf(point));
  return variants;
}

void checkRanges(const CompileOptions &options, const std::set<std::string> &symbols) {
  if (!options.state.empty())
    throw InputError("--state needs fixed sizes, so it excludes a range");
  if (options.ranges.size() > kMostRanges)
    throw InputError("--dim takes at most {} ranges", kMostRanges);
  for (const auto &[name, ends] : options.ranges) {
    if (ends.first < 1 || ends.first > ends.second || ends.second > kLargestSize)
      throw InputError("--dim needs a rising range within 1..{} for {}, not {}..{}", kLargestSize,
                       quote(name), ends.first, ends.second);
    if (options.dims.contains(name))
      throw InputError("--dim gives {} twice", quote(name));
    if (name.find(',') != std::string::npos && !symbols.contains(name))
      throw InputError("--dim takes a range for one size at a time, not for {}", quote(name));
  }
}

} // namespace

std::vector<SizeRange> planRanges(const frontend::Model &model, const CompileOptions &options,
                                  const KnownInputs &known, frontend::ImportOptions &chosen) {
  if (options.ranges.empty())
    return {};
  checkRanges(options, frontend::symbolsOf(model));
  CompileOptions probe = options;
  probe.ranges.clear();
  // Not the least, which may be 1: an axis of 1 hides what mixes along it.
  frontend::ImportOptions trial = chosen;
  for (const auto &[name, ends] : options.ranges)
    trial.dims[name] = {std::min(ends.second, ends.first + 3)};
  std::vector<frontend::InputShapes> others = frontend::resolveInputShapes(model, trial);
  trial.dims.clear();
  probe.dims.clear();
  for (const auto &[name, size] : others.back().dims)
    probe.dims[name] = trial.dims[name] = {size};
  runtime::TensorMap constants = known.pinned;
  for (const auto &[name, value] : frontend::findFrozen(model, chosen))
    constants.emplace(name, known.samples.at(name));

  Plan plan;
  uint64_t room = frontend::kMaxVariants / others.size();
  for (const auto &[name, ends] : options.ranges) {
    SizeRange range{name, ends.first, ends.second};
    std::optional<std::string> failure = "it has one size";
    if (range.least < range.most)
      failure = tryPadding(range, llvm::none_of(plan.ranges, std::mem_fn(&SizeRange::splits)),
                           model, trial, constants);
    if (!failure) {
      plan.ranges.insert(range.splits ? plan.ranges.begin() : plan.ranges.end(), range);
      continue;
    }
    room /= range.most - range.least + 1;
    if (room == 0)
      throw InputError("{} cannot be a range: {}, and a bundle holds at most {} shapes. List the "
                       "sizes that you need, or use the provider, which compiles each as it comes",
                       quote(name), *failure, frontend::kMaxVariants);
    llvm::append_range(chosen.dims[name], llvm::seq_inclusive(range.least, range.most));
  }
  if (plan.ranges.empty())
    return {};

  plan.measure(model, probe, known);
  // All streams lie in the driver's heap.
  room = std::clamp<uint64_t>(room * xdna::kHeapBytes / (frontend::kMaxVariants * plan.streamBytes),
                              1, room);
  std::vector<Point> variants = plan.choose(kFinestStep);
  for (double step = kFinestStep; variants.size() > room && step < double(kLargestSize);)
    variants = plan.choose(step *= 1.02);
  llvm::sort(variants);
  // The others follow the last one's choices, so that is one of a middling size.
  auto usual = std::ranges::min_element(variants, {}, [&](const Point &point) {
    return std::pair(
        std::abs(std::round(std::log(plan.timeOf(point) / (kUsualShare * plan.fixedUs)) /
                            std::log(kFinestStep))),
        point);
  });
  std::rotate(usual, usual + 1, variants.end());
  std::vector<int64_t> &sizes =
      chosen.dims[llvm::join(llvm::map_range(plan.ranges, std::mem_fn(&SizeRange::name)), ",")];
  for (const Point &variant : variants)
    llvm::append_range(sizes, variant);
  return std::move(plan.ranges);
}

} // namespace deploy
