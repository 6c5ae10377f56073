// Cuts the scripts into the pages in which the cores receive them.

#include "midend/Passes.h"
#include "midend/phases/Commands.h"
#include "midend/phases/Scripts.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_PAGINATE
#include "midend/TilePasses.h.inc"

namespace {

int64_t longestScriptOf(PhaseOp phase) {
  int64_t bytes = 0;
  for (ScriptOp script : phase.getOps<ScriptOp>())
    bytes = std::max(bytes, encodedBytes(script));
  return bytes;
}

/// The cores must not run ahead into such a phase.
bool changesCode(PhaseOp phase) {
  return phase.getBoots() || !phase.getOps<LoadOverlayOp>().empty();
}

/// A page takes the scripts of as many phases as all of them have room for.
LogicalResult paginate(func::FuncOp function, BuffersOp buffers) {
  SmallVector<PhaseOp> phases = to_vector(function.getOps<PhaseOp>());
  for (auto *first = phases.begin(), *end = first; first != phases.end(); first = end) {
    auto room = int64_t(first->getRoom());
    int64_t bytes = kPageTrailerBytes + longestScriptOf(*first);
    if (alignUp(bytes, kPageGranuleBytes) > room)
      return first->emitOpError() << "has a script of " << bytes << " bytes, and room for " << room;
    for (end = first + 1; end != phases.end() && !changesCode(*end); ++end) {
      room = std::min<int64_t>(room, end->getRoom());
      int64_t more = longestScriptOf(*end);
      if (alignUp(bytes + more, kPageGranuleBytes) > room)
        break;
      bytes += more;
    }
    bytes = alignUp(bytes, kPageGranuleBytes);
    int64_t boot = first->getBoots() ? kernel::kBootPageBytes : 0;
    first->setPageBytes(bytes);
    first->setPage(map_to_vector(seq(xdna::kCoreRows), [&](int) {
      int64_t address =
          alignUp(buffers.getBytes()[static_cast<int>(Buffer::Constants)], kConstantAlignmentBytes);
      buffers.include(Buffer::Constants, address + boot + bytes);
      return address + boot;
    }));
  }
  return success();
}

struct PaginatePass : impl::PaginateBase<PaginatePass> {
  void runOnOperation() override {
    FailureOr<BuffersOp> buffers = BuffersOp::of(getOperation());
    if (failed(buffers))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(paginate(function, *buffers)))
        return signalPassFailure();
  }
};

} // namespace

} // namespace deploy::tile
