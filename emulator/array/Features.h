// A record of the features of DMA and of the processor bus that a run has exercised.
#pragma once

#include "xdna/array/Descriptor.h"

#include <array>
#include <bitset>
#include <set>
#include <string>

namespace deploy::emulator {

/// Each is recorded for a kind of tile.
enum class Feature : uint8_t {
  // Of a descriptor that has run to its end.
  Contiguous,
  InnerStep,
  TwoDimensions,
  ThreeDimensions,
  FourDimensions,
  Padding,
  Iteration,
  Chain,
  Empty,
  AcquireOne,
  AcquireSeveral,
  AcquireEqual,
  ReleaseOne,
  ReleaseOther,
  AcquireWithoutRelease,
  ReleaseWithoutAcquire,
  Neighbour,
  // Of a channel.
  Queued,
  Repeat,
  Token,
  Multicast,
  // Of a core.
  BusRead,
  BusWrite,
  Overlay,
  Count
};

class Features {
public:
  void add(xdna::TileKind kind, Feature feature) {
    used[static_cast<int>(kind)].set(static_cast<size_t>(feature));
  }
  void add(xdna::TileKind kind, const xdna::Descriptor &descriptor);

  std::set<std::string> names() const;

private:
  std::array<std::bitset<static_cast<size_t>(Feature::Count)>, 3> used;
};

} // namespace deploy::emulator
