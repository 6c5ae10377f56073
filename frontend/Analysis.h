// One pass over a model that types every value, folds constants and asks the op rules of each node.
#pragma once

#include "frontend/Graph.h"
#include "frontend/Inputs.h"

#include "mlir/IR/MLIRContext.h"

namespace deploy::frontend {

/// `frozen` inputs become constants. Throws InputError.
Graph analyse(const Model &model, const InputShapes &shapes,
              const std::map<std::string, Tensor> &frozen, mlir::MLIRContext &context);

} // namespace deploy::frontend
