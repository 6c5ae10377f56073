// Ways in which the stand-in can differ from the emulator, each as silicon might. They show that
// the self-test finds such a difference, and where.
#pragma once

#include "xdna/array/Costs.h"

#include <span>
#include <string_view>
#include <vector>

namespace deploy::standin {

/// The emulator stays as it is. A deviation changes the bytes that it is given.
class Deviation {
public:
  /// `name` is one of those in Deviations.cpp. Any other changes nothing.
  explicit Deviation(std::string_view name) : name(name) {}

  xdna::Costs costs() const;
  /// These throw InputError.
  std::vector<uint8_t> configuration(std::span<const uint8_t> pdi) const;
  std::vector<uint8_t> stream(std::span<const uint8_t> stream) const;

private:
  std::string_view name;
};

} // namespace deploy::standin
