// What the kernels that write bfp16 panels share.
#pragma once

#include "backend/aie2p/Builder.h"

namespace deploy::backend {

/// The configuration word of a product of bfp16 blocks (Xilinx/llvm-aie, aie2p_vmult.h).
constexpr int kBfp16Product = 780;

/// The block of bfp16 with a power of two on its diagonal. Only a product widens bfp16 again.
mlir::Value diagonalBlock(aie2p::Builder &b, float power);

/// Pushes blocks through the converting store. After eight the store FIFO is a whole line behind,
/// and a flush brings it back into step with memory.
struct PanelWriter {
  /// Takes the panel's address from the command.
  explicit PanelWriter(aie2p::Builder &b)
      : b(b), pointer(b.argument("p")), fifo(b.undefined("sf")), level(b.constant(0)) {}

  llvm::SmallVector<mlir::Value *> carried() { return {&pointer, &fifo, &level}; }
  void push(mlir::Value accumulator);
  void flush();
  /// Pushes eight blocks that are bfp16 already, and flushes.
  void copyGroup(llvm::ArrayRef<mlir::Value> blocks);
  /// Begins anew after a flush, as many bytes further on as the m register says.
  void skip(mlir::Value bytes);

private:
  aie2p::Builder &b;
  mlir::Value pointer, fifo, level;
};

} // namespace deploy::backend
