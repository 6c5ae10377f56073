// From instructions in SSA form to bundles on physical registers.
#pragma once

#include "backend/aie2p/Dialect.h"

namespace deploy::aie2p {

/// The room for spills below sp that handlers can count on.
constexpr int kStackBytes = 960;

/// Replaces each aie2p.func with an aie2p.code. The same input always gives the same output.
mlir::LogicalResult schedule(mlir::ModuleOp module, int stackBytes = kStackBytes);

} // namespace deploy::aie2p
