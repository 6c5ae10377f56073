// Walks over a 2-D grid in a single loop, for the kernels that treat each of its cells alike.
#pragma once

#include "backend/aie2p/Builder.h"
#include "backend/kernels/Generator.h"

namespace deploy::backend {

/// The registers of a loop that reads one grid and writes another, or the same one.
///
/// A pipelined loop loads a few cells beyond the last. So the source has a 3-D walk, whose
/// outermost step leads back to the first cell.
struct GridWalks {
  /// Reads the command's next arguments, as encodeGrids wrote them.
  explicit GridWalks(aie2p::Builder &b);

  /// Emits the loop. `body` steps each pointer once, with "[p], ds" and with "[p], d".
  void forEachCell(aie2p::Builder &b, int maxStages, llvm::function_ref<void()> body);

  mlir::Value cells, source, result;
  aie2p::Walk sourceWalk, resultWalk;
};

/// The grid has the call's first two sizes.
void encodeGrids(const kernel::Call &call, const kernel::CallOperand &source,
                 const kernel::CallOperand &result, std::vector<uint32_t> &words);

} // namespace deploy::backend
