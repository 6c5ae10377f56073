// Turns attention into the buffers, copies and kernel calls that one of its tiles takes.
#pragma once

#include "midend/layers/Attention.h"
#include "midend/tiles/Selection.h"

namespace deploy::tile {

/// As selectKernels does for any other layer.
NestOp selectAttention(mlir::OpBuilder &builder, const Attention &attention,
                       const mlir::IRMapping &tensors, KernelTable &kernels);
NestOp selectAttention(mlir::OpBuilder &builder, AttendOp op, const mlir::IRMapping &tensors,
                       KernelTable &kernels);

} // namespace deploy::tile
