// The register writes that set the array up: routes, locks and the cores' program.
#pragma once

#include "backend/CoreProgram.h"
#include "xdna/formats/Cdo.h"

namespace deploy::backend {

/// Configures the fabric of midend/array/Fabric.h, and loads the cores.
xdna::Cdo configureArray(const CoreProgram &program);

/// Resets cores that have nothing left to do, and gives them a program.
xdna::Cdo loadCores(const CoreProgram &program);

/// Leaves each core waiting for a boot page. It changes nothing in a core that runs already.
xdna::Cdo startCores();

/// Writes code into some running cores, which array.load_overlay names.
xdna::Cdo loadOverlay(const std::vector<uint8_t> &code, uint32_t address, uint64_t cores);

} // namespace deploy::backend
