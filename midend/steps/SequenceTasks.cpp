// Turns the tasks of each phase into the command processor's writes and waits.

#include "midend/Passes.h"
#include "midend/array/Fabric.h"

#include <deque>

namespace deploy::array {
#define GEN_PASS_DEF_SEQUENCETASKS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::TileKind;

namespace {

/// A shim descriptor's length and address. The address is patched after every change, and aiebu
/// takes a patch only for words that a block write has covered (Xilinx/mlir-aie, pull request
/// 3559).
constexpr uint64_t kShimHeadWords = 0b111;
/// A phase seldom takes less than this share of its estimate.
constexpr double kSureShare = 0.75;

/// What the command processor knows of one channel, at the point in the stream that has been
/// reached.
class ChannelState {
public:
  ChannelState(ChannelAttr channel, bool isConservative)
      : channel(channel), isConservative(isConservative), kind(channel.tile().kind()),
        pool(fabric::descriptorPool(kind, channel.channel())), descriptors(pool.count) {}

  /// Writes a task's descriptors and gives the first, unless that would take a wait. If the task
  /// `isAhead`, they stay free, and only spare it the writing later.
  std::optional<int> tryPrepare(ImplicitLocOpBuilder &b, TaskOp task, bool isAhead = false);
  int prepare(ImplicitLocOpBuilder &b, TaskOp task);
  bool hasRoom() const { return pushed - finished < xdna::kTaskQueueDepth; }
  /// For the task that was prepared last.
  void push(ImplicitLocOpBuilder &b, TaskOp task, int descriptor);

  int64_t tasksPushed() const { return pushed; }
  /// Waits until this many tasks are over.
  void await(ImplicitLocOpBuilder &b, int64_t count);
  /// Notes that they are, for a reason that the caller knows.
  void assumeFinished(int64_t count);

private:
  struct Descriptor {
    /// Empty while unknown.
    std::vector<uint32_t> words;
    std::optional<Buffer> buffer;
    /// It is free once this many tasks are over.
    int64_t busyUntil = 0;
  };

  uint64_t changedWords(const Descriptor &old, const Descriptor &wanted) const;

  ChannelAttr channel;
  /// Every task writes its descriptors whole, and a poll waits until the channel is idle.
  bool isConservative;
  TileKind kind;
  fabric::DescriptorPool pool;
  SmallVector<Descriptor> descriptors;
  int64_t pushed = 0, finished = 0;
  /// Those of the tasks that are not known to be over.
  std::deque<PushOp> pushes;
};

uint64_t ChannelState::changedWords(const Descriptor &old, const Descriptor &wanted) const {
  uint64_t all = llvm::maskTrailingOnes<uint64_t>(wanted.words.size()), changed = 0;
  if (old.words.empty() || isConservative)
    return all;
  if (old.buffer != wanted.buffer)
    changed = kShimHeadWords;
  for (size_t word : seq(wanted.words.size()))
    changed |= uint64_t{old.words[word] != wanted.words[word]} << word;
  return changed != 0 && kind == TileKind::Shim ? changed | kShimHeadWords : changed;
}

std::optional<int> ChannelState::tryPrepare(ImplicitLocOpBuilder &b, TaskOp task, bool isAhead) {
  struct Link {
    DescriptorAttr descriptor;
    int index;
    std::optional<int> next;
    uint64_t changed;
    Descriptor contents;
  };
  // From the end of the chain, since each descriptor holds the number of the next.
  SmallVector<Link, 4> links;
  std::optional<int> next;
  for (Attribute element : reverse(task.getChain().getValue())) {
    auto descriptor = cast<DescriptorAttr>(element);
    xdna::Descriptor hardware = descriptor.toHardware(kind, next);
    Descriptor wanted{encode(kind, hardware), descriptor.getBuffer(), pushed + 1};
    std::optional<Link> best;
    auto rank = [&](const Link &link) {
      return std::pair(kind == TileKind::Shim ? std::bit_width(link.changed)
                                              : std::popcount(link.changed),
                       descriptors[link.index].busyUntil);
    };
    for (int index : seq(pool.count)) {
      Link link{descriptor, index, next,
                changedWords(descriptor.getShift() ? Descriptor() : descriptors[index], wanted)};
      bool isUsable = (link.changed == 0 || descriptors[index].busyUntil <= finished) &&
                      none_of(links, [&](const Link &other) { return other.index == index; });
      if (isUsable && (!best || rank(link) < rank(*best)))
        best = link;
    }
    if (!best)
      return std::nullopt;
    if (isAhead)
      wanted.busyUntil = descriptors[best->index].busyUntil;
    else // The DMA counts its iterations in the descriptor itself.
      setCurrentIteration(kind, wanted.words, task.getRuns() % hardware.iteration.size);
    // Only the host knows where a run-time scalar leaves it.
    if (descriptor.getShift() || task.getCount())
      wanted.words.clear();
    best->contents = std::move(wanted);
    links.push_back(*best);
    next = pool.first + best->index;
  }
  for (Link &link : links) {
    if (link.changed != 0)
      SetDescriptorOp::create(b, channel, pool.first + link.index, link.descriptor,
                              link.next ? b.getI64IntegerAttr(*link.next) : nullptr, link.changed);
    descriptors[link.index] = std::move(link.contents);
  }
  return next;
}

int ChannelState::prepare(ImplicitLocOpBuilder &b, TaskOp task) {
  for (;; await(b, finished + 1))
    if (std::optional<int> first = tryPrepare(b, task))
      return *first;
}

void ChannelState::push(ImplicitLocOpBuilder &b, TaskOp task, int descriptor) {
  // The task that runs has left the queue. It is counted all the same: nothing shows when it left.
  if (!hasRoom())
    await(b, kind == TileKind::Shim ? finished + 1 : pushed - xdna::kTaskQueueDepth / 2);
  pushes.push_back(
      PushOp::create(b, channel, descriptor, task.getRuns(), task.getCountAttr(), /*token=*/false));
  ++pushed;
}

void ChannelState::await(ImplicitLocOpBuilder &b, int64_t count) {
  if (count <= finished)
    return;
  if (kind == TileKind::Shim) {
    pushes[count - finished - 1].setToken(true);
    AwaitTokenOp::create(b, channel);
    return assumeFinished(count);
  }
  auto left = isConservative ? 0 : int64_t(std::bit_floor(uint64_t(pushed - count)));
  AwaitQueueOp::create(b, channel, left);
  assumeFinished(pushed - left);
}

void ChannelState::assumeFinished(int64_t count) {
  for (; finished < count; ++finished)
    pushes.pop_front();
}

/// About what the stream takes for some steps, without the time for which it waits.
double microsecondsOf(iterator_range<Block::iterator> steps, const xdna::Costs &costs) {
  double sum = 0;
  for (Operation &op : steps) {
    if (auto set = dyn_cast<SetDescriptorOp>(op))
      sum += costs.blockWriteMicroseconds(std::bit_width(set.getChanged())) +
             (set.getDescriptor().getBuffer() ? costs.patchMicroseconds : 0);
    sum += isa<PushOp>(op) ? costs.writeMicroseconds : 0;
  }
  return sum;
}

/// Sequences one dispatch. It assumes nothing of what descriptors hold at the start.
class Sequencer {
public:
  explicit Sequencer(const Target &target)
      : isConservative(target.isConservative), costs(target.costs) {}

  /// `next` is null at the end of a dispatch.
  void add(PhaseOp phase, PhaseOp next, bool loadsProgram);
  /// Waits for all phases but the last `keep`.
  void finishPhases(ImplicitLocOpBuilder &b, size_t keep = 0);

private:
  /// How many tasks each channel had been given at the end of a phase.
  struct Mark {
    ChannelAttr channel;
    int64_t count;
    bool mustAwait;
  };
  using Prepared = DenseMap<Operation *, std::optional<int>>;

  ChannelState &stateOf(ChannelAttr channel) {
    return channels.try_emplace(channel, channel, isConservative).first->second;
  }
  Prepared startEarly(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks);
  void writeAhead(ImplicitLocOpBuilder &b, PhaseOp next, ArrayRef<TaskOp> tasks,
                  const Prepared &prepared);

  bool isConservative;
  xdna::Costs costs;
  /// About how long the last phase runs on once the stream has issued all its tasks.
  double spareMicroseconds = 0;
  DenseMap<Attribute, ChannelState> channels;
  std::deque<SmallVector<Mark>> unfinished;
};

/// Once a phase's results are in DRAM, everything that led to them is over.
void Sequencer::finishPhases(ImplicitLocOpBuilder &b, size_t keep) {
  for (; unfinished.size() > keep; unfinished.pop_front()) {
    for (const Mark &mark : unfinished.front())
      if (mark.mustAwait)
        stateOf(mark.channel).await(b, mark.count);
    for (const Mark &mark : unfinished.front())
      stateOf(mark.channel).assumeFinished(mark.count);
    FinishedOp::create(b);
  }
}

/// Does what can be done without a wait while the phase before is still running. A task maps to
/// nothing if it was started, and to its descriptor if it only needs its push.
Sequencer::Prepared Sequencer::startEarly(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks) {
  Prepared prepared;
  DenseSet<Attribute> stopped, polled;
  // A poll cannot count exactly, so it must not come after tasks that have to wait for this phase.
  for (const Mark &mark : unfinished.back()) {
    if (!mark.mustAwait || mark.channel.tile().kind() == TileKind::Shim)
      continue;
    if (mark.channel.getReads())
      stateOf(mark.channel).await(b, mark.count);
    else
      polled.insert(mark.channel);
  }
  for (TaskOp task : tasks) {
    if (stopped.contains(task.getChannel()))
      continue;
    ChannelState &state = stateOf(task.getChannel());
    std::optional<int> descriptor = state.tryPrepare(b, task);
    if (descriptor && !task.getDependent() && !polled.contains(task.getChannel()) &&
        state.hasRoom()) {
      state.push(b, task, *descriptor);
      prepared[task] = std::nullopt;
      continue;
    }
    if (descriptor)
      prepared[task] = descriptor;
    stopped.insert(task.getChannel());
  }
  return prepared;
}

/// A short phase cannot hide the next one's set-up. So while a long one runs, the stream also
/// writes the descriptors of the phase after next, on the channels that need no others before.
void Sequencer::writeAhead(ImplicitLocOpBuilder &b, PhaseOp next, ArrayRef<TaskOp> tasks,
                           const Prepared &prepared) {
  DenseSet<Attribute> taken;
  for (TaskOp task : tasks)
    if (!prepared.contains(task))
      taken.insert(task.getChannel());
  double spare = spareMicroseconds - microsecondsOf(*b.getInsertionBlock(), costs);
  for (TaskOp task : next.getOps<TaskOp>()) {
    Block::iterator last = std::prev(b.getInsertionPoint());
    if (spare > 0 && taken.insert(task.getChannel()).second)
      stateOf(task.getChannel()).tryPrepare(b, task, /*isAhead=*/true);
    spare -= microsecondsOf(make_range(std::next(last), b.getInsertionPoint()), costs);
  }
}

void Sequencer::add(PhaseOp phase, PhaseOp next, bool loadsProgram) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(phase.getLoc(), phase.getBody());
  SmallVector<TaskOp> tasks = to_vector(phase.getOps<TaskOp>());
  // Rings, their locks and scratch tensors are reused two phases later.
  SmallVector<LoadOverlayOp> overlays = to_vector(phase.getOps<LoadOverlayOp>());
  finishPhases(b, phase.getExclusive() || loadsProgram || !overlays.empty() ? 0 : 1);
  for (LoadOverlayOp overlay : overlays)
    overlay->moveBefore(phase.getBody(), phase.getBody()->end());
  if (loadsProgram)
    LoadProgramOp::create(b, phase.getProgram());

  Prepared prepared;
  if (!unfinished.empty() && any_of(tasks, [](TaskOp task) { return task.getDependent(); })) {
    prepared = startEarly(b, tasks);
    if (next)
      writeAhead(b, next, tasks, prepared);
    finishPhases(b);
  }
  size_t beforeStart = phase.getBody()->getOperations().size();
  llvm::MapVector<Attribute, bool> used;
  for (TaskOp task : tasks) {
    ChannelAttr channel = task.getChannel();
    ChannelState &state = stateOf(channel);
    if (auto early = prepared.find(task); early == prepared.end())
      state.push(b, task, state.prepare(b, task));
    else if (early->second)
      state.push(b, task, *early->second);
    // What the memory tile has sent on, the shim has fetched.
    bool isShim = channel.tile().kind() == TileKind::Shim;
    used[channel] |= isShim ? !channel.getReads() : task.getUnobserved();
  }
  unfinished.push_back(map_to_vector(used, [&](const auto &entry) {
    auto channel = cast<ChannelAttr>(entry.first);
    return Mark{channel, stateOf(channel).tasksPushed(), entry.second};
  }));
  auto issuing = drop_begin(*phase.getBody(), beforeStart);
  // Where the stream has to wait between tasks, little is left to run after the last.
  spareMicroseconds = any_of(issuing, IsaPred<AwaitTokenOp, AwaitQueueOp>)
                          ? 0
                          : kSureShare * costs.toMicroseconds(double(phase.getCycles())) -
                                microsecondsOf(issuing, costs);
  for (TaskOp task : tasks)
    task.erase();
}

LogicalResult checkTasks(func::FuncOp function) {
  if (!function.getOps<tile::NestOp>().empty() || !function.getOps<LayerOp>().empty())
    return function.emitOpError("needs --tile-issue-tasks first");
  for (PhaseOp phase : function.getOps<PhaseOp>()) {
    for (TaskOp task : phase.getOps<TaskOp>()) {
      ChannelAttr channel = task.getChannel();
      int64_t links = std::ssize(task.getChain());
      if (links == 0 ||
          links > fabric::descriptorPool(channel.tile().kind(), channel.channel()).count)
        return task.emitOpError(
            "has a chain that is empty, or longer than its channel has descriptors");
    }
  }
  return success();
}

struct SequenceTasksPass : array::impl::SequenceTasksBase<SequenceTasksPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkTasks(getOperation())))
      return signalPassFailure();
    SmallVector<PhaseOp> phases = to_vector(getOperation().getOps<PhaseOp>());
    Target target = Target::of(getOperation());
    // With several programs, a dispatch may find any of them in the cores.
    auto programs = getOperation()->getParentOfType<ModuleOp>().getOps<ProgramOp>();
    bool reloads = reloadPrograms || llvm::hasNItemsOrMore(programs, 2);
    Sequencer sequencer(target);
    for (auto [index, phase] : enumerate(phases)) {
      bool isLast = index + 1 == phases.size() || phases[index + 1].getBeginsDispatch();
      sequencer.add(phase, isLast ? nullptr : phases[index + 1],
                    phase.getBoots() && (reloads || !phase.getBeginsDispatch()));
      if (isLast) {
        auto builder = ImplicitLocOpBuilder::atBlockEnd(phase.getLoc(), phase.getBody());
        sequencer.finishPhases(builder);
        sequencer = Sequencer(target);
      }
    }
  }
};

} // namespace
