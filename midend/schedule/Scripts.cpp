// Writes a layer's schedule out as a script for each row of cores.

#include "midend/schedule/Scripts.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/Script.h"
#include "midend/tiling/Sweeps.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

static_assert(kPageTrailerBytes == kernel::script::kControlBytes);

namespace {

DescriptorAttr coreDescriptor(MLIRContext *context, Port port, int64_t address, int64_t words,
                              DenseI64ArrayAttr dimensions) {
  return DescriptorAttr::get(context, std::nullopt, address, words, dimensions, nullptr,
                             std::nullopt, fabric::coreLock(port));
}

/// No step can be 0, so the words go to runs that overlap: kSinkBytes hold the longest transfer.
DescriptorAttr sinkDescriptor(MLIRContext *context, Port port, int64_t address, int64_t words) {
  constexpr int64_t kRun = 64, kRuns = 16, kStep = 8;
  constexpr int64_t kPlanes = divideUp(xdna::kCoreTileLimits.maxLengthWords, kRun * kRuns);
  static_assert((kRun + (kRuns + kPlanes) * kStep) * xdna::kWordBytes <= kSinkBytes);
  return coreDescriptor(context, port, address, words,
                        DenseI64ArrayAttr::get(context, {kRun, 1, kRuns, kStep, kPlanes, kStep}));
}

class ScriptBuilder {
public:
  ScriptBuilder(ImplicitLocOpBuilder &builder, const TiledLayer &layer,
                const CoreSchedule &schedule, ArrayRef<StringAttr> kernels, int64_t row)
      : b(builder), layer(layer), schedule(schedule), kernels(kernels), row(row) {}

  void work();
  void drop(Port port);

private:
  void clearSpareRoom();
  void defineDescriptors();
  void emit(ArrayRef<int> commands);
  void emitWait(Port port, int64_t runs);
  void repeat(int64_t times, function_ref<void()> body);

  ImplicitLocOpBuilder &b;
  const TiledLayer &layer;
  const CoreSchedule &schedule;
  ArrayRef<StringAttr> kernels;
  int64_t row;
  /// For each slot, the descriptor of its first buffer. That of its sink follows its buffers'.
  Shape firstDescriptor;
};

void ScriptBuilder::clearSpareRoom() {
  constexpr int64_t kVector = kernel::kBlockAlignmentBytes;
  for (auto [slot, addresses] : zip_equal(layer.plan.slots, schedule.memory.addresses)) {
    if (!layer.hasSpareRoom(slot))
      continue;
    kernel::Call call{
        .sizes = {std::ssize(addresses), divideUp(slot.bytes(layer.tiling.tile), kVector), 1},
        .operands = {{addresses.front(), {addresses.back() - addresses.front(), kVector}}},
        .clearMask = ~uint64_t{0}};
    RunOp::create(b, kernels.back(), call);
  }
}

void ScriptBuilder::defineDescriptors() {
  MLIRContext *context = b.getContext();
  ArrayRef<int64_t> tile = layer.tiling.tile;
  int64_t id = 0;
  for (auto [slot, addresses] : zip_equal(layer.plan.slots, schedule.memory.addresses)) {
    firstDescriptor.push_back(id);
    if (slot.kind == Slot::Kind::Temporary)
      continue;
    Port port = layer.portOf(slot);
    int64_t words = streamWordsOf(slot, tile);
    Sweep sweep = slot.kind == Slot::Kind::Constant
                      ? Sweep::linear(0, words)
                      : *TileTraffic(slot, tile).inCore().fitTo(xdna::TileKind::Core);
    for (int64_t address : addresses)
      DefineOp::create(b, id++,
                       coreDescriptor(context, port, address, words, sweep.toAttribute(context)));
    if (row + 1 < layer.slicesOf(slot))
      DefineOp::create(b, id++, sinkDescriptor(context, port, schedule.memory.sink, words));
  }
}

void ScriptBuilder::repeat(int64_t times, function_ref<void()> body) {
  if (times <= 1)
    return times == 1 ? body() : void();
  auto loop = RepeatOp::create(b, times);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBodyRegion());
  body();
}

void ScriptBuilder::emitWait(Port port, int64_t runs) {
  Block *block = b.getInsertionBlock();
  auto last = block->empty() ? nullptr : dyn_cast<WaitOp>(block->back());
  if (last && last.getPort() == port)
    last.setRuns(last.getRuns() + runs);
  else
    WaitOp::create(b, port, runs);
}

void ScriptBuilder::emit(ArrayRef<int> commands) {
  for (int index : commands) {
    const Command &command = schedule.commands[index];
    if (command.kind == Command::Kind::Repeat) {
      repeat(command.number, [&] { emit(command.body); });
      continue;
    }
    if (command.kind == Command::Kind::Run) {
      const StageCall &call = schedule.calls[command.subject];
      RunOp::create(b, kernels[call.stage], call.call);
      continue;
    }
    const Slot &slot = layer.plan.slots[command.subject];
    Port port = layer.portOf(slot);
    int64_t slices = layer.slicesOf(slot), first = firstDescriptor[command.subject];
    if (command.kind == Command::Kind::Wait) {
      emitWait(port, slices);
      continue;
    }
    // The slices of the rows below land in the buffer too, and this row's overwrites them.
    int64_t kept = std::min(slices, row + 1);
    StartOp::create(b, port, first + command.number, kept);
    if (kept < slices)
      StartOp::create(b, port, first + layer.depthOf(command.subject), slices - kept);
  }
}

void ScriptBuilder::work() {
  clearSpareRoom();
  defineDescriptors();
  emit(schedule.script);
}

void ScriptBuilder::drop(Port port) {
  int64_t words = 0;
  for (const Transfer &transfer : schedule.on(port)) {
    const Slot &slot = layer.plan.slots[transfer.slot];
    words += streamWordsOf(slot, layer.tiling.tile) * layer.slicesOf(slot);
  }
  constexpr int64_t kSink = xdna::kCoreTileLimits.memoryBytes - kSinkBytes;
  constexpr int64_t kRunWords = 8192, kRunsAtOnce = xdna::kMaxLockValue;
  auto receive = [&](int64_t runs) {
    StartOp::create(b, port, 0, runs);
    WaitOp::create(b, port, runs);
  };
  if (int64_t runs = words / kRunWords; runs > 0) {
    DefineOp::create(b, 0, sinkDescriptor(b.getContext(), port, kSink, kRunWords));
    repeat(runs / kRunsAtOnce, [&] { receive(kRunsAtOnce); });
    if (runs % kRunsAtOnce != 0)
      receive(runs % kRunsAtOnce);
  }
  if (words % kRunWords != 0) {
    DefineOp::create(b, 0, sinkDescriptor(b.getContext(), port, kSink, words % kRunWords));
    receive(1);
  }
}

} // namespace

ScriptOp array::buildScript(ImplicitLocOpBuilder &b, const TiledLayer &layer,
                            const CoreSchedule &schedule, ArrayRef<StringAttr> kernels,
                            int64_t row) {
  auto script = ScriptOp::create(b, row);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&script.getBodyRegion());
  ScriptBuilder builder(b, layer, schedule, kernels, row);
  bool rowWorks = row < layer.tiling.rows;
  if (layer.tiling.columns < xdna::kColumns) {
    auto split = IfColumnOp::create(b, layer.tiling.columns);
    b.createBlock(&split.getIdle());
    if (rowWorks)
      builder.drop(Port::Row);
    b.createBlock(&split.getActive());
  }
  if (rowWorks)
    builder.work();
  else
    builder.drop(Port::Column);
  return script;
}

ScriptOp array::buildRollCall(ImplicitLocOpBuilder &b, int64_t row) {
  auto script = ScriptOp::create(b, row);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&script.getBodyRegion());
  DefineOp::create(b, 0,
                   coreDescriptor(b.getContext(), Port::Output, kernel::kColumnAddress, 1, {}));
  StartOp::create(b, Port::Output, 0, 1);
  WaitOp::create(b, Port::Output, 1);
  return script;
}

int64_t array::encodedBytes(ScriptOp script) {
  using namespace kernel::script;
  int64_t bytes = 0;
  script.walk([&](Operation *op) {
    bytes += TypeSwitch<Operation *, int64_t>(op)
                 .Case([](DefineOp) { return kDefineBytes; })
                 .Case([](RunOp run) { return runBytes(std::ssize(run.getCall().operands)); })
                 .Case<StartOp, WaitOp>([](auto) { return kControlBytes; })
                 .Case([](RepeatOp) { return 2 * kControlBytes; })
                 .Case([](IfColumnOp) { return 4 * kControlBytes; })
                 .Default([](Operation *) { return 0; });
  });
  return bytes;
}
