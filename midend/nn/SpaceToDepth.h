// Finds a convolution of an image whose neighbouring pixels were moved into its channels.
#pragma once

#include "midend/nn/NnOps.h"

#include "mlir/IR/PatternMatch.h"

namespace deploy::nn {

/// Replaces it by one of the image itself, with a wider window and a longer stride. Moving a few
/// channels of each pixel would take DRAM longer than the convolution does.
mlir::LogicalResult foldSpaceToDepth(ConvOp conv, mlir::PatternRewriter &rewriter);

} // namespace deploy::nn
