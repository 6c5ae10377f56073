// Follows what each core's program memory holds, and loads the overlays that a phase lacks.

#include "midend/Passes.h"
#include "midend/array/Fabric.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_LOADOVERLAYS
#include "midend/TilePasses.h.inc"

namespace {

bool overlap(OverlayAttr lhs, OverlayAttr rhs) {
  return lhs.getAddress() < rhs.getAddress() + rhs.getBytes() &&
         rhs.getAddress() < lhs.getAddress() + lhs.getBytes();
}

struct LoadOverlaysPass : impl::LoadOverlaysBase<LoadOverlaysPass> {
  void runOnOperation() override {
    DenseMap<OverlayAttr, uint64_t> holders;
    for (PhaseOp phase : getOperation().getOps<PhaseOp>()) {
      // A dispatch may find anything in the cores.
      if (phase.getBoots())
        holders.clear();
      if (!phase.getOverlays() || !phase.getOps<LoadOverlayOp>().empty())
        continue;
      SpreadAttr spread = phase.getSpreadAttr();
      uint64_t working = spread ? fabric::coreSet(spread.getRows(), spread.getColumns())
                                : fabric::coreSet(xdna::kCoreRows, xdna::kColumns);
      auto builder = ImplicitLocOpBuilder::atBlockEnd(phase.getLoc(), phase.getBody());
      for (auto overlay : phase.getOverlaysAttr().getAsRange<OverlayAttr>()) {
        uint64_t lacking = working & ~holders.lookup(overlay);
        if (lacking == 0)
          continue;
        LoadOverlayOp::create(builder, overlay, lacking);
        for (auto &[other, cores] : holders)
          cores &= overlap(overlay, other) ? ~lacking : cores;
        holders[overlay] |= lacking;
      }
    }
  }
};

} // namespace

} // namespace deploy::tile
