// Flags of deploy-opt that release 0.1.0 had, as lists of the passes that now do their work.
#pragma once

namespace deploy {

void registerFormerPasses();

} // namespace deploy
