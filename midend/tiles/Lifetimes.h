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

/// The moments at which a tensor holds room in the memory tiles. Nest n is set up at moment n, and
/// runs at the next. Its results may come early, unless it waits for those of the nest before.
/// A fetch may in any case.
inline Lifetime momentsOf(Lifetime lifetime, ArrayRef<NestOp> nests, bool isFetched) {
  auto isStoredBefore = [&](mlir::Operation *user) {
    return mlir::isa<StoreOp>(user) && nests[lifetime.first - 1]->isAncestor(user);
  };
  bool waits = false;
  if (lifetime.first > 0 && !isFetched)
    nests[lifetime.first]->walk([&](mlir::Operation *op) {
      auto load = mlir::dyn_cast<LoadOp>(op);
      waits |= load ? any_of(load.getTensor().getUsers(), isStoredBefore) : mlir::isa<FetchOp>(op);
    });
  return {lifetime.first + int64_t(waits), std::min(lifetime.last, INT64_MAX - 1) + 1};
}

} // namespace deploy::tile
