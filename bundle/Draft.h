// A manifest that the compiler has not finished. This is not public API.
#pragma once

#include "bundle/Manifest.h"

namespace deploy::bundle {

/// As parseManifest, but it does not validate.
Manifest parseDraft(std::string_view json);

} // namespace deploy::bundle
