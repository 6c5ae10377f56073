// Turns a layer into the buffers, copies and kernel calls that one of its tiles takes.
#pragma once

#include "midend/tiles/ir/TileOps.h"

#include "llvm/ADT/StringMap.h"

namespace deploy::tile {

/// Declares kernels at the start of a module, each distinct one once.
class KernelTable {
public:
  explicit KernelTable(mlir::ModuleOp module) : module(module) {}

  /// Takes over `kernel`, which is in no module.
  mlir::FlatSymbolRefAttr declare(mlir::Operation *kernel);

private:
  mlir::ModuleOp module;
  mlir::Operation *last = nullptr;
  /// By the kernel's text.
  llvm::StringMap<mlir::FlatSymbolRefAttr> symbols;
};

TensorOp convertTensor(mlir::OpBuilder &builder, array::TensorOp tensor);

/// Builds a nest without a tiling. The layer's tensors must have their storage, and `tensors` must
/// map each to its tile.tensor.
NestOp selectKernels(mlir::OpBuilder &builder, LayerOp layer, const mlir::IRMapping &tensors,
                     KernelTable &kernels);

} // namespace deploy::tile
