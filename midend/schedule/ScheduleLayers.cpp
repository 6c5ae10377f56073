// Replaces each layer by a phase: the scripts and the DMA tasks that run it.

#include "midend/Passes.h"
#include "midend/kernel/Script.h"
#include "midend/schedule/Scripts.h"
#include "midend/schedule/Streams.h"
#include "midend/tiling/CostModel.h"
#include "support/Interrupt.h"
#include "xdna/array/Costs.h"

#include "mlir/IR/AsmState.h"

namespace deploy::array {
#define GEN_PASS_DEF_SCHEDULELAYERS
#include "midend/Passes.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::kCoreRows;
using xdna::kWordBytes;

namespace {

/// What all functions of a module share.
struct Buffers {
  ConstantPool constants;
  std::array<int64_t, xdna::kMaxBuffers> bytes = {};
  /// Where the answers to roll calls go in the state buffer.
  int64_t rollCallWord = 0;

  void include(Buffer buffer, int64_t end) {
    int64_t &size = bytes[static_cast<int>(buffer)];
    size = std::max(size, end);
  }
  void include(const Move &move) { include(move.buffer, move.sweep.end() * kWordBytes); }
};

struct Work {
  explicit Work(LayerOp op)
      : op(op), plan(op), layer(plan, Tiling::from(op.getTilingAttr())), schedule(layer) {}

  LayerOp op;
  Plan plan;
  TiledLayer layer;
  CoreSchedule schedule;
};

struct Phase {
  PhaseOp op;
  /// Null for a roll call: before the cores are reset, each reports that it has nothing left to do.
  std::unique_ptr<Work> work;
  int64_t scriptBytes = 0;
};

/// Estimates one layer after another.
struct Timeline {
  const xdna::Costs &costs;
  /// The time for which the layer before runs, in which this one is set up.
  double overlapCycles = 0;

  double cyclesOf(const TiledLayer &layer, bool overlaps) {
    LayerCost cost = estimateCost(layer, costs);
    double hidden = std::exchange(overlapCycles, overlaps ? cost.running() : 0);
    return cost.running() + std::max(0.0, cost.setUp - hidden);
  }
};

class Scheduler {
public:
  Scheduler(func::FuncOp function, Buffers &buffers, double longestDispatchUs)
      : function(function), buffers(buffers), target(Target::of(function)),
        longestDispatchCycles(
            target.costs.toCycles(longestDispatchUs - target.costs.launchMicroseconds)),
        planned{target.costs} {}

  void run();

private:
  Phase &addPhase(LayerOp layer, int64_t program, double cycles,
                  function_ref<ScriptOp(ImplicitLocOpBuilder &, int64_t row)> buildRow);
  void addLayer(LayerOp layer);
  void paginate();
  void addTasks(Phase &phase, Value fresh);
  OutputStream rollCallOutput(int column);

  func::FuncOp function;
  Buffers &buffers;
  Target target;
  double longestDispatchCycles;
  Timeline planned, slow{xdna::kSlowCosts};
  std::vector<Phase> phases;
  MemoryTilePlanner memoryTiles;
  double dispatchCycles = 0;
};

Phase &Scheduler::addPhase(LayerOp layer, int64_t program, double cycles,
                           function_ref<ScriptOp(ImplicitLocOpBuilder &, int64_t)> buildRow) {
  ImplicitLocOpBuilder builder(layer.getLoc(), layer);
  Phase &phase = phases.emplace_back();
  phase.op = PhaseOp::create(builder, program, std::llround(cycles));
  builder.createBlock(&phase.op.getBodyRegion());
  for (int64_t row : seq(kCoreRows))
    phase.scriptBytes = std::max(phase.scriptBytes, encodedBytes(buildRow(builder, row)));
  return phase;
}

void Scheduler::addLayer(LayerOp layer) {
  auto work = std::make_unique<Work>(layer);
  double cycles = planned.cyclesOf(work->layer, !target.isConservative);
  bool begins = phases.empty() || dispatchCycles + cycles > longestDispatchCycles;
  dispatchCycles = (begins ? 0 : dispatchCycles) + cycles;

  bool reloads = !begins && layer.getProgram() != phases.back().op.getProgram();
  if (reloads)
    addPhase(layer, phases.back().op.getProgram(), 0, buildRollCall);
  auto kernels = map_to_vector(*layer.getKernels(), [](Attribute kernel) {
    auto symbol = dyn_cast<FlatSymbolRefAttr>(kernel);
    return symbol ? symbol.getAttr() : nullptr;
  });
  Phase &phase = addPhase(layer, layer.getProgram(), cycles, [&](auto &builder, int64_t row) {
    return buildScript(builder, work->layer, work->schedule, kernels, row);
  });
  phase.op.setSlowCycles(std::llround(slow.cyclesOf(work->layer, !target.isConservative)));
  phase.op.setBeginsDispatch(begins);
  phase.op.setBoots(begins || reloads);
  phase.work = std::move(work);
}

/// A page takes the scripts of as many phases as all of them have room for.
void Scheduler::paginate() {
  auto roomOf = [](const Phase &phase) {
    return phase.work ? phase.work->layer.tiling.scriptBytes : INT64_MAX;
  };
  for (auto first = phases.begin(), end = first; first != phases.end(); first = end) {
    int64_t bytes = kPageTrailerBytes + first->scriptBytes, room = roomOf(*first);
    for (end = first + 1; end != phases.end() && !end->op.getBoots(); ++end) {
      room = std::min(room, roomOf(*end));
      if (bytes + end->scriptBytes > room)
        break;
      bytes += end->scriptBytes;
    }
    bytes = alignUp(bytes, kPageGranuleBytes);
    int64_t boot = first->op.getBoots() ? kernel::kBootPageBytes : 0;
    first->op.setPageBytes(bytes);
    first->op.setPage(map_to_vector(
        seq(kCoreRows), [&](int) { return buffers.constants.reserve(boot + bytes) + boot; }));
  }
}

OutputStream Scheduler::rollCallOutput(int column) {
  OutputStream stream{.column = column, .rows = kCoreRows, .positions = {0}};
  for (int row : seq(kCoreRows))
    stream.results.push_back(
        {{}, {Buffer::State, Sweep{buffers.rollCallWord + column * kCoreRows + row}}});
  return stream;
}

void Scheduler::addTasks(Phase &phase, Value fresh) {
  const TiledLayer *layer = phase.work ? &phase.work->layer : nullptr;
  int64_t rows = layer ? layer->tiling.rows : kCoreRows;
  int64_t columns = layer ? layer->tiling.columns : xdna::kColumns;
  MemoryTilePlan memory = memoryTiles.place(layer ? memoryTileNeeds(*layer) : MemoryTileNeeds());
  phase.op.setExclusive(memory.isExclusive || target.isConservative);
  TaskList tasks(function.getContext(), memory);
  std::optional<StreamBuilder> streams;
  if (layer)
    streams.emplace(*layer, phase.work->schedule, buffers.constants, fresh);

  auto addInput = [&](InputStream stream) {
    if (streams && !stream.unobserved)
      streams->fill(stream);
    for (const Move &move : stream.moves)
      buffers.include(move);
    tasks.add(stream);
  };
  for (int row : seq(kCoreRows)) {
    InputStream stream{.port = Port::Row, .index = row, .unobserved = row >= rows};
    if (std::optional<ArrayRef<int64_t>> page = phase.op.getPage()) {
      int64_t boot = phase.op.getBoots() ? kernel::kBootPageBytes : 0;
      int64_t words = (boot + int64_t(phase.op.getPageBytes())) / kWordBytes;
      stream.moves.push_back(
          {Buffer::Constants, Sweep::linear(((*page)[row] - boot) / kWordBytes, words)});
      stream.positions.push_back(-1);
    }
    addInput(std::move(stream));
  }
  for (int column : seq(int(columns))) {
    addInput({.port = Port::Column, .index = column});
    OutputStream output = streams ? streams->output(column) : rollCallOutput(column);
    for (const Result &result : output.results)
      buffers.include(result.move);
    tasks.add(output);
  }
  auto builder = ImplicitLocOpBuilder::atBlockEnd(phase.op.getLoc(), phase.op.getBody());
  tasks.emit(builder);
}

void Scheduler::run() {
  for (LayerOp layer : function.getOps<LayerOp>()) {
    if (isInterrupted())
      return;
    addLayer(layer);
  }
  paginate();
  Value fresh;
  SmallVector<TensorOp> inUse;
  for (Phase &phase : phases) {
    if (isInterrupted())
      return;
    addTasks(phase, fresh);
    if (std::unique_ptr<Work> done = std::move(phase.work)) {
      fresh = done->op.getStore().getTensor();
      // Only state is overwritten, and the phase before may still be reading it.
      if (auto tensor = fresh.getDefiningOp<TensorOp>();
          tensor.getState() && is_contained(inUse, tensor))
        phase.op.setExclusive(true);
      inUse = map_to_vector(accessesOf(done->op), tensorOf);
      done->op.erase();
    }
  }
  for (auto constant : make_early_inc_range(function.getOps<arith::ConstantOp>()))
    constant.erase();
}

struct ScheduleLayersPass : array::impl::ScheduleLayersBase<ScheduleLayersPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Buffers buffers;
    module.walk([&](TensorOp tensor) {
      buffers.include(tensor.getBuffer(), int64_t(*tensor.getAddress()) + tensor.getBytes());
    });
    buffers.rollCallWord = divideUp(buffers.bytes[static_cast<int>(Buffer::State)], kWordBytes);
    for (auto function : module.getOps<func::FuncOp>())
      Scheduler(function, buffers, longestDispatchUs).run();
    if (isInterrupted())
      return signalPassFailure();

    auto contents = std::make_shared<std::vector<uint8_t>>(buffers.constants.take());
    buffers.include(Buffer::Constants, std::ssize(*contents));
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    auto type = RankedTensorType::get(std::ssize(*contents), builder.getIntegerType(8, false));
    ArrayRef bytes(reinterpret_cast<const char *>(contents->data()), contents->size());
    BuffersOp::create(
        builder, module.getLoc(), buffers.bytes,
        DenseResourceElementsAttr::get(type, "constants",
                                       UnmanagedAsmResourceBlob::allocateWithAlign(
                                           bytes, 1, [contents](void *, size_t, size_t) {})));
  }
};

} // namespace
