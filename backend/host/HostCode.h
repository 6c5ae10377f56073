// Writes a bundle's host/: C++ that runs the model from a program of the user's own.
#pragma once

#include "bundle/Bundle.h"

namespace deploy::backend {

/// Adds the files under "host/". For a model that is wholly on the NPU they need only XRT and
/// C++17; otherwise they use this project's runtime.
void addHostCode(const bundle::Manifest &manifest, bundle::Files &files);

} // namespace deploy::backend
