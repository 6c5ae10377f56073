// Classifies descriptors by their features, and names the features.
#include "emulator/array/Features.h"

namespace deploy::emulator {
namespace {

/// In the order of Feature. Each follows the name of a kind of tile.
constexpr auto kNames = std::to_array<std::string_view>({
    "descriptor: contiguous",
    "descriptor: innermost step above 1",
    "descriptor: 2 dimensions",
    "descriptor: 3 dimensions",
    "descriptor: 4 dimensions",
    "descriptor: zero padding",
    "descriptor: iteration",
    "descriptor: chain",
    "descriptor: length 0",
    "descriptor: acquire by 1",
    "descriptor: acquire by several",
    "descriptor: acquire on equality",
    "descriptor: release by 1",
    "descriptor: release by another value",
    "descriptor: acquire without release",
    "descriptor: release without acquire",
    "descriptor: a neighbour's memory or lock",
    "channel: a task queued behind another",
    "channel: repeated task",
    "channel: token",
    "channel: multicast",
    "processor bus: read",
    "processor bus: write",
    "program memory: write while the core is enabled",
});
static_assert(kNames.size() == static_cast<size_t>(Feature::Count));

} // namespace

void Features::add(xdna::TileKind kind, const xdna::Descriptor &descriptor) {
  using enum Feature;
  const auto addIf = [&](bool condition, Feature feature) {
    if (condition)
      add(kind, feature);
  };

  constexpr std::array kByWraps = {Contiguous, TwoDimensions, ThreeDimensions, FourDimensions};
  size_t wraps = 0;
  for (; wraps + 1 < kByWraps.size() && descriptor.dimensions[wraps].size != 0; ++wraps) {
    const xdna::Dimension &dimension = descriptor.dimensions[wraps];
    addIf(dimension.padBefore != 0 || dimension.padAfter != 0, Padding);
  }
  const bool steps = descriptor.dimensions[0].stepWords != 1;
  addIf(wraps > 0 || !steps, kByWraps[wraps]);
  addIf(steps, InnerStep);
  addIf(descriptor.iteration.size > 1, Iteration);
  addIf(descriptor.next.has_value(), Chain);
  addIf(descriptor.lengthWords == 0, Empty);

  if (const auto &lock = descriptor.acquire) {
    add(kind, lock->value == -1 ? AcquireOne : lock->value < 0 ? AcquireSeveral : AcquireEqual);
    addIf(!descriptor.release, AcquireWithoutRelease);
  }
  if (const auto &lock = descriptor.release) {
    add(kind, lock->value == 1 ? ReleaseOne : ReleaseOther);
    addIf(!descriptor.acquire, ReleaseWithoutAcquire);
  }
}

std::set<std::string> Features::names() const {
  std::set<std::string> result;
  for (size_t kind = 0; kind < used.size(); ++kind)
    for (size_t feature = 0; feature < kNames.size(); ++feature)
      if (used[kind][feature])
        result.insert(
            std::format("{} {}", toString(static_cast<xdna::TileKind>(kind)), kNames[feature]));
  return result;
}

} // namespace deploy::emulator
