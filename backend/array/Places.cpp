// Chooses where in program memory the kernels of one shape of a model lie.
#include "backend/array/Places.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>

using namespace llvm;

namespace deploy::backend {

/// Grants the wishes that end at `granted` or below. The other kernels fill the gaps, largest
/// first.
static std::optional<std::vector<int64_t>> tryPlaces(ArrayRef<PlaceWish> kernels, int64_t begin,
                                                     int64_t end, int64_t granted) {
  std::map<int64_t, int64_t> taken;
  auto roomFrom = [&](int64_t address, int64_t bytes) {
    for (auto [first, last] : taken)
      if (first < address + bytes && address < last)
        address = last;
    return address;
  };
  std::vector<int64_t> places(kernels.size());
  SmallVector<size_t> others;
  for (auto [index, kernel] : enumerate(kernels)) {
    places[index] = kernel.address.value_or(0);
    if (kernel.address && places[index] >= begin && places[index] + kernel.bytes <= granted &&
        roomFrom(places[index], kernel.bytes) == places[index])
      taken[places[index]] = places[index] + kernel.bytes;
    else
      others.push_back(index);
  }
  stable_sort(others,
              [&](size_t lhs, size_t rhs) { return kernels[lhs].bytes > kernels[rhs].bytes; });
  for (size_t index : others) {
    places[index] = roomFrom(begin, kernels[index].bytes);
    taken[places[index]] = places[index] + kernels[index].bytes;
    if (taken[places[index]] > end && granted > begin)
      return std::nullopt;
  }
  return places;
}

std::vector<int64_t> choosePlaces(ArrayRef<PlaceWish> kernels, int64_t begin, int64_t end) {
  constexpr int64_t kStepBytes = 128;
  // With no wish granted there are no gaps.
  for (int64_t granted = end;; granted -= kStepBytes)
    if (std::optional<std::vector<int64_t>> places = tryPlaces(kernels, begin, end, granted))
      return std::move(*places);
}

} // namespace deploy::backend
