// Writes a nest's schedule out as a script for each row of cores.

#include "midend/phases/Scripts.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/Script.h"
#include "midend/phases/Pipelining.h"
#include "midend/tiles/model/CoreMemory.h"
#include "midend/tiles/model/Traffic.h"

using namespace mlir;

namespace deploy::tile {

static_assert(kPageTrailerBytes == kernel::script::kControlBytes);

namespace {

DescriptorAttr coreDescriptor(MLIRContext *context, Port port, int64_t address, int64_t words,
                              DenseI64ArrayAttr dimensions) {
  return DescriptorAttr::get(context, std::nullopt, address, words, dimensions, nullptr,
                             std::nullopt, fabric::coreLock(port), nullptr, nullptr);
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
  ScriptBuilder(ImplicitLocOpBuilder &builder, const TiledNest &nest, const CoreSchedule &schedule,
                int64_t row)
      : b(builder), nest(nest), flow(nest.flow), schedule(schedule), row(row) {}

  ScriptOp build();

private:
  void work();
  void drop(Port port);
  void dropWords(Port port, int64_t words);
  void clearSpareRoom(const CoreBuffer &buffer);
  void defineDescriptors();
  void emit(ArrayRef<CoreCommand> commands, ScalarOp count = nullptr);
  void emitWait(Port port, int64_t runs);
  void repeat(int64_t times, function_ref<void()> body);
  void repeat(ScalarOp count, int64_t fewer, function_ref<void()> body);
  /// A core takes each slice of a load, and sends only its own result.
  int64_t slicesOf(const Action &copy) const { return copy.isLoad() ? nest.slicesOf(copy) : 1; }

  ImplicitLocOpBuilder &b;
  const TiledNest &nest;
  const Dataflow &flow;
  const CoreSchedule &schedule;
  int64_t row;
  /// For each action, the descriptor of its buffer's first copy. That of its sink follows them.
  Shape firstDescriptor;
};

void ScriptBuilder::clearSpareRoom(const CoreBuffer &buffer) {
  constexpr int64_t kVector = kernel::kBlockAlignmentBytes;
  AllocOp alloc = buffer.op;
  if (!alloc.getZeroed())
    return;
  ArrayRef<int64_t> addresses = *alloc.getAddresses();
  kernel::Call call{
      .sizes = {std::ssize(addresses), divideUp(buffer.layout.bytes(nest.tiling.tile), kVector), 1},
      .operands = {{addresses.front(), {addresses.back() - addresses.front(), kVector}}},
      .clearMask = ~uint64_t{0}};
  RunOp::create(b, alloc.getZeroedAttr().getAttr(), call);
}

void ScriptBuilder::defineDescriptors() {
  MLIRContext *context = b.getContext();
  int64_t id = 0;
  for (const Action &copy : flow.actions) {
    firstDescriptor.push_back(id);
    if (copy.isCall())
      continue;
    Port port = nest.portOf(copy);
    int64_t words = streamWordsOf(nest, copy);
    Sweep sweep = copy.isLaidOut() ? Sweep::linear(0, words)
                                   : *TileWalk(nest, copy).inCore().fitTo(xdna::TileKind::Core);
    ArrayRef<int64_t> addresses = *AllocOp(flow.buffers[copy.buffers[0]].op).getAddresses();
    for (int64_t address : addresses)
      DefineOp::create(b, id++,
                       coreDescriptor(context, port, address, words, sweep.toAttribute(context)));
    if (row + 1 < slicesOf(copy))
      DefineOp::create(b, id++, sinkDescriptor(context, port, *NestOp(flow.op).getSink(), words));
  }
}

void ScriptBuilder::repeat(int64_t times, function_ref<void()> body) {
  if (times <= 1)
    return times == 1 ? body() : void();
  auto loop = RepeatOp::create(b, times, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBodyRegion());
  body();
}

void ScriptBuilder::repeat(ScalarOp count, int64_t fewer, function_ref<void()> body) {
  if (!count)
    return body();
  auto loop = RepeatOp::create(b, count.getMost() - fewer, count.getNameAttr(), fewer);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&loop.getBodyRegion());
  body();
}

void ScriptBuilder::emitWait(Port port, int64_t runs) {
  Block *block = b.getInsertionBlock();
  auto last = block->empty() ? nullptr : dyn_cast<array::WaitOp>(block->back());
  if (last && last.getPort() == port)
    last.setRuns(last.getRuns() + runs);
  else
    array::WaitOp::create(b, port, runs);
}

void ScriptBuilder::emit(ArrayRef<CoreCommand> commands, ScalarOp count) {
  for (const CoreCommand &command : commands) {
    const Action &action = flow.actions[command.action];
    if (command.kind == CoreCommand::Kind::Repeat) {
      repeat(command.number, [&] { emit(command.body); });
    } else if (command.kind == CoreCommand::Kind::Count) {
      repeat(count, command.number, [&] { emit(command.body); });
    } else if (command.kind == CoreCommand::Kind::Run) {
      RunOp::create(b, cast<CallOp>(action.op).getKernelAttr().getAttr(),
                    schedule.calls[command.number]);
    } else if (command.kind == CoreCommand::Kind::Wait) {
      emitWait(nest.portOf(action), slicesOf(action));
    } else {
      if (action.isLoad() && nest.isLate(command.action))
        clearSpareRoom(flow.buffers[action.buffers[0]]);
      // The slices of the rows below land in the buffer too, and this row's overwrites them.
      int64_t kept = std::min(slicesOf(action), row + 1), first = firstDescriptor[command.action];
      StartOp::create(b, nest.portOf(action), first + command.number, kept);
      if (kept < slicesOf(action))
        StartOp::create(b, nest.portOf(action), first + nest.copiesOf(action.buffers[0]),
                        slicesOf(action) - kept);
    }
  }
}

void ScriptBuilder::work() {
  for (const CoreBuffer &buffer : flow.buffers)
    if (buffer.copy < 0 || !nest.isLate(buffer.copy))
      clearSpareRoom(buffer);
  defineDescriptors();
  for (auto [stretch, commands] : zip_equal(nest.stretches(), schedule.commands))
    emit(commands, stretch.count);
}

void ScriptBuilder::drop(Port port) {
  for (Stretch stretch : nest.stretches()) {
    int64_t words = wordsIn(loadTraffic(nest, stretch, port, 0, /*withReplays=*/true));
    int64_t times = stretch.count ? int64_t(stretch.count.getMost()) : 1;
    if (words > 0)
      repeat(stretch.count, 0, [&] { dropWords(port, words / times); });
  }
}

void ScriptBuilder::dropWords(Port port, int64_t words) {
  constexpr int64_t kSink = xdna::kCoreTileLimits.memoryBytes - kSinkBytes;
  constexpr int64_t kRunWords = 8192, kRunsAtOnce = xdna::kMaxLockValue;
  auto receive = [&](int64_t runs) {
    StartOp::create(b, port, 0, runs);
    array::WaitOp::create(b, port, runs);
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

ScriptOp ScriptBuilder::build() {
  auto script = ScriptOp::create(b, row);
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&script.getBodyRegion());
  bool rowWorks = row < nest.tiling.rows;
  if (nest.tiling.columns < xdna::kColumns) {
    auto split = IfColumnOp::create(b, nest.tiling.columns);
    b.createBlock(&split.getIdle());
    if (rowWorks)
      drop(Port::Row);
    b.createBlock(&split.getActive());
  }
  if (rowWorks)
    work();
  else
    drop(Port::Column);
  return script;
}

} // namespace

SmallVector<ScriptOp> buildScripts(ImplicitLocOpBuilder &builder, const TiledNest &nest,
                                   int64_t rows) {
  CoreSchedule schedule(nest);
  return map_to_vector(
      seq(rows), [&](int64_t row) { return ScriptBuilder(builder, nest, schedule, row).build(); });
}

} // namespace deploy::tile
