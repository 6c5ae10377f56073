// Makes the DMA tasks of the shims and the memory tiles for one nest.

#include "midend/phases/Tasks.h"

#include "midend/array/Fabric.h"
#include "midend/kernel/Script.h"
#include "midend/tiles/model/Folding.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using fabric::kRingSlots;
using xdna::kWordBytes;
using xdna::TileKind;

constexpr int64_t kMaxRuns = xdna::kMaxTaskRuns;

/// A ring is a queue of words that knows nothing of tiles. This is how many it takes at a time.
int64_t chooseChunkWords(int64_t words, int64_t slotWords) {
  // With shorter ones, the locks would take longer than the words.
  constexpr int64_t kShortestChunk = 64;
  int64_t mostChunks = kMaxRuns * (1 + divideUp(words / slotWords, kMaxRuns));
  // A divisor of the total needs no task for a remainder. After whole turns of the ring the
  // descriptors' iteration is back at its start too, and the next phase need not rewrite it.
  for (int64_t multiple : {kRingSlots, 1})
    for (int64_t chunk = std::min(words, slotWords);
         chunk >= std::min(words, kShortestChunk) && words <= chunk * mostChunks; --chunk)
      if (words % (chunk * multiple) == 0)
        return chunk;
  return slotWords;
}

/// The cores' progress, then the progress of the stream. A memory tile is ready for words before
/// its shim is asked for them.
struct Order {
  int64_t ticks, word;
  bool isShim;
  auto operator<=>(const Order &) const = default;
};

struct PendingTask {
  Order order;
  ChannelAttr channel;
  ArrayAttr chain;
  int64_t runs = 1;
  /// If set, it gives the runs.
  ScalarTermAttr count;
  bool isDependent = false, isUnobserved = false, prepares = false, continues = false;
};

/// The part of a memory tile through which one stretch of an input stream passes.
struct Ring {
  xdna::TileId tile;
  Port port;
  int64_t firstWord, slotWords;
  /// It feeds only idle cores.
  bool isUnobserved;
};

class TaskBuilder {
public:
  TaskBuilder(PhaseOp phase, const TiledNest &nest, NestOp previous, BuffersOp buffers)
      : b(ImplicitLocOpBuilder::atBlockEnd(phase.getLoc(), phase.getBody())), phase(phase),
        nest(nest), op(nest.flow.op), staging(op.getStagingAttr()), previous(previous),
        buffers(buffers) {}

  LogicalResult run();

private:
  DescriptorAttr describe(const Move &move, const Transfer &transfer, TileKind kind);
  void add(xdna::TileId tile, xdna::Channel channel, const Transfer &transfer, Order order,
           bool isUnobserved = false);
  void addAll(xdna::TileId tile, xdna::Channel channel, const Traffic &traffic,
              int64_t longestChain, int64_t chunkWords = 0);
  void addSweeps(xdna::TileId tile, xdna::Channel channel, Value tensor, ArrayRef<Sweep> sweeps,
                 bool isDependent);
  void addPreparation(const Preparation &preparation);
  void addInput(Port port, int index);
  int64_t addRing(const Ring &ring, const Traffic &traffic, ScalarOp count);
  int64_t addReplays(const Ring &ring, const Traffic &fetched, const Traffic &sent);
  void addOutput(int column);
  void fail(const Twine &message) {
    if (succeeded(std::exchange(status, failure())))
      op.emitOpError(message);
  }

  ImplicitLocOpBuilder b;
  PhaseOp phase;
  const TiledNest &nest;
  NestOp op;
  StagingAttr staging;
  NestOp previous;
  BuffersOp buffers;
  std::array<int64_t, xdna::kMaxBuffers> ends = {};
  std::vector<PendingTask> tasks;
  LogicalResult status = success();
};

int64_t shiftWordsOf(const TiledNest &nest, const Action &copy) {
  return copy.indexing.scalarStride * elementBytes(nest.flow.layoutOf(copy).storage) / kWordBytes;
}

/// The multiple of a count that is `most` when the count is at its largest.
ScalarTermAttr shareOf(ScalarOp count, int64_t most) {
  return ScalarTermAttr::get(count.getContext(), count.getNameAttr(),
                             most / int64_t(count.getMost()));
}

DescriptorAttr TaskBuilder::describe(const Move &move, const Transfer &transfer, TileKind kind) {
  int64_t end = (move.sweep.end() + (transfer.period - 1) * move.iteration) * kWordBytes, base = 0;
  std::optional<Buffer> buffer;
  ScalarTermAttr shift;
  if (auto shards = move.copy ? move.copy->tensor.getDefiningOp<ShardsOp>() : nullptr) {
    base = int64_t(*shards.getAddress());
    if (move.sweep.offset < 0 || end > shards.getType().getBytes())
      fail("has a column whose tiles do not lie wholly in its own shard");
  } else if (move.copy && move.copy->isCoded) {
    buffer = Buffer::Constants;
    base = cast<LoadOp>(move.copy->op).getPackedAttr().getStarts()[0] * kWordBytes;
  } else if (move.copy) {
    auto tensor = move.copy->tensor.getDefiningOp<TensorOp>();
    std::tie(buffer, base) = std::pair(tensor.getBuffer(), int64_t(*tensor.getAddress()));
    if (ScalarOp scalar = move.copy->scalar) {
      shift = b.getAttr<ScalarTermAttr>(scalar.getNameAttr(),
                                        shiftWordsOf(nest, *move.copy) * kWordBytes);
      end += shift.getScale() * int64_t(scalar.getMost());
      if (base + end > UINT32_MAX)
        fail("has a run-time offset that reaches past 4 GiB");
    }
  } else if (kind == TileKind::Shim) {
    buffer = Buffer::Constants;
  }
  if (buffer)
    ends[static_cast<int>(*buffer)] = std::max(ends[static_cast<int>(*buffer)], base + end);
  bool iterates = transfer.period > 1 && move.iteration != 0;
  return b.getAttr<DescriptorAttr>(
      buffer, base + move.sweep.offset * kWordBytes, move.sweep.words(),
      move.sweep.fitTo(kind)->toAttribute(b.getContext()),
      iterates ? b.getDenseI64ArrayAttr({transfer.period, move.iteration}) : nullptr, move.acquire,
      move.release, shift,
      transfer.stretches ? shareOf(transfer.scalar, move.sweep.words()) : nullptr);
}

void TaskBuilder::add(xdna::TileId tile, xdna::Channel channel, const Transfer &transfer,
                      Order order, bool isUnobserved) {
  PendingTask task{.order = order,
                   .channel = ChannelAttr::get(b.getContext(), tile, channel),
                   .runs = transfer.period * transfer.repeats,
                   .isUnobserved = isUnobserved};
  SmallVector<Attribute, 4> chain;
  for (const Move &move : transfer.chain) {
    chain.push_back(describe(move, transfer, tile.kind()));
    auto load = move.copy ? dyn_cast<LoadOp>(move.copy->op) : nullptr;
    task.isDependent |= load && previous && load.getAfter() == previous.getDone();
    task.isDependent |=
        load && is_contained(map_range(nest.flow.preparations, std::mem_fn(&Preparation::shards)),
                             load.getTensor());
    // No shim's token shows that a result has arrived in a memory tile.
    task.isUnobserved |= move.copy && move.copy->isStore() && move.copy->isOnChip();
  }
  task.chain = b.getArrayAttr(chain);
  if (transfer.scalar && !transfer.stretches)
    task.count = shareOf(transfer.scalar, task.runs);
  tasks.push_back(task);
}

/// A chunk of a ring moves on only when it is full, so all tasks that fill it are due together.
void TaskBuilder::addAll(xdna::TileId tile, xdna::Channel channel, const Traffic &traffic,
                         int64_t longestChain, int64_t chunkWords) {
  TaskLimits limits{tile.kind(), longestChain};
  Traffic folded = fold(traffic, limits);
  if (!canBeIssued(folded, limits))
    return fail("has a loop with a run-time count whose copies are more than one task can repeat");
  int64_t word = 0;
  forEachTask(folded, limits, [&](const Transfer &task) {
    int64_t due = chunkWords == 0 ? word : word / chunkWords * chunkWords;
    add(tile, channel, task,
        {ticksBefore(traffic, due), chunkWords == 0 ? 0 : due, tile.kind() == TileKind::Shim});
    word += task.words();
  });
}

/// Returns the words of a chunk.
int64_t TaskBuilder::addRing(const Ring &ring, const Traffic &traffic, ScalarOp count) {
  const fabric::InputPath &path = fabric::inputPath(ring.port);
  fabric::LockPair locks = fabric::ringLocks(ring.port, staging.getParity());
  int64_t words = wordsIn(traffic), chunk = chooseChunkWords(words, ring.slotWords);
  int64_t mostRuns = kMaxRuns;
  if (count) {
    auto most = int64_t(count.getMost());
    for (chunk = std::min(words / most, ring.slotWords); words / most % chunk != 0;)
      --chunk;
    if (most > kMaxRuns)
      return fail("has a loop with a run-time count of more steps than a task has runs"), chunk;
    mostRuns = alignDown(kMaxRuns, most);
  }
  auto pass = [&](int64_t first, int64_t length, int64_t runs) {
    Sweep slot =
        Sweep::linear(ring.firstWord + (count ? 0 : first % kRingSlots) * ring.slotWords, length);
    Order order{ticksBefore(traffic, first * chunk), first * chunk, false};
    for (bool drains : {false, true}) {
      Move move{.sweep = slot,
                .iteration = ring.slotWords,
                .acquire = drains ? locks.full : locks.free,
                .release = drains ? locks.free : locks.full};
      add(ring.tile, drains ? path.drain : path.fill,
          {.chain = {move}, .period = runs > 1 ? kRingSlots : 1}, order,
          drains && ring.isUnobserved);
      // A task may end anywhere in the ring.
      tasks.back().runs = runs;
      tasks.back().count = count ? shareOf(count, runs) : nullptr;
      tasks.back().continues = count && first > 0;
    }
  };
  int64_t chunks = words / chunk;
  for (int64_t first = 0; first < chunks; first += mostRuns)
    pass(first, chunk, std::min(mostRuns, chunks - first));
  if (words % chunk != 0)
    pass(chunks, words % chunk, 1);
  return chunk;
}

/// A ring of one panel. The first pass waits for each slot, and the last one frees it for the next
/// panel; those between need no locks. Returns the words of a slot.
int64_t TaskBuilder::addReplays(const Ring &ring, const Traffic &fetched, const Traffic &sent) {
  const fabric::InputPath &path = fabric::inputPath(ring.port);
  auto [free, full] = fabric::ringLocks(ring.port, staging.getParity());
  int64_t panelWords = ring.slotWords * kRingSlots, passes = nest.stepsOf(nest.replayed);
  auto bySlots = [&](std::optional<int> acquire, std::optional<int> release) -> Transfer {
    Move slot{nullptr, Sweep::linear(ring.firstWord, ring.slotWords), {}, ring.slotWords, acquire,
              release};
    return {.chain = {slot}, .period = kRingSlots};
  };
  for (int64_t panel : seq(wordsIn(fetched) / panelWords)) {
    auto startOf = [&](int64_t pass) {
      return Order{ticksBefore(sent, (panel * passes + pass) * panelWords), panel * panelWords,
                   false};
    };
    add(ring.tile, path.fill, bySlots(free, full), startOf(0));
    add(ring.tile, path.drain, bySlots(full, {}), startOf(0));
    for (int64_t pass = 1; pass < passes - 1; pass += kMaxRuns)
      add(ring.tile, path.drain,
          {.chain = {Move{nullptr, Sweep::linear(ring.firstWord, panelWords)}},
           .repeats = std::min(kMaxRuns, passes - 1 - pass)},
          startOf(pass));
    add(ring.tile, path.drain, bySlots({}, free), startOf(passes - 1));
  }
  return ring.slotWords;
}

/// One task, before any that the cores wait for.
void TaskBuilder::addSweeps(xdna::TileId tile, xdna::Channel channel, Value tensor,
                            ArrayRef<Sweep> sweeps, bool isDependent) {
  auto dram = tensor.getDefiningOp<TensorOp>();
  auto base = int64_t(dram ? *dram.getAddress() : *tensor.getDefiningOp<ShardsOp>().getAddress());
  SmallVector<Attribute, 4> chain;
  for (const Sweep &sweep : sweeps) {
    std::optional<Sweep> fitted = sweep.fitTo(tile.kind());
    if (!fitted || (dram && sweep.end() * kWordBytes > dram.getType().getBytes()))
      return fail("has rows or gaps that no descriptor can walk, or too short a border");
    chain.push_back(b.getAttr<DescriptorAttr>(dram ? std::optional(dram.getBuffer()) : std::nullopt,
                                              base + sweep.offset * kWordBytes, sweep.words(),
                                              fitted->toAttribute(b.getContext()), nullptr,
                                              std::nullopt, std::nullopt, nullptr, nullptr));
  }
  tasks.push_back({.order = {.ticks = INT64_MIN},
                   .channel = ChannelAttr::get(b.getContext(), tile, channel),
                   .chain = b.getArrayAttr(chain),
                   .isDependent = isDependent,
                   .prepares = true});
}

void TaskBuilder::addPreparation(const Preparation &preparation) {
  bool waits = previous && preparation.after == previous.getDone();
  for (const auto &[column, sources, targets] : preparation.copies) {
    addSweeps(xdna::memoryTile(column), fabric::kHaloSink, preparation.shards, targets, waits);
    addSweeps(xdna::memoryTile(column), fabric::kHaloSource, preparation.shards, sources, waits);
  }
  waits &= preparation.fillsWithResults;
  for (auto [column, fill] : enumerate(preparation.fills)) {
    if (fill.targets.empty())
      continue;
    addSweeps(xdna::memoryTile(int(column)), fabric::kColumnPath.fill, preparation.shards,
              fill.targets, waits);
    addSweeps(xdna::shimTile(int(column)), fabric::kColumnPath.shim, preparation.tensor,
              fill.source, waits);
  }
}

void TaskBuilder::addInput(Port port, int index) {
  bool isRow = port == Port::Row, isIdle = isRow && index >= nest.tiling.rows;
  int column = isRow ? fabric::feederOfRow(index) : index;
  const fabric::InputPath &path = fabric::inputPath(port);
  SmallVector<Stretch, 1> stretches = nest.stretches();
  int onChip = 0, inDram = 0;
  for (const Action &load : nest.flow.actions)
    if (load.isLoad() && nest.portOf(load) == port)
      ++(load.isOnChip() ? onChip : inDram);
  if (onChip > 0 && (isRow || inDram > 0))
    return fail("expected shards to come on the column streams, and nothing from DRAM beside them");

  // Nothing says in which slot a run-time count leaves the ring, so each stretch has a ring of its
  // own.
  int64_t slotWords = (isRow ? staging.getRowBytes() : staging.getColumnBytes()) / kWordBytes /
                      kRingSlots / std::ssize(stretches);
  Ring ring{xdna::memoryTile(column), port,
            (isRow ? staging.getRowRing() : staging.getColumnRing()) / kWordBytes, slotWords,
            isIdle};
  for (Stretch &stretch : stretches) {
    Traffic traffic = isIdle ? Traffic() : loadTraffic(nest, stretch, port, index);
    if (isRow && &stretch == stretches.begin() && phase.getPage()) {
      int64_t boot = phase.getBoots() ? kernel::kBootPageBytes : 0;
      Sweep page = Sweep::linear(((*phase.getPage())[index] - boot) / kWordBytes,
                                 (boot + int64_t(phase.getPageBytes())) / kWordBytes);
      traffic.insert(traffic.begin(), {.chain = {Move{nullptr, page}}, .ticks = -1});
    }
    if (onChip > 0) {
      addAll(ring.tile, path.drain, traffic, fabric::kMaxChain);
    } else if (!traffic.empty()) {
      int64_t chunk = !isRow && nest.replayed != 0
                          ? addReplays(ring, traffic, loadTraffic(nest, stretch, port, index, true))
                          : addRing(ring, traffic, stretch.count);
      addAll(xdna::shimTile(column), path.shim, traffic, fabric::kMaxChain, chunk);
    }
    ring.firstWord += slotWords * kRingSlots;
  }
}

void TaskBuilder::addOutput(int column) {
  xdna::TileId tile = xdna::memoryTile(column);
  // The join's chain has a descriptor for each row, and takes in at most two results.
  int64_t stores =
      count_if(nest.flow.actions, [](const Action &action) { return action.isStore(); });
  int64_t longestJoin = xdna::kCoreRows * std::min<int64_t>(stores, 2);
  for (Stretch stretch : nest.stretches()) {
    for (int row : seq(int(nest.tiling.rows)))
      addAll(tile, fabric::collectChannel(column, row),
             collectTraffic(nest, stretch, column, row, staging), fabric::kMaxChain);
    addAll(tile, fabric::kJoinChannel, joinTraffic(nest, stretch, column, staging), longestJoin);
    addAll(xdna::shimTile(column), fabric::kShimOutputChannel, storeTraffic(nest, stretch, column),
           fabric::kMaxChain);
  }
}

LogicalResult TaskBuilder::run() {
  for (const Preparation &preparation : nest.flow.preparations)
    addPreparation(preparation);
  for (int row : seq(xdna::kCoreRows))
    addInput(Port::Row, row);
  for (int column : seq(int(nest.tiling.columns))) {
    addInput(Port::Column, column);
    addOutput(column);
  }
  if (failed(status))
    return failure();
  for (auto [buffer, end] : enumerate(ends))
    buffers.include(static_cast<Buffer>(buffer), end);
  stable_sort(tasks,
              [](const PendingTask &lhs, const PendingTask &rhs) { return lhs.order < rhs.order; });
  for (const PendingTask &task : tasks)
    TaskOp::create(b, task.channel, task.runs, task.chain, task.count, task.isDependent,
                   task.isUnobserved, task.prepares, task.continues);
  return success();
}

} // namespace

LogicalResult appendTasks(PhaseOp phase, const TiledNest &nest, NestOp previous,
                          BuffersOp buffers) {
  return TaskBuilder(phase, nest, previous, buffers).run();
}

} // namespace deploy::tile
