// The register writes that set the array up: routes, locks and the cores' program.
#pragma once

#include "backend/CoreProgram.h"
#include "xdna/formats/Cdo.h"

namespace deploy::backend {

/// Configures the fabric of midend/array/Fabric.h, and leaves each core waiting for a boot page.
xdna::Cdo configureArray(const CoreProgram &program);

/// Gives cores that have nothing left to do another program, and starts them afresh.
xdna::Cdo reloadCores(const CoreProgram &program);

} // namespace deploy::backend
