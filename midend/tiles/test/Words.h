// For tests: the words that a sweep visits.
#pragma once

#include "midend/tiles/model/TileWalk.h"

namespace deploy::tile {

inline std::vector<int64_t> wordsOf(const Sweep &sweep) {
  std::vector<int64_t> words = {sweep.offset};
  for (Sweep::Walk walk : sweep.walks) {
    size_t inner = words.size();
    for (size_t index = inner; index < inner * size_t(walk.count); ++index)
      words.push_back(words[index - inner] + walk.step);
  }
  return words;
}

} // namespace deploy::tile
