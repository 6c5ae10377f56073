// Collects the work of phases, and the bytes that their shim tasks move.

#include "backend/Usage.h"

#include "midend/array/Fabric.h"
#include "midend/tiles/ir/TileOps.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using namespace deploy::backend;

namespace {

LayerUsage describe(PhaseOp phase) {
  SpreadAttr spread = phase.getSpreadAttr();
  // Only a roll call is estimated to take no time.
  if (phase.getCycles() == 0 || !spread)
    return {};
  LayerUsage usage{.sizes = spread.getSizes().asArrayRef().vec(),
                   .tile = spread.getTile().asArrayRef().vec(),
                   .rows = spread.getRows(),
                   .columns = spread.getColumns()};
  if (WorkAttr work = phase.getWorkAttr())
    std::tie(usage.isPrecise, usage.macs, usage.scalarOperations) =
        std::tuple(work.getPrecise(), work.getMacs(), work.getOperations());
  using enum LayerUsage::Kind;
  usage.kind = usage.macs > 0           ? Product
               : spread.getReduces()    ? Reduction
               : usage.scalarOperations ? Map
                                        : Copy;
  return usage;
}

xdna::Channel shimChannelOf(const Route &route) {
  if (route.kind == Route::Kind::Output)
    return fabric::kShimOutputChannel;
  return fabric::inputPath(route.kind == Route::Kind::Row ? Port::Row : Port::Column).shim;
}

/// Follows what the shims' descriptors hold, since a phase writes only those that change.
class DramMeter {
public:
  std::vector<int64_t> bytesOf(PhaseOp phase) {
    std::vector<int64_t> bytes(routes.size());
    for (Operation &op : *phase.getBody()) {
      if (auto set = dyn_cast<SetDescriptorOp>(op))
        descriptors[{set.getChannel(), set.getId()}] = set;
      auto push = dyn_cast<PushOp>(op);
      auto route = !push ? routes.end() : llvm::find_if(routes, [&](const Route &candidate) {
        return push.getChannel().tile() == xdna::shimTile(candidate.column) &&
               push.getChannel().channel() == shimChannelOf(candidate);
      });
      if (route != routes.end())
        bytes[route - routes.begin()] += int64_t(push.getRuns()) * wordsOf(push) * xdna::kWordBytes;
    }
    return bytes;
  }

private:
  int64_t wordsOf(PushOp push) const {
    int64_t words = 0;
    std::optional<uint64_t> id = push.getId();
    for (int links = 0; id && links < fabric::kMaxChain; ++links) {
      SetDescriptorOp set = descriptors.lookup({push.getChannel(), *id});
      words += set ? set.getDescriptor().getWords() : 0;
      id = set ? set.getNext() : std::nullopt;
    }
    return words;
  }

  std::vector<Route> routes = fabricRoutes();
  DenseMap<std::pair<Attribute, uint64_t>, SetDescriptorOp> descriptors;
};

} // namespace

std::vector<Route> backend::fabricRoutes() {
  std::vector<Route> routes;
  for (int row : llvm::seq(xdna::kCoreRows))
    routes.push_back({Route::Kind::Row, fabric::feederOfRow(row), row});
  for (Route::Kind kind : {Route::Kind::Column, Route::Kind::Output})
    for (int column : llvm::seq(xdna::kColumns))
      routes.push_back({kind, column});
  return routes;
}

StepUsage backend::readUsage(func::FuncOp function) {
  StepUsage usage;
  DramMeter meter;
  // A change of program is a layer too.
  SmallVector<size_t> layerOfPhase;
  for (PhaseOp phase : function.getOps<PhaseOp>()) {
    if (llvm::any_of(*phase.getBody(), llvm::IsaPred<LoadProgramOp, LoadOverlayOp>))
      usage.layers.emplace_back().dramBytes.resize(fabricRoutes().size());
    layerOfPhase.push_back(usage.layers.size());
    usage.layers.emplace_back(describe(phase)).dramBytes = meter.bytesOf(phase);
  }
  auto layerOf = [&](size_t phase) {
    return phase < layerOfPhase.size() ? layerOfPhase[phase] : 0;
  };
  for (auto tensor : function.getOps<tile::TensorOp>())
    if (std::optional<ArrayRef<int64_t>> live = tensor.getLive())
      usage.tensors.push_back({static_cast<bundle::BufferId>(tensor.getBuffer()),
                               int64_t(*tensor.getAddress()), tensor.getType().getBytes(),
                               layerOf(live->front()), layerOf(live->back())});
  std::ranges::stable_sort(usage.tensors, {}, &TensorUsage::first);
  return usage;
}
