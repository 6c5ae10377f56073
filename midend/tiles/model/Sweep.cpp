// The sequence of words that a descriptor walks.

#include "midend/tiles/model/Sweep.h"

#include "xdna/array/Costs.h"

using namespace mlir;

namespace deploy::tile {

Sweep Sweep::linear(int64_t offset, int64_t words) {
  Sweep sweep{offset};
  sweep.repeat(words, 1);
  return sweep;
}

void Sweep::repeat(int64_t count, int64_t step) {
  if (count == 1)
    return;
  if (!walks.empty() && walks.back().count * walks.back().step == step)
    walks.back().count *= count;
  else
    walks.push_back({count, step});
}

int64_t Sweep::words() const {
  int64_t product = 1;
  for (Walk walk : walks)
    product *= walk.count;
  return product;
}

int64_t Sweep::end() const {
  int64_t last = offset;
  for (Walk walk : walks)
    last += (walk.count - 1) * walk.step;
  return last + 1;
}

std::optional<Sweep> Sweep::fitTo(xdna::TileKind kind) const {
  const xdna::TileLimits &limits = xdna::limits(kind);
  Sweep fitted{offset};
  for (auto [index, original] : enumerate(walks)) {
    Walk walk = original;
    // Only the outermost walk may be of any length. A longer one inside is split by a factor.
    while (index + 1 < walks.size() && walk.count > limits.maxDimensionSize) {
      int64_t factor = limits.maxDimensionSize;
      while (walk.count % factor != 0)
        --factor;
      if (factor == 1)
        return std::nullopt;
      fitted.walks.push_back({factor, walk.step});
      walk = {walk.count / factor, walk.step * factor};
    }
    fitted.walks.push_back(walk);
  }
  auto stepFits = [&](Walk walk) { return fitsStep(kind, walk.step); };
  if (std::ssize(fitted.walks) > limits.dimensions || !all_of(fitted.walks, stepFits) ||
      words() > limits.maxLengthWords)
    return std::nullopt;
  return fitted;
}

DenseI64ArrayAttr Sweep::toAttribute(MLIRContext *context) const {
  if (isLinear())
    return nullptr;
  SmallVector<int64_t, 8> pairs;
  for (Walk walk : walks)
    pairs.append({walk.count, walk.step});
  return DenseI64ArrayAttr::get(context, pairs);
}

bool fitsStep(xdna::TileKind kind, int64_t words) {
  // A shim can encode one step more, but is eight times slower with it.
  int64_t most = kind == xdna::TileKind::Shim ? xdna::Costs::kDramLargeStepWords - 1
                                              : xdna::limits(kind).maxStepWords;
  return words >= 1 && words <= most;
}

} // namespace deploy::tile
