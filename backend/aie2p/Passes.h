// The passes on the aie2p dialect. Passes.td describes them.
#pragma once

#include "backend/aie2p/Schedule.h"

#include "mlir/Pass/Pass.h"

namespace deploy::aie2p {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "backend/aie2p/Passes.h.inc"

} // namespace deploy::aie2p
