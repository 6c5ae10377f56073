// Sets of costs by name, and as JSON.
#pragma once

#include "xdna/array/Costs.h"

#include <span>
#include <string>
#include <string_view>

namespace deploy::xdna {

/// A figure that may differ from one set of costs to another.
struct CostField {
  /// Its key in a file.
  std::string_view name;
  double Costs::*member;
  /// A file's figure must lie within these. They only keep the clock finite and moving.
  double least, most;
};

std::span<const CostField> costFields();

/// `choice` is "typical", "slow", or the path of a JSON file whose object "costs" has figures that
/// replace the typical ones. Throws InputError.
Costs loadCosts(const std::string &choice);

} // namespace deploy::xdna
