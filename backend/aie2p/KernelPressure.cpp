// Folds the lifetimes of a loop's values onto one initiation interval.

#include "backend/aie2p/KernelPressure.h"

#include <map>

namespace deploy::aie2p {

KernelPressure::KernelPressure(const LoopGraph &graph, const PressureSets &pressure, int interval)
    : period(2 * interval), spans(graph.values.size()) {
  std::vector<int> free, wanted(pressure.sets.size());
  for (const PressureSets::Set &set : pressure.sets)
    free.push_back(set.limit);
  for (int unit : graph.heldUnits)
    for (int set : pressure.ofUnit[unit])
      free[set] = std::max(0, free[set] - 1);
  for (int count : free)
    room.insert(room.end(), period, count);

  for (const LoopValue &value : graph.values)
    for (int unit : value.units)
      for (int set : pressure.ofUnit[unit])
        ++wanted[set];
  for (const LoopValue &value : graph.values) {
    std::map<int, int> units;
    for (int unit : value.units)
      for (int set : pressure.ofUnit[unit])
        if (wanted[set] > free[set])
          ++units[set];
    weights.emplace_back(units.begin(), units.end());
  }
}

void KernelPressure::add(int value, int sign) {
  Span span = spans[value];
  int start = floorMod(span.first, period);
  for (auto [set, units] : weights[value]) {
    updates += span.last - span.first + 1;
    int *row = &room[size_t(set) * period];
    for (int step = span.first, index = start; step <= span.last; ++step) {
      overfull -= row[index] < 0;
      row[index] -= sign * units;
      overfull += row[index] < 0;
      index = index + 1 == period ? 0 : index + 1;
    }
  }
}

void KernelPressure::setSpan(int value, Span span) {
  if (span.first == spans[value].first && span.last == spans[value].last)
    return;
  add(value, -1);
  spans[value] = span;
  add(value, 1);
}

bool KernelPressure::isInExcess(int value) const {
  for (auto [set, units] : weights[value])
    for (int step = spans[value].first; step <= spans[value].last; ++step)
      if (room[set * period + floorMod(step, period)] < 0)
        return true;
  return false;
}

} // namespace deploy::aie2p
