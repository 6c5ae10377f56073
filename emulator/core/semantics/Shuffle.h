// The 56 permutations of vshuffle.
#pragma once

#include "emulator/core/Action.h"

namespace deploy::emulator {

/// Takes (result, low source, high source, mode).
Function shuffleFunction();

} // namespace deploy::emulator
