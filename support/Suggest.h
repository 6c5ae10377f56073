// The name that a user may have meant by a mistyped one.
#pragma once

#include "support/Text.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

namespace deploy {

/// Levenshtein's distance, ignoring case.
inline size_t editDistance(std::string_view left, std::string_view right) {
  auto fold = [](unsigned char letter) { return std::tolower(letter); };
  std::vector<size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : left) {
    size_t diagonal = row[0]++;
    for (size_t index = 0; index < right.size(); ++index) {
      size_t replaced = diagonal + (fold(letter) != fold(right[index]));
      diagonal = row[index + 1];
      row[index + 1] = std::min({replaced, row[index] + 1, diagonal + 1});
    }
  }
  return row.back();
}

/// The name of an item that is a slip or two away from `typed`, or else one that begins with it.
template <typename Range, typename NameOf = std::identity>
std::optional<std::string> nearestName(std::string_view typed, const Range &items,
                                       NameOf nameOf = {}) {
  // Comparing costs the product of the lengths, and nobody types more than this.
  constexpr size_t kMaxTyped = 256, kMinPrefix = 3;
  if (typed.size() > kMaxTyped)
    return std::nullopt;
  size_t slips = std::min<size_t>(2, typed.size() / 2), best = slips + 2;
  std::optional<std::string> nearest;
  for (const auto &item : items) {
    const std::string &name = std::invoke(nameOf, item);
    size_t distance = name.size() <= typed.size() + slips ? editDistance(typed, name) : SIZE_MAX;
    if (distance > slips)
      distance = typed.size() >= kMinPrefix && name.starts_with(typed) ? slips + 1 : SIZE_MAX;
    if (distance < best)
      std::tie(best, nearest) = std::pair(distance, name);
  }
  return nearest;
}

/// `; did you mean "name"?` for the end of a message, or nothing.
template <typename Range, typename NameOf = std::identity>
std::string didYouMean(std::string_view typed, const Range &items, NameOf nameOf = {}) {
  std::optional<std::string> nearest = nearestName(typed, items, nameOf);
  return nearest ? "; did you mean " + quote(*nearest) + "?" : "";
}

} // namespace deploy
