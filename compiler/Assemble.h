// Joins what the frontend and the backend made into a bundle.
#pragma once

#include "backend/Binaries.h"
#include "compiler/Draft.h"

namespace deploy {

/// Adds the host code and the report. Throws InputError if the two do not belong together.
bundle::Bundle assembleBundle(Draft draft, backend::Binaries binaries);

} // namespace deploy
