// How far a quantised model's outputs move when some of its roundings tip the other way.
#pragma once

#include "compiler/Compile.h"
#include "runtime/check/Check.h"

namespace deploy {

/// The largest relative L2 error of an output of the reference, once the first tensor that the
/// model quantises has been rounded to bf16, or the second if that changes nothing. Nothing if it
/// quantises none.
std::optional<double> measureTipping(const ModelSource &source, const CompileOptions &compiledWith,
                                     const bundle::Manifest &manifest,
                                     const runtime::SampleSet &set);

} // namespace deploy
