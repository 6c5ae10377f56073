// Finds out whether a model's inputs can be padded or split along a symbolic size.
//
// ONNX Runtime runs the model both ways, at several sizes and on several inputs, and every output
// must agree. That is evidence, not proof: a model that counts the padding only for rare inputs
// would pass.
#pragma once

#include "compiler/KnownInputs.h"

namespace deploy {

/// `range` has its name and its ends. Fills in the rest, or returns why neither way works. In
/// `options` every other size has one value. Throws InputError.
std::optional<std::string> tryPadding(bundle::SizeRange &range, bool maySplit,
                                      const frontend::Model &model,
                                      const frontend::ImportOptions &options,
                                      const runtime::TensorMap &constants);

} // namespace deploy
