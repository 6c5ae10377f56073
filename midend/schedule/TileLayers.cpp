// Gives each layer the tiling that the search finds for it.

#include "midend/Passes.h"
#include "midend/schedule/Scripts.h"
#include "midend/tiling/Search.h"

namespace deploy::array {
#define GEN_PASS_DEF_TILELAYERS
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Room for the script of a typical layer, and for those of several small ones.
constexpr int64_t kUsualScriptBytes = 3 * 1024, kRoomyScriptBytes = 11 * 1024;

/// Equal for layers that differ only in where their tensors lie and in what their constants hold.
Shape signatureOf(LayerOp layer) {
  Shape signature(layer.getSizes());
  signature.push_back(layer.getPrecise());
  DenseMap<Value, int64_t> numbers;
  for (Operation &op : *layer.getBody()) {
    signature.append({int64_t(hash_value(op.getName())), int64_t(reducedDims(&op))});
    for (Value operand : op.getOperands())
      signature.push_back(numbers.lookup(operand));
    if (isa<LoadOp, StoreOp>(op)) {
      TensorOp tensor = tensorOf(&op);
      signature.append(viewOf(&op).strides);
      signature.push_back(tensor ? int64_t(tensor.getStorage()) : -1);
      signature.push_back(int64_t(hash_value(getElementTypeOrSelf(viewOf(&op).source))));
    }
    for (Value result : op.getResults())
      numbers[result] = numbers.size() + 1;
  }
  return signature;
}

/// The first row's script is the longest: it drops the most slices.
int64_t measureScript(LayerOp op, const TiledLayer &layer) {
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  SmallVector<StringAttr> kernels(layer.plan.stages.size() + 1, builder.getStringAttr("kernel"));
  OwningOpRef<ScriptOp> script = buildScript(builder, layer, CoreSchedule(layer), kernels, 0);
  return alignUp(encodedBytes(*script) + kPageTrailerBytes, kPageGranuleBytes);
}

std::optional<Tiling> tile(LayerOp op) {
  Plan plan(op);
  auto fitsWith = [&](Tiling tiling, int64_t scriptBytes) {
    tiling.scriptBytes = scriptBytes;
    return planCoreMemory(TiledLayer(plan, tiling), /*avoidStalls=*/false).has_value();
  };
  for (int64_t room = kUsualScriptBytes;;) {
    std::optional<Tiling> tiling = findTiling(plan, room);
    if (!tiling)
      return std::nullopt;
    int64_t needed = measureScript(op, TiledLayer(plan, *tiling));
    if (needed <= room || fitsWith(*tiling, needed)) {
      // A layer with memory to spare lets the next layers' scripts share its page.
      bool isRoomy = fitsWith(*tiling, kRoomyScriptBytes + xdna::kCoreBankBytes / 2);
      tiling->scriptBytes = std::max({needed, room, isRoomy ? kRoomyScriptBytes : 0});
      return tiling;
    }
    room = std::min(needed, 2 * room);
  }
}

struct TileLayersPass : array::impl::TileLayersBase<TileLayersPass> {
  void runOnOperation() override {
    std::map<Shape, std::optional<Tiling>> known;
    WalkResult walk = getOperation().walk([&](LayerOp layer) {
      auto [entry, isNew] = known.try_emplace(signatureOf(layer));
      if (isNew)
        entry->second = tile(layer);
      if (!entry->second)
        return WalkResult(layer.emitOpError("has no tiling that fits a core"));
      layer.setTilingAttr(entry->second->toAttribute(&getContext()));
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
