// Which of the host's nodes the provider takes.

#pragma once

#include "provider/Settings.h"

#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

namespace deploy::provider {

/// Each group becomes one node of the host's. What is left, and why, goes to the settings' log.
/// They also get the nodes that only the whole graph shows to need high precision.
/// The session `hasCompiled` if it has groups from another graph. Throws InputError, also if
/// `npuOnly` is set and something is left.
std::vector<std::vector<Ort::ConstNode>> chooseGroups(Ort::ConstGraph graph, Settings &settings,
                                                      bool hasCompiled);

} // namespace deploy::provider
