// Finds constant factors after a convolution, as a batch normalisation leaves them.
#pragma once

#include "midend/nn/NnOps.h"

#include "mlir/IR/PatternMatch.h"

namespace deploy::nn {

/// Moves them into the weights, and makes one bias of the terms between them. The cores multiply
/// only bf16, so a factor of a sum takes them several times as long as a term does.
mlir::LogicalResult foldScales(ConvOp conv, mlir::PatternRewriter &rewriter);

} // namespace deploy::nn
