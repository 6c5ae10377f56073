// Seeded random delays, which show whether a design's result rests on the timing model.
#pragma once

#include "emulator/core/DataMemory.h"

#include <optional>
#include <random>

namespace deploy::emulator {

/// The delays of one part of the array. Each part draws its own scale, so that some are slow
/// throughout a run and others fast: short independent delays would average out and hide races.
class Jitter {
public:
  /// With no seed, there are never delays.
  explicit Jitter(std::optional<uint64_t> seed) {
    if (!seed)
      return;
    random.emplace(static_cast<uint32_t>(std::mt19937_64(*seed)()));
    scale = Cycle{1} << below(kMaxScaleLog2 + 1);
  }

  /// The jitter for another part.
  Jitter fork() { return Jitter(random ? std::optional<uint64_t>((*random)()) : std::nullopt); }

  bool enabled() const { return random.has_value(); }
  Cycle delay() { return random && below(4) == 0 ? below(scale) : 0; }
  /// `amount` itself, or under jitter a number from 1 to `amount`.
  uint64_t upTo(uint64_t amount) { return random ? 1 + below(amount) : amount; }

private:
  /// The slowest parts pause for up to 9 microseconds, longer than most steps of a layer.
  static constexpr int kMaxScaleLog2 = 14;

  // The standard's distributions differ between libraries; its engines do not.
  uint64_t below(uint64_t bound) { return random ? (*random)() % bound : 0; }

  std::optional<std::minstd_rand> random;
  Cycle scale = 0;
};

} // namespace deploy::emulator
