// Writes a plan of shards as IR, beside the nests and tensors that it would replace.
#pragma once

#include "midend/tiles/ShardPlan.h"

namespace deploy::tile {

/// Each op is erased with this, unless it has been released.
struct StripedNests {
  StripedNests(ArrayRef<Dataflow> flows, const ShardPlan &plan);

  /// In the order of the plan's.
  llvm::SmallVector<mlir::OwningOpRef<ShardsOp>> shards;
  /// For each nest that has stripes, a copy in which a new last dimension counts them.
  llvm::SmallVector<mlir::OwningOpRef<NestOp>> nests;
};

} // namespace deploy::tile
