// Decides whether a dynamically quantised model's activations need to be rounded to bytes.
//
// That takes three layers for each scale, so the model would be slower than its float original. And
// in a deep model it buys nothing: the least error tips some roundings, those tip more, and the
// outputs end as far from ONNX Runtime's as with no rounding at all.
#pragma once

#include "compiler/Compile.h"
#include "compiler/Samples.h"

namespace deploy {

/// Names the choice to do without, in a manifest's options and in a lineage.
constexpr const char *kUnrounded = "unrounded";

/// The model without its roundings, if it has some and the options allow that.
std::optional<frontend::Model> offerWithoutRounding(const frontend::Model &model,
                                                    const CompileOptions &options);

/// Whether `unrounded` stays as near to the sources' model as the NPU would if it rounded, or
/// within the default precision. ONNX Runtime runs all three on a sample.
bool canDoWithoutRounding(const SampleSources &sources, const frontend::Model &unrounded);

} // namespace deploy
