// Makes the DMA tasks of the shims and the memory tiles for one phase.

#include "midend/schedule/Tasks.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::kWordBytes;

namespace {

constexpr int64_t kMaxRuns = xdna::kMaxTaskRuns;

/// A ring is a queue of words that knows nothing of tiles. This is how many it takes at a time.
int64_t chooseChunkWords(int64_t words, int64_t slotWords) {
  constexpr int64_t kShortestChunk = 64;
  int64_t mostChunks = kMaxRuns * (1 + divideUp(words / slotWords, kMaxRuns));
  // A divisor of the total needs no task for a remainder. After whole turns of the ring the
  // descriptors' iteration is back at its start too, and the next phase need not rewrite it.
  for (int64_t multiple : {fabric::kRingSlots, 1})
    for (int64_t chunk = std::min(words, slotWords);
         chunk >= std::min(words, kShortestChunk) && words <= chunk * mostChunks; --chunk)
      if (words % (chunk * multiple) == 0)
        return chunk;
  return slotWords;
}

/// Whether each result is whole lines, which continue those of the result before it.
bool liesSideBySide(ArrayRef<Result> results) {
  const Sweep &first = results.front().move.sweep;
  if (first.walks.size() < 2 || first.walks.front().step != 1 ||
      first.words() < 3 * first.walks.front().count)
    return false;
  return all_of(enumerate(results), [&](auto entry) {
    const auto &[kept, move] = entry.value();
    return kept.isLinear() && move.sweep.walks == first.walks &&
           move.sweep.offset == first.offset + int64_t(entry.index()) * first.walks.front().count;
  });
}

} // namespace

DescriptorAttr TaskList::slotDescriptor(int64_t address, const Sweep &sweep,
                                        std::optional<int> acquire, std::optional<int> release,
                                        Sweep::Walk iteration) const {
  return DescriptorAttr::get(
      context, std::nullopt, address, sweep.words(),
      sweep.fitTo(xdna::TileKind::Memory)->toAttribute(context),
      iteration.count == 1 ? nullptr
                           : DenseI64ArrayAttr::get(context, {iteration.count, iteration.step}),
      acquire, release);
}

class TaskList::InputBuilder {
public:
  InputBuilder(TaskList &list, const InputStream &stream)
      : list(list), stream(stream), path(fabric::inputPath(stream.port)),
        column(stream.port == Port::Row ? fabric::feederOfRow(stream.index) : stream.index),
        ring(stream.port == Port::Row ? list.memory.rowRing : list.memory.columnRing) {
    for (const Move &move : stream.moves)
      starts.push_back(std::exchange(words, words + move.sweep.words()));
  }

  void run() {
    if (stream.passes > 1)
      addResident();
    else
      addRing();
    for (const ShimTask &task : coverWithTasks(list.context, stream.moves)) {
      // A chunk moves on only when it is full, so all tasks that fill it are due together.
      Task &added = add(xdna::shimTile(column), path.shim, orderAt(task.firstWord / chunk * chunk),
                        task.chain, task.runs);
      added.order.isShim = true;
      added.dependent = task.dependent;
    }
  }

private:
  Order orderAt(int64_t word) const {
    return {stream.positions[upper_bound(starts, word) - starts.begin() - 1], stream.port, word,
            false};
  }

  Task &add(xdna::TileId tile, xdna::Channel channel, Order order, ArrayRef<DescriptorAttr> chain,
            int64_t runs) {
    return list.tasks.emplace_back(Task{.order = order,
                                        .channel = ChannelAttr::get(list.context, tile, channel),
                                        .chain = to_vector(chain),
                                        .runs = runs,
                                        .unobserved = stream.unobserved});
  }

  void addRing() {
    const MemoryTileNeeds &needs = list.memory.needs;
    int64_t slotWords = (stream.port == Port::Row ? needs.rowBytes : needs.columnBytes) /
                        fabric::kRingSlots / kWordBytes;
    auto [free, full] = fabric::ringLocks(stream.port, list.memory.parity);
    auto pass = [&](int64_t first, int64_t length, int64_t runs) {
      Sweep slot = Sweep::linear(0, length);
      int64_t address = ring + first % fabric::kRingSlots * slotWords * kWordBytes;
      Sweep::Walk iteration{runs > 1 ? fabric::kRingSlots : 1, slotWords};
      Order order = orderAt(first * chunk);
      xdna::TileId tile = xdna::memoryTile(column);
      add(tile, path.fill, order, list.slotDescriptor(address, slot, free, full, iteration), runs);
      add(tile, path.drain, order, list.slotDescriptor(address, slot, full, free, iteration), runs);
    };
    chunk = chooseChunkWords(words, slotWords);
    int64_t chunks = words / chunk;
    for (int64_t first = 0; first < chunks; first += kMaxRuns)
      pass(first, chunk, std::min(kMaxRuns, chunks - first));
    if (words % chunk != 0)
      pass(chunks, words % chunk, 1);
  }

  /// A ring of one panel. The first pass waits for each slot, and the last one frees it for the
  /// next panel; those between need no locks.
  void addResident() {
    constexpr int64_t kSlots = fabric::kRingSlots;
    auto [free, full] = fabric::ringLocks(stream.port, list.memory.parity);
    chunk = stream.panelWords / kSlots;
    Sweep slot = Sweep::linear(0, chunk);
    Sweep::Walk iteration{kSlots, chunk};
    xdna::TileId tile = xdna::memoryTile(column);
    for (int64_t panel = 0; panel < words / stream.panelWords; ++panel) {
      auto startOf = [&](int64_t pass) {
        return Order{stream.passPositions[panel * stream.passes + pass], stream.port,
                     panel * stream.panelWords, false};
      };
      add(tile, path.fill, startOf(0), list.slotDescriptor(ring, slot, free, full, iteration),
          kSlots);
      add(tile, path.drain, startOf(0), list.slotDescriptor(ring, slot, full, {}, iteration),
          kSlots);
      for (int64_t pass = 1; pass < stream.passes - 1; pass += kMaxRuns)
        add(tile, path.drain, startOf(pass),
            list.slotDescriptor(ring, Sweep::linear(0, stream.panelWords), {}, {}),
            std::min(kMaxRuns, stream.passes - 1 - pass));
      add(tile, path.drain, startOf(stream.passes - 1),
          list.slotDescriptor(ring, slot, {}, free, iteration), kSlots);
    }
  }

  TaskList &list;
  const InputStream &stream;
  const fabric::InputPath &path;
  int column;
  int64_t ring;
  /// For each move, the words before it.
  std::vector<int64_t> starts;
  int64_t words = 0, chunk = 1;
};

void TaskList::add(const InputStream &stream) {
  if (!stream.moves.empty())
    InputBuilder(*this, stream).run();
}

void TaskList::sendInTurn(ArrayRef<Result> results, Task &join, std::vector<Move> &moves) const {
  for (auto [row, result] : enumerate(results)) {
    auto [free, full] = fabric::outputLocks(int(row));
    join.chain.push_back(slotDescriptor(outputSlot(int64_t(row)), result.kept, full, free));
    moves.push_back(result.move);
  }
}

/// A descriptor takes one lock and gives one. So the first line goes piece by piece to take each
/// core's slot, and the last line to give them back.
void TaskList::sendInterleaved(ArrayRef<Result> results, Task &join,
                               std::vector<Move> &moves) const {
  const Move &first = results.front().move;
  int64_t rows = std::ssize(results), run = first.sweep.walks.front().count;
  int64_t lines = first.sweep.words() / run;
  Sweep piece = Sweep::linear(0, run), middle = piece;
  middle.repeat(rows, memory.needs.outputSlotBytes / kWordBytes);
  middle.repeat(lines - 2, run);
  for (int row : seq(int(rows)))
    join.chain.push_back(slotDescriptor(outputSlot(row), piece, fabric::outputLocks(row).full, {}));
  join.chain.push_back(slotDescriptor(outputSlot(0) + run * kWordBytes, middle, {}, {}));
  for (int row : seq(int(rows)))
    join.chain.push_back(slotDescriptor(outputSlot(row) + (lines - 1) * run * kWordBytes, piece, {},
                                        fabric::outputLocks(row).free));

  Move whole{first.buffer, Sweep::linear(first.sweep.offset, rows * run)};
  for (Sweep::Walk walk : drop_begin(first.sweep.walks))
    whole.sweep.repeat(walk.count, walk.step);
  moves.push_back(whole);
}

void TaskList::add(const OutputStream &stream) {
  xdna::TileId tile = xdna::memoryTile(stream.column);
  auto orderOf = [&](int64_t step, bool isShim) {
    return Order{stream.positions[step], Port::Output, 0, isShim};
  };
  int64_t steps = std::ssize(stream.positions);

  for (int64_t step = 0; step < steps; step += kMaxRuns) {
    for (int row = 0; row < stream.rows; ++row) {
      auto [free, full] = fabric::outputLocks(row);
      tasks.push_back(
          {orderOf(step, false),
           ChannelAttr::get(context, tile, fabric::collectChannel(row)),
           {slotDescriptor(outputSlot(row), Sweep::linear(0, stream.wordsSent), free, full)},
           std::min(kMaxRuns, steps - step)});
    }
  }

  std::vector<Move> moves;
  std::vector<int64_t> stepStarts;
  int64_t words = 0;
  for (int64_t step = 0; step < steps; ++step) {
    Task join{orderOf(step, false), ChannelAttr::get(context, tile, fabric::kJoinChannel)};
    stepStarts.push_back(words);
    ArrayRef<Result> results = ArrayRef(stream.results).slice(step * stream.rows, stream.rows);
    if (stream.interleaves && liesSideBySide(results))
      sendInterleaved(results, join, moves);
    else
      sendInTurn(results, join, moves);
    for (const Result &result : results)
      words += result.kept.words();
    if (step > 0 && tasks.back().chain == join.chain && tasks.back().runs < kMaxRuns)
      ++tasks.back().runs;
    else
      tasks.push_back(join);
  }

  auto shim = ChannelAttr::get(context, xdna::shimTile(stream.column), fabric::kShimOutputChannel);
  for (const ShimTask &task : coverWithTasks(context, moves))
    tasks.push_back(
        {orderOf(upper_bound(stepStarts, task.firstWord) - stepStarts.begin() - 1, true), shim,
         to_vector(task.chain), task.runs});
}

void TaskList::emit(ImplicitLocOpBuilder &builder) {
  stable_sort(tasks, [](const Task &lhs, const Task &rhs) { return lhs.order < rhs.order; });
  for (const Task &task : tasks)
    TaskOp::create(builder, task.channel, task.runs,
                   builder.getArrayAttr(to_vector_of<Attribute>(task.chain)), task.dependent,
                   task.unobserved);
}
