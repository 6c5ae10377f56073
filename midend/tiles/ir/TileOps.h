// The tile dialect and its ops, which the .td files here describe.
#pragma once

#include "midend/tiles/ir/Layout.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include "midend/tiles/ir/TileDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "midend/tiles/ir/TileTypes.h.inc"

#define GET_ATTRDEF_CLASSES
#include "midend/tiles/ir/TileAttrs.h.inc"

#define GET_OP_CLASSES
#include "midend/tiles/ir/TileOps.h.inc"

namespace deploy::tile {

/// A unit attribute for an scf.for; see tile.nest.
constexpr llvm::StringLiteral kReplayedAttribute = "tile.replayed";

/// Those of a function or a module, in order.
llvm::SmallVector<NestOp> nestsIn(mlir::Operation *root);

/// The tile.alloc of a buffer, or of the buffer that it is a part of.
AllocOp allocOf(mlir::Value buffer);

/// The dimension whose steps a loop counts, as the ops inside use it. Negative if none does.
int64_t dimOf(mlir::scf::ForOp loop);

/// The loop whose last step an scf.if picks out, or null if that is not what it does.
mlir::scf::ForOp loopEndedBy(mlir::scf::IfOp guard);

/// What a pass needs of each nest. Each implies nothing about the others.
struct Preconditions {
  bool tiling = false, loops = false, copies = false, waits = false, addresses = false;
  bool program = false, estimate = false, staging = false, packed = false;
};

/// Fails, with an error that names the pass to run first, unless all that lies in `root` has that.
mlir::LogicalResult require(mlir::Operation *root, const Preconditions &needs);

} // namespace deploy::tile
