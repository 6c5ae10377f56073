// Lays constants out as the cores want them, and collects them in the constants buffer.
#pragma once

#include "midend/tiling/Tiling.h"

#include <unordered_map>

namespace deploy::array {

/// Appends the image in core memory of one tile of a constant. What lies outside it is zero.
void appendConstantTile(std::vector<uint8_t> &bytes, const Slot &slot, ArrayRef<int64_t> tile,
                        ArrayRef<int64_t> origin);

class ConstantPool {
public:
  /// The address of a copy of `bytes`. Equal contents are kept once, so that the variants of a
  /// model share their weights.
  int64_t add(ArrayRef<uint8_t> bytes);
  /// The address of room that is filled in later.
  int64_t reserve(int64_t bytes);

  std::vector<uint8_t> take() { return std::move(contents); }

private:
  std::vector<uint8_t> contents;
  std::unordered_multimap<uint64_t, int64_t> addressesByHash;
};

} // namespace deploy::array
