// Finds the nodes whose errors a later node would turn into whole steps.
#pragma once

#include "frontend/Model.h"

namespace deploy::frontend {

/// The names of the nodes that the operands of Ceil, Floor and Round come from, by their values
/// and not merely by their shapes. Such a result may be a count, as of a voice's frames.
std::vector<std::string> nodesBeforeRounding(const Model &model);

} // namespace deploy::frontend
