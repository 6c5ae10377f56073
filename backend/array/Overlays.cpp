// Chooses the kernels that stay in program memory, and where the others take turns.

#include "backend/array/Overlays.h"

#include "xdna/array/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>
#include <numeric>

using namespace llvm;

namespace deploy::backend {
namespace {

/// The part of the memory in which overlays take turns.
class Slots {
public:
  Slots(ArrayRef<int64_t> sizes, int64_t begin, int64_t end)
      : sizes(sizes), begin(begin), end(end) {}

  /// Makes room for the kernels of the first nest that do not stay, by dropping those that the
  /// others need last. Returns whether they fit.
  bool serve(ArrayRef<KernelUse> nests, OverlayPlan &plan);

private:
  struct Tenant {
    int kernel;
    uint64_t holders = 0;
  };

  bool place(int kernel, ArrayRef<KernelUse> nests);

  ArrayRef<int64_t> sizes;
  int64_t begin, end;
  /// By address.
  std::map<int64_t, Tenant> tenants;
};

bool Slots::place(int kernel, ArrayRef<KernelUse> nests) {
  if (any_of(tenants, [&](const auto &entry) { return entry.second.kernel == kernel; }))
    return true;
  auto nextUse = [&](const auto &entry) {
    return find_if(nests, [&](const KernelUse &nest) {
      return is_contained(nest.kernels, entry.second.kernel);
    });
  };
  for (;;) {
    int64_t address = begin;
    for (auto [start, tenant] : tenants)
      if (start < address + sizes[kernel])
        address = start + sizes[tenant.kernel];
    if (address + sizes[kernel] <= end)
      return tenants.emplace(address, Tenant{kernel}).second;
    auto victim = std::ranges::max_element(tenants, {}, nextUse);
    if (victim == tenants.end() || nextUse(*victim) == nests.begin())
      return false;
    tenants.erase(victim);
  }
}

bool Slots::serve(ArrayRef<KernelUse> nests, OverlayPlan &plan) {
  const KernelUse &nest = nests.front();
  auto placeAll = [&] {
    return all_of(nest.kernels,
                  [&](int kernel) { return plan.stays[kernel] || place(kernel, nests); });
  };
  // Its own kernels may lie in each other's way.
  if (nest.isFirst || !placeAll()) {
    tenants.clear();
    if (!placeAll())
      return false;
  }
  auto &overlays = plan.overlays.emplace_back();
  for (auto &[address, tenant] : tenants) {
    if (!is_contained(nest.kernels, tenant.kernel))
      continue;
    overlays.emplace_back(tenant.kernel, address);
    plan.writtenBytes += sizes[tenant.kernel] * std::popcount(nest.cores & ~tenant.holders);
    tenant.holders |= nest.cores;
  }
  return true;
}

} // namespace

std::optional<OverlayPlan> planOverlays(ArrayRef<KernelUse> nests, ArrayRef<int64_t> kernelBytes,
                                        int64_t interpreterBytes, int64_t memoryBytes) {
  constexpr int64_t kStepBytes = 128;
  std::vector<int64_t> demand(kernelBytes.size());
  for (const KernelUse &nest : nests)
    for (int kernel : nest.kernels)
      demand[kernel] += std::popcount(nest.cores);
  SmallVector<int> order = to_vector(seq<int>(kernelBytes.size()));
  stable_sort(order, [&](int lhs, int rhs) { return demand[lhs] > demand[rhs]; });

  std::optional<OverlayPlan> best;
  auto tryKeeping = [&](std::vector<bool> stays) {
    int64_t used = interpreterBytes;
    for (int kernel : order)
      used += stays[kernel] ? kernelBytes[kernel] : 0;
    OverlayPlan plan{std::move(stays)};
    Slots slots(kernelBytes, std::max(used, interpreterBytes + xdna::kSafeProgramDistanceBytes),
                memoryBytes);
    bool isBetter =
        used < memoryBytes && all_of(
                                  seq(nests.size()),
                                  [&](size_t nest) {
                                    return slots.serve(nests.drop_front(nest), plan) &&
                                           (!best || plan.writtenBytes < best->writtenBytes);
                                  });
    if (isBetter)
      best = std::move(plan);
    return isBetter;
  };
  auto keepInOrder = [&] {
    for (int64_t limit = interpreterBytes + xdna::kSafeProgramDistanceBytes; limit < memoryBytes;
         limit += kStepBytes) {
      std::vector<bool> stays(kernelBytes.size());
      int64_t used = interpreterBytes;
      for (int kernel : order) {
        stays[kernel] = used + kernelBytes[kernel] <= limit;
        used += stays[kernel] ? kernelBytes[kernel] : 0;
      }
      tryKeeping(std::move(stays));
    }
  };
  keepInOrder();
  // A nest with more code than overlays have room for needs some to stay, however few its cores.
  if (!best && !nests.empty()) {
    const KernelUse &longest = *std::ranges::max_element(nests, {}, [&](const KernelUse &nest) {
      return std::accumulate(nest.kernels.begin(), nest.kernels.end(), int64_t{0},
                             [&](int64_t sum, int kernel) { return sum + kernelBytes[kernel]; });
    });
    std::ranges::stable_partition(
        order, [&](int kernel) { return is_contained(longest.kernels, kernel); });
    keepInOrder();
  }
  // A kernel that neighbouring nests use is written only once, however great the demand. So each
  // in turn changes sides, alone or in exchange for another.
  constexpr size_t kMostExchanged = 64;
  const ArrayRef<int> movable = ArrayRef(order).take_front(kMostExchanged);
  for (bool improves = best.has_value(); std::exchange(improves, false);) {
    for (int first : movable) {
      for (int second : movable) {
        std::vector<bool> stays = best->stays;
        if (first != second && (!stays[first] || stays[second]))
          continue;
        stays[first] = !best->stays[first];
        stays[second] = !best->stays[second];
        improves |= tryKeeping(std::move(stays));
      }
    }
  }
  return best;
}

} // namespace deploy::backend
