// Chooses where in program memory the kernels of one shape of a model lie.
#include "backend/array/Places.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>

using namespace llvm;

namespace deploy::backend {

/// Kernels without a wish fill the gaps, the largest first. Nothing if one of them finds no room.
static std::optional<std::vector<int64_t>> tryPlaces(ArrayRef<PlaceWish> kernels, int64_t begin,
                                                     int64_t end) {
  std::map<int64_t, int64_t> taken = {{end, end}};
  std::vector<int64_t> places(kernels.size());
  SmallVector<size_t> others;
  for (auto [index, kernel] : enumerate(kernels))
    if (kernel.address)
      taken[places[index] = *kernel.address] = *kernel.address + kernel.bytes;
    else
      others.push_back(index);
  stable_sort(others,
              [&](size_t lhs, size_t rhs) { return kernels[lhs].bytes > kernels[rhs].bytes; });
  for (size_t index : others) {
    int64_t from = begin, leastRoom = INT64_MAX;
    for (auto [first, last] : taken) {
      if (first - from >= kernels[index].bytes && first - from < leastRoom)
        std::tie(places[index], leastRoom) = std::pair(from, first - from);
      from = last;
    }
    if (leastRoom == INT64_MAX)
      return std::nullopt;
    taken[places[index]] = places[index] + kernels[index].bytes;
  }
  return places;
}

std::optional<std::vector<int64_t>> choosePlaces(ArrayRef<PlaceWish> wishes, int64_t begin,
                                                 int64_t end) {
  SmallVector<PlaceWish> kernels(wishes);
  SmallVector<size_t> order = to_vector(seq(kernels.size()));
  stable_sort(order,
              [&](size_t lhs, size_t rhs) { return kernels[lhs].address < kernels[rhs].address; });
  int64_t from = begin;
  erase_if(order, [&](size_t index) {
    PlaceWish &kernel = kernels[index];
    if (kernel.address < from || *kernel.address + kernel.bytes > end)
      kernel.address.reset();
    from = kernel.address ? *kernel.address + kernel.bytes : from;
    return !kernel.address;
  });

  // To move a run of neighbours joins the gaps around them. The run with the fewest bytes wins.
  std::optional<std::vector<int64_t>> best = tryPlaces(kernels, begin, end);
  int64_t fewest = best ? 0 : INT64_MAX;
  for (size_t first : seq(order.size())) {
    SmallVector<PlaceWish> trial = kernels;
    int64_t moved = 0;
    for (size_t index : drop_begin(order, first)) {
      trial[index].address.reset();
      if (moved += trial[index].bytes; moved >= fewest)
        break;
      if (auto places = tryPlaces(trial, begin, end))
        std::tie(best, fewest) = std::pair(std::move(places), moved);
    }
  }
  return best;
}

} // namespace deploy::backend
