// Runs any size within a bundle's ranges on the variants that it has.

#include "runtime/Ranges.h"

#include "runtime/Convert.h"
#include "runtime/Executor.h"
#include "support/Text.h"
#include "xdna/array/Costs.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace deploy::runtime {
namespace {

using bundle::SizeRange;
using bundle::Variant;

std::span<const int64_t> axesOf(const std::map<std::string, std::vector<int64_t>> &axes,
                                const std::string &name) {
  auto entry = axes.find(name);
  return entry == axes.end() ? std::span<const int64_t>() : entry->second;
}

/// Throws InputError unless the inputs agree on it, and it lies in the range.
int64_t sizeIn(const TensorMap &inputs, const SizeRange &range) {
  std::optional<int64_t> size;
  for (const auto &[name, axes] : range.inputAxes) {
    const Shape &shape = inputs.at(name).shape();
    for (int64_t axis : axes) {
      if (axis >= std::ssize(shape))
        throw InputError("the input {} has the shape {}, which lacks the size {}", quote(name),
                         bundle::formatShape(shape), quote(range.name));
      if (size.value_or(shape[axis]) != shape[axis])
        throw InputError("the input {} makes {} {}, but it is {} elsewhere", quote(name),
                         quote(range.name), shape[axis], *size);
      size = shape[axis];
    }
  }
  if (*size < range.least || *size > range.most)
    throw InputError("{} is {}, and the bundle was compiled for {} to {}", quote(range.name), *size,
                     range.least, range.most);
  return *size;
}

bool canTake(const Variant &variant, std::span<const SizeRange> ranges, const TensorMap &inputs) {
  return std::ranges::all_of(variant.inputs, [&](const TensorInfo &input) {
    Shape shape = inputs.at(input.name).shape();
    for (const SizeRange &range : ranges)
      for (int64_t axis : axesOf(range.inputAxes, input.name))
        if (range.splits || shape[axis] < input.shape[axis])
          shape[axis] = input.shape[axis];
    return shape == input.shape;
  });
}

double microsecondsOf(const Variant &variant) {
  return xdna::kTypicalCosts.launchMicroseconds *
             double(std::max<size_t>(1, variant.steps.size())) +
         estimateUsOf(variant);
}

/// Copies a box, from `first` along an axis of one tensor to `place` along that of the other. With
/// `repeats`, the source has one index there for all.
struct Copy {
  Shape box;
  int64_t axis = 0, first = 0, place = 0;
  bool repeats = false;

  void operator()(const Tensor &source, Tensor &target) const {
    if (bundle::elementCount(box) == 0)
      return;
    std::vector<int64_t> from = bundle::denseStrides(source.shape()),
                         to = bundle::denseStrides(target.shape());
    auto bytesTo = [&](int64_t index, const std::vector<int64_t> &strides, const Tensor &tensor) {
      return index == 0 ? 0 : index * strides[axis] * bundle::elementBytes(tensor.type());
    };
    const std::byte *start = source.bytes().data() + bytesTo(first, from, source);
    if (repeats)
      from[axis] = 0;
    convertElements(box, start, {source.type(), from},
                    target.bytes().data() + bytesTo(place, to, target), {target.type(), to});
  }
};

void fill(Tensor &tensor, double value) {
  convertElements(tensor.shape(), &value, {ElementType::Float64, Shape(tensor.shape().size(), 0)},
                  tensor.bytes().data(), {tensor.type(), bundle::denseStrides(tensor.shape())});
}

} // namespace

std::vector<Share> planRuns(const bundle::Manifest &manifest, const TensorMap &inputs) {
  if (manifest.ranges.empty())
    return {{&selectVariant(manifest, inputs)}};
  checkInputNames(manifest.variants.front().inputs, inputs);
  const SizeRange *split = nullptr;
  int64_t count = 1;
  for (const SizeRange &range : manifest.ranges)
    if (int64_t size = sizeIn(inputs, range); range.splits)
      std::tie(split, count) = std::pair(&range, size);
  auto sizeOf = [&](const Variant &variant) { return split ? variant.dims.at(split->name) : 1; };

  // For each number of indices that are left: the least time, and the variant to take next.
  std::vector<std::pair<double, const Variant *>> best(count + 1, {INFINITY, nullptr});
  best.front().first = 0;
  for (const Variant &variant : manifest.variants) {
    if (!canTake(variant, manifest.ranges, inputs))
      continue;
    double own = microsecondsOf(variant);
    for (int64_t left = 1; left <= count; ++left)
      if (double total = own + best[std::max<int64_t>(0, left - sizeOf(variant))].first;
          total < best[left].first)
        best[left] = {total, &variant};
  }
  if (!best.back().second)
    return {{&selectVariant(manifest, inputs)}};
  std::vector<Share> shares;
  for (int64_t first = 0; first < count; first += sizeOf(*shares.back().variant))
    shares.push_back({best[count - first].second, first});
  return shares;
}

TensorMap inputsOf(const Share &share, std::span<const SizeRange> ranges, const TensorMap &inputs) {
  TensorMap own = inputs;
  for (const TensorInfo &input : share.variant->inputs) {
    const Tensor &given = inputs.at(input.name);
    if (given.shape() == input.shape && share.first == 0)
      continue;
    Tensor &tensor = own[input.name] = Tensor(given.type(), input.shape);
    Copy copy{given.shape()};
    int64_t spare = 0;
    for (const SizeRange &range : ranges) {
      if (auto value = range.padding.find(input.name); value != range.padding.end())
        fill(tensor, value->second);
      for (int64_t axis :
           range.splits ? axesOf(range.inputAxes, input.name) : std::span<const int64_t>()) {
        copy.box[axis] = std::min(copy.box[axis] - share.first, input.shape[axis]);
        std::tie(copy.axis, copy.first, spare) =
            std::tuple(axis, share.first, input.shape[axis] - copy.box[axis]);
      }
    }
    copy(given, tensor);
    if (spare == 0)
      continue;
    // Zeros need not be a valid input, and the last index is one.
    copy.place = std::exchange(copy.box[copy.axis], spare);
    copy.first += copy.place - 1;
    copy.repeats = true;
    copy(given, tensor);
  }
  return own;
}

RunResult runShares(std::span<const Share> shares, std::span<const SizeRange> ranges,
                    const TensorMap &inputs, const RunVariant &run) {
  if (ranges.empty())
    return run(*shares.front().variant, inputs);
  RunResult all;
  for (const Share &share : shares) {
    RunResult part = run(*share.variant, inputsOf(share, ranges, inputs));
    all.statistics += part.statistics;
    for (const auto &[name, output] : part.outputs) {
      Shape whole = output.shape();
      Copy copy{whole};
      for (const SizeRange &range : ranges) {
        for (int64_t axis : axesOf(range.outputAxes, name)) {
          if (axis >= std::ssize(whole) || whole[axis] != share.variant->dims.at(range.name))
            throw InputError("the output {} has the shape {}, which lacks the size {}", quote(name),
                             bundle::formatShape(output.shape()), quote(range.name));
          whole[axis] = sizeIn(inputs, range);
          copy.box[axis] = std::min(copy.box[axis], whole[axis] - (range.splits ? share.first : 0));
          if (range.splits)
            std::tie(copy.axis, copy.place) = std::pair(axis, share.first);
        }
      }
      Tensor &joined = all.outputs.try_emplace(name, output.type(), whole).first->second;
      if (joined.shape() != whole)
        throw InputError("the output {} has another shape in each part of the run", quote(name));
      copy(output, joined);
    }
  }
  return all;
}

void operator+=(RunStatistics &total, const RunStatistics &part) {
  total.dispatches += part.dispatches;
  total.deviceUs += part.deviceUs;
  total.isEstimate |= part.isEstimate;
  total.cpuUs += part.cpuUs;
  total.hostUs += part.hostUs;
  total.wallUs += part.wallUs;
}

} // namespace deploy::runtime
