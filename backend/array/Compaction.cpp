// Chooses the maps whose speed is worth less than their room, where the kernels exceed program
// memory.

#include "backend/array/Compaction.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/MapCost.h"
#include "midend/tiles/model/TiledNest.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace deploy::backend {
namespace {

/// The maps that share one piece of code.
struct Candidate {
  double lostCycles = 0;
  int64_t savedBytes = 0;
  Precedent precedent = Precedent::None;
};

} // namespace

bool compactMaps(ModuleOp module, const CoreProgram &fast, const CoreProgram &compact,
                 int64_t excess, function_ref<Precedent(StringRef owner)> precedentOf) {
  llvm::MapVector<StringRef, Candidate> candidates;
  llvm::StringMap<int64_t> nestsUsing;
  tile::KernelModels kernels;
  for (tile::NestOp op : tile::nestsIn(module)) {
    tile::Dataflow flow(op, kernels);
    tile::TiledNest nest(flow);
    llvm::StringSet<> used;
    for (auto [index, call] : llvm::enumerate(flow.actions)) {
      if (!call.isCall())
        continue;
      StringRef owner = fast.ownerOf(cast<tile::CallOp>(call.op).getKernel());
      Candidate &candidate = candidates[owner];
      candidate.savedBytes = fast.kernelBytes(owner) - compact.kernelBytes(owner);
      // What the smallest tile takes is no part of the loop.
      double inLoop = call.kernel->cycles(call.site, nest.tiling.tile) -
                      call.kernel->cycles(call.site, array::Shape(flow.sizes.size(), 1));
      candidate.lostCycles +=
          (kernel::kCompactSlowdown - 1) * inLoop * double(nest.runsOf(int(index)));
      nestsUsing[owner] += int64_t(used.insert(owner).second);
    }
  }
  auto ranked = candidates.takeVector();
  llvm::erase_if(ranked, [](const auto &entry) { return entry.second.savedBytes <= 0; });
  auto price = [](const auto &entry) {
    return entry.second.lostCycles / double(entry.second.savedBytes);
  };
  for (auto &[owner, candidate] : ranked)
    candidate.precedent = precedentOf(owner);
  std::ranges::stable_sort(ranked, {}, [&](const auto &entry) {
    return std::pair(entry.second.precedent, price(entry));
  });

  // A byte too many is written about as often as a typical kernel is used.
  auto uses =
      llvm::to_vector(llvm::map_range(nestsUsing, [](const auto &entry) { return entry.second; }));
  llvm::sort(uses);
  xdna::Costs costs = array::Target::of(module).costs;
  double overlayPrice = double(uses[uses.size() / 2]) *
                        costs.toCycles(array::fabric::overflowMicrosecondsPerByte(costs));
  llvm::StringSet<> chosen;
  for (const auto &entry : ranked) {
    if (entry.second.precedent != Precedent::Compact &&
        (excess <= 0 || price(entry) > overlayPrice))
      continue;
    chosen.insert(entry.first);
    excess -= entry.second.savedBytes;
  }
  for (kernel::MapOp map : module.getOps<kernel::MapOp>())
    if (chosen.contains(fast.ownerOf(map.getSymName())))
      map->setAttr(kernel::kCompactAttribute, UnitAttr::get(module.getContext()));
  return !chosen.empty();
}

} // namespace deploy::backend
