// Finds what a compiled model asks of the hardware.
#pragma once

#include "bundle/Bundle.h"
#include "emulator/evidence/Uses.h"

namespace deploy {

/// Reads the bundle's xclbin and streams, and runs each stream once on the emulator, because only
/// a run shows the descriptors that the cores write. Throws InputError or emulator::Fault.
emulator::Uses audit(const bundle::Bundle &bundle);

} // namespace deploy
