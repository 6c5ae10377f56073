// How large a model is once its functions are inlined, found without inlining them.
#pragma once

#include "frontend/Tensor.h"

namespace deploy::frontend {

/// Throws InputError if the nodes, their bytes or their nesting would pass a limit. Thirty
/// functions that each call the next one twice are a billion nodes.
void checkInlinedSize(const onnx::ModelProto &model);

} // namespace deploy::frontend
