// Tells a model's random numbers from a loss of accuracy.
#pragma once

#include "compiler/Compile.h"
#include "runtime/check/Check.h"

namespace deploy {

/// Throws InputError if outputs fail in `errors`, and two runs of the reference on `set` differ as
/// much in each of them. No precision would mend that.
void refuseNoise(const ModelSource &source, const CompileOptions &compiledWith,
                 const bundle::Manifest &manifest, const runtime::SampleSet &set,
                 const runtime::OutputErrors &errors, const runtime::Tolerance &tolerance);

} // namespace deploy
