// Joins what the frontend and the backend made into a bundle.
#pragma once

#include "backend/Binaries.h"
#include "compiler/Draft.h"

namespace deploy {

/// The files that no run reads: the host code and the report.
enum class Extras : uint8_t { All, None };

/// Throws InputError if the two do not belong together, or if a CPU segment would not open.
bundle::Bundle assembleBundle(Draft draft, backend::Binaries binaries, Extras extras = Extras::All);

} // namespace deploy
