// What a map's kernel is likely to cost. The formulas are fitted to the maps of twelve real models.
#include "midend/kernel/MapCost.h"

#include "midend/kernel/Body.h"
#include "midend/kernel/Call.h"
#include "midend/kernel/Passes.h"
#include "support/Memo.h"

using namespace mlir;

namespace deploy::kernel {

/// About the instructions for one vector, without loads, stores and constants.
static int64_t lengthOf(MapOp map) {
  static auto *known = new Memo<int64_t>(1024);
  OwningOpRef<MapOp> copy(map.clone());
  copy->setSymName("map");
  std::string key;
  llvm::raw_string_ostream stream(key);
  (*copy)->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  if (std::shared_ptr<const int64_t> length = known->find(key))
    return *length;

  int64_t length = 0;
  if (!whyUnsupported(copy->getBody()) && succeeded(expandMath(*copy)))
    for (Operation &op : copy->getBody().without_terminator())
      if (!isa<arith::ConstantOp, arith::BitcastOp, arith::ExtFOp, arith::NegFOp>(op))
        length += op.getOperands().back().getType().isInteger(32) ? 2 : 1;
  return *known->add(std::move(key), length);
}

int64_t estimateMapCycles(MapOp map, std::array<int64_t, 3> sizes) {
  constexpr int64_t kCallCycles = 40, kLoopStartCycles = 30, kLaneFoldCycles = 50;
  // A long body keeps so many values that its vectors hardly overlap.
  constexpr double kCyclesPerInstruction = 0.65, kCrowdedLength = 190;

  const auto length = double(lengthOf(map));
  const auto arithmetic = std::lround(length * (kCyclesPerInstruction + length / kCrowdedLength));
  int64_t transfers = 1;
  for (MapInput input : map.getInputs())
    transfers += elementBytes(input.storage) == 4 ? 2 : 1;
  int64_t perVector =
      std::max(arithmetic, transfers) * (map->hasAttr(kCompactAttribute) ? kCompactSlowdown : 1);
  int64_t perLoop = kLoopStartCycles + std::lround(2 * length);

  auto [d0, d1, lanes] = sizes;
  int64_t vectors = llvm::divideCeilSigned(lanes, kMapLanes);
  int64_t loops = d0;
  if (map.getKind() == MapKind::ReduceLanes) {
    loops *= d1;
    perLoop += kLaneFoldCycles;
  } else if (map.getKind() == MapKind::ReduceD1) {
    loops *= vectors;
  }
  return kCallCycles + loops * perLoop + d0 * d1 * vectors * perVector;
}

int64_t likelyMapBytes(MapOp map) {
  constexpr int64_t kFrameBytes = 226, kInputBytes = 30, kLaneFoldBytes = 127;
  // A short body has more stages, and so a longer prologue.
  constexpr int64_t kInstructionBytes = 13, kShortLength = 20, kFurtherBytes = 7;
  const int64_t length = lengthOf(map);
  return kFrameBytes + kInputBytes * map.getBody().getNumArguments() +
         (map.getKind() == MapKind::ReduceLanes ? kLaneFoldBytes : 0) + kInstructionBytes * length +
         kFurtherBytes * std::min(length, kShortLength);
}

} // namespace deploy::kernel
