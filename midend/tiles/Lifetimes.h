// For how many nests a tensor must keep its memory.
#pragma once

#include "midend/tiles/ir/TileOps.h"
#include "midend/tiles/model/Arena.h"

namespace deploy::tile {

/// The first and the last of a function's nests that touch each tensor, by their indices.
inline llvm::MapVector<mlir::Value, Lifetime> lifetimesIn(mlir::func::FuncOp function) {
  llvm::MapVector<mlir::Value, Lifetime> lifetimes;
  for (auto [index, nest] : enumerate(function.getOps<NestOp>())) {
    auto now = int64_t(index);
    nest.walk([&](mlir::Operation *op) {
      for (mlir::Value operand : op->getOperands())
        if (mlir::isa<DramType, ShardsType>(operand.getType()))
          lifetimes.try_emplace(operand, Lifetime{now}).first->second.last = now;
    });
  }
  return lifetimes;
}

} // namespace deploy::tile
