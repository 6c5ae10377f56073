// A tile's descriptor registers. Each is decoded when it is first used after a write.
#pragma once

#include "xdna/array/Descriptor.h"

#include <array>
#include <vector>

namespace deploy::emulator {

/// One bit for each descriptor of a tile.
using DescriptorSet = uint64_t;

class DescriptorTable {
public:
  explicit DescriptorTable(xdna::TileKind kind)
      : kind(kind), entries(xdna::limits(kind).descriptors) {}

  uint32_t word(int index, uint32_t word) const { return entries[index].words[word]; }
  void setWord(int index, uint32_t word, uint32_t value) {
    entries[index].words[word] = value;
    entries[index].decoded.reset();
  }

  uint64_t address(int index) { return decoded(index).address; }

  /// A copy for a channel to run. The register moves on to its next iteration.
  xdna::Descriptor load(int index) {
    xdna::Descriptor &stored = decoded(index);
    const xdna::Descriptor copy = stored;
    xdna::Iteration &iteration = stored.iteration;
    iteration.current = iteration.current + 1 < iteration.size ? iteration.current + 1 : 0;
    setCurrentIteration(kind, entries[index].words, iteration.current);
    return copy;
  }

  /// The descriptors of the chain that starts at `first`, as far as they exist.
  DescriptorSet chain(std::optional<int> first) {
    DescriptorSet set = 0;
    for (auto at = first; at && *at < std::ssize(entries) && !(set >> *at & 1);
         at = decoded(*at).next)
      set |= DescriptorSet{1} << *at;
    return set;
  }

private:
  struct Entry {
    std::array<uint32_t, 8> words = {};
    std::optional<xdna::Descriptor> decoded;
  };

  xdna::Descriptor &decoded(int index) {
    Entry &entry = entries[index];
    if (!entry.decoded)
      entry.decoded = decodeDescriptor(kind, entry.words);
    return *entry.decoded;
  }

  xdna::TileKind kind;
  std::vector<Entry> entries;
};

} // namespace deploy::emulator
