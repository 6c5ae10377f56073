// Walks over a 2-D grid in a single loop.
#include "backend/kernels/Grid.h"

namespace deploy::backend {

GridWalks::GridWalks(aie2p::Builder &b) {
  cells = b.argument();
  source = b.argument("p");
  sourceWalk.dn = b.argument("dn");
  sourceWalk.dj = b.argument("dj");
  sourceWalk.outerDn = b.argument("dn");
  sourceWalk.outerDj = b.argument("dj");
  sourceWalk.m = b.argument("m");
  result = b.argument("p");
  resultWalk.dn = b.argument("dn");
  resultWalk.dj = b.argument("dj");
  resultWalk.m = b.argument("m");
  for (mlir::Value *counter : {&sourceWalk.dc, &sourceWalk.outerDc, &resultWalk.dc})
    *counter = b.constant(0, "dc");
}

void GridWalks::forEachCell(aie2p::Builder &b, int maxStages, llvm::function_ref<void()> body) {
  b.setAccess({.unordered = true});
  b.loop(cells, {&source, &sourceWalk.dc, &sourceWalk.outerDc, &result, &resultWalk.dc}, body,
         {.maxStages = maxStages});
}

void encodeGrids(const kernel::Call &call, const kernel::CallOperand &source,
                 const kernel::CallOperand &result, std::vector<uint32_t> &words) {
  int64_t lastRow = call.sizes[0] - 1;
  int64_t lastColumn = call.sizes[1] - 1;
  auto toNextRow = [&](const kernel::CallOperand &grid) {
    return grid.strides[0] - lastColumn * grid.strides[1];
  };
  int64_t toFirstCell = -lastRow * source.strides[0] - lastColumn * source.strides[1];
  auto append = [&](std::initializer_list<int64_t> values) { llvm::append_range(words, values); };

  append({call.sizes[0] * call.sizes[1]});
  append({corePointer(source.address), lastColumn, source.strides[1], lastRow, toNextRow(source),
          toFirstCell});
  append({corePointer(result.address), lastColumn, result.strides[1], toNextRow(result)});
}

} // namespace deploy::backend
