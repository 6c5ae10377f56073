// Counts the work of layers, and the bytes that their phases' shim tasks move.

#include "backend/Usage.h"

#include "midend/array/Fabric.h"
#include "midend/layers/Nest.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using namespace deploy::backend;

namespace {

LayerUsage describe(LayerOp layer) {
  TilingAttr tiling = layer.getTilingAttr();
  LayerUsage usage{.isPrecise = layer.getPrecise(),
                   .sizes = layer.getSizes().vec(),
                   .tile = tiling.getTile().asArrayRef().vec(),
                   .rows = tiling.getRows(),
                   .columns = tiling.getColumns()};
  DenseMap<Value, DimSet> dims = analyseDims(layer);
  for (Operation &op : *layer.getBody()) {
    if (isa<LoadOp, StoreOp, arith::ConstantOp>(op))
      continue;
    DimSet varying = reducedDims(&op);
    for (Value operand : op.getOperands())
      varying |= dims.lookup(operand);
    int64_t points = 1;
    for (int64_t dim : toDims(varying))
      points *= usage.sizes[dim];
    (isa<ContractOp>(op) ? usage.macs : usage.scalarOperations) += points;
  }
  using enum LayerUsage::Kind;
  bool reduces = !layer.getOps<ReduceOp>().empty();
  usage.kind = usage.macs > 0 ? Product : reduces ? Reduction : usage.scalarOperations ? Map : Copy;
  return usage;
}

xdna::Channel shimChannelOf(const Route &route) {
  if (route.kind == Route::Kind::Output)
    return fabric::kShimOutputChannel;
  return fabric::inputPath(route.kind == Route::Kind::Row ? Port::Row : Port::Column).shim;
}

std::vector<int64_t> dramBytesOf(PhaseOp phase, ArrayRef<Route> routes) {
  std::vector<int64_t> bytes(routes.size());
  for (TaskOp task : phase.getOps<TaskOp>()) {
    const Route *route = find_if(routes, [channel = task.getChannel()](const Route &candidate) {
      return channel.tile() == xdna::shimTile(candidate.column) &&
             channel.channel() == shimChannelOf(candidate);
    });
    if (route != routes.end())
      for (auto descriptor : task.getChain().getAsRange<DescriptorAttr>())
        bytes[route - routes.begin()] += task.getRuns() * descriptor.getWords() * xdna::kWordBytes;
  }
  return bytes;
}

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

SegmentUsage backend::readLayers(func::FuncOp function) {
  SegmentUsage usage;
  DenseMap<Operation *, size_t> tensorIndices;
  for (LayerOp layer : function.getOps<LayerOp>()) {
    size_t now = usage.layers.size();
    usage.layers.push_back(describe(layer));
    for (Operation *access : accessesOf(layer)) {
      TensorOp tensor = tensorOf(access);
      if (!tensor || !tensor.getAddress())
        continue;
      auto [entry, isNew] = tensorIndices.try_emplace(tensor, usage.tensors.size());
      if (isNew)
        usage.tensors.push_back({static_cast<bundle::BufferId>(tensor.getBuffer()),
                                 int64_t(*tensor.getAddress()), tensor.getBytes(), now});
      usage.tensors[entry->second].last = now;
    }
  }
  return usage;
}

void backend::readPhases(func::FuncOp function, SegmentUsage &usage) {
  std::vector<Route> routes = fabricRoutes();
  std::vector<LayerUsage> layers = std::exchange(usage.layers, {});
  std::vector<size_t> phaseOfLayer;
  for (PhaseOp phase : function.getOps<PhaseOp>()) {
    // Only a roll call is estimated to take no time.
    if (phase.getCycles() == 0) {
      usage.layers.emplace_back();
    } else {
      usage.layers.push_back(std::move(layers.at(phaseOfLayer.size())));
      phaseOfLayer.push_back(usage.layers.size() - 1);
    }
    usage.layers.back().dramBytes = dramBytesOf(phase, routes);
  }
  for (TensorUsage &tensor : usage.tensors) {
    tensor.first = phaseOfLayer.at(tensor.first);
    tensor.last = phaseOfLayer.at(tensor.last);
  }
}
