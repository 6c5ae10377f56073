// Turns the tasks of each phase into the command processor's writes and waits.

#include "midend/Passes.h"
#include "midend/steps/ChannelState.h"

#include <set>

namespace deploy::array {
#define GEN_PASS_DEF_SEQUENCETASKS
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using xdna::TileKind;

namespace {

/// A phase seldom takes less than this share of its estimate.
constexpr double kSureShare = 0.75;

/// During a shorter phase, polls for room in the queues would cost more than they gain.
constexpr double kLongPhaseMicroseconds = 15;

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

bool isShim(ChannelAttr channel) { return channel.tile().kind() == TileKind::Shim; }

bool fillsRing(ChannelAttr channel) {
  return any_of(std::array{fabric::kRowPath, fabric::kColumnPath},
                [&](const fabric::InputPath &path) {
                  return channel.channel() == (isShim(channel) ? path.shim : path.fill);
                });
}

/// A wait for the end of a phase's results in each column's shards, as the count of a lock.
using Arrivals = std::array<int64_t, xdna::kColumns>;

/// Lets each core's last results in a shard release a lock, so that one poll stands for four.
Arrivals countArrivals(PhaseOp phase, int lock) {
  llvm::MapVector<Attribute, TaskOp> last;
  for (TaskOp task : phase.getOps<TaskOp>())
    if (task.getUnobserved() && !task.getChannel().getReads() && !isShim(task.getChannel()))
      last[task.getChannel()] = task;
  Arrivals arrivals = {};
  for (TaskOp task : llvm::make_second_range(last))
    arrivals[task.getChannel().getColumn()] +=
        task.getCount() ? xdna::kMaxLockValue + 1 : task.getRuns();
  for (int64_t &count : arrivals)
    count = count <= xdna::kMaxLockValue ? count : 0;
  for (TaskOp task : llvm::make_second_range(last)) {
    if (arrivals[task.getChannel().getColumn()] == 0)
      continue;
    SmallVector<Attribute> chain(task.getChain().getValue());
    auto end = cast<DescriptorAttr>(chain.back());
    chain.back() = DescriptorAttr::get(phase.getContext(), end.getBuffer(), end.getAddress(),
                                       end.getWords(), end.getDimensions(), end.getIteration(),
                                       end.getAcquire(), lock, end.getShift(), end.getLength());
    task.setChainAttr(ArrayAttr::get(phase.getContext(), chain));
  }
  return arrivals;
}

/// Sequences one dispatch. It assumes nothing of what descriptors hold at the start.
class Sequencer {
public:
  explicit Sequencer(const Target &target)
      : isConservative(target.isConservative), costs(target.costs) {}

  /// `next` is null at the end of a dispatch.
  void add(PhaseOp phase, PhaseOp next, bool loadsProgram);
  /// Ends the dispatch. The host reads its results, so tokens must show that they are in DRAM.
  void finish(ImplicitLocOpBuilder &b) { finishPhases(b, 0, /*byTokens=*/true); }

private:
  /// How many tasks each channel had been given at the end of a phase.
  struct Mark {
    ChannelAttr channel;
    int64_t count;
    bool mustAwait;
  };
  struct Unfinished {
    SmallVector<Mark> marks;
    int lock;
    Arrivals arrivals;
  };
  using Prepared = DenseMap<Operation *, std::optional<int>>;

  /// Waits for all phases but the last `keep`.
  void finishPhases(ImplicitLocOpBuilder &b, size_t keep = 0, bool byTokens = false);
  void awaitPreparations(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks,
                         const Prepared *early = nullptr);
  void issue(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks, const Prepared &prepared);
  SmallVector<Mark> marksOf(ArrayRef<TaskOp> tasks, const Arrivals &arrivals);
  /// Those of a phase, which is the one that is added or the next.
  Arrivals arrivalsOf(PhaseOp phase, int64_t number);
  ChannelState &stateOf(ChannelAttr channel) {
    return channels.try_emplace(channel, channel, isConservative).first->second;
  }
  Prepared startEarly(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks);
  void fetchAhead(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks, Prepared &prepared);
  void writeAhead(ImplicitLocOpBuilder &b, PhaseOp next, ArrayRef<TaskOp> tasks,
                  const Prepared &prepared);

  bool isConservative;
  xdna::Costs costs;
  /// About how long the last phase runs on once the stream has issued all its tasks.
  double spareMicroseconds = 0;
  bool wasLong = false;
  DenseMap<Attribute, ChannelState> channels;
  std::deque<Unfinished> unfinished;
  int64_t added = 0;
  DenseMap<Operation *, Arrivals> counted;
};

/// Once a phase's results have arrived, everything that led to them is over.
void Sequencer::finishPhases(ImplicitLocOpBuilder &b, size_t keep, bool byTokens) {
  for (; unfinished.size() > keep; unfinished.pop_front()) {
    const auto &[marks, lock, arrivals] = unfinished.front();
    for (auto [column, count] : enumerate(arrivals))
      if (count > 0)
        AwaitLockOp::create(b, column, lock, count);
    for (const Mark &mark : marks) {
      ChannelState &state = stateOf(mark.channel);
      // Only an idle shim is known to have written everything.
      if (mark.mustAwait && isShim(mark.channel) && (byTokens || state.tasksPushed() > mark.count))
        state.awaitToken(b, mark.count);
      else if (mark.mustAwait)
        state.await(b, mark.count);
    }
    for (const Mark &mark : marks)
      stateOf(mark.channel).assumeFinished(mark.count);
    FinishedOp::create(b);
  }
}

/// With `early`, only for the transfers of which both ends have been started.
void Sequencer::awaitPreparations(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks,
                                  const Prepared *early) {
  // A column has a route from its shim, and one between two channels of its memory tile.
  auto routeOf = [](ChannelAttr channel) {
    return std::pair(channel.getColumn(),
                     !isShim(channel) && channel.channel().index == fabric::kHaloSink.index);
  };
  auto preparing = make_filter_range(tasks, [](TaskOp task) { return task.getPrepares(); });
  std::set<std::pair<int64_t, bool>> late;
  for (TaskOp task : preparing)
    if (early && (!early->contains(task) || early->at(task)))
      late.insert(routeOf(task.getChannel()));
  for (TaskOp task : preparing)
    if (ChannelState &state = stateOf(task.getChannel());
        !task.getChannel().getReads() && !late.contains(routeOf(task.getChannel())))
      state.await(b, state.tasksPushed());
}

/// Does what can be done without a wait while the phase before is still running. A task maps to
/// nothing if it was started, and to its descriptor if it only needs its push.
Sequencer::Prepared Sequencer::startEarly(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks) {
  Prepared prepared;
  DenseSet<Attribute> stopped, polled;
  // A poll cannot count exactly, so it must not come after tasks that have to wait for this phase.
  for (const Mark &mark : unfinished.back().marks) {
    if (!mark.mustAwait || (isShim(mark.channel) && isConservative))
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

/// Starts the fetches that found their queues or descriptors taken by the last phase, as its tasks
/// end. It never waits for a task of this phase, which may need others that have not been started.
void Sequencer::fetchAhead(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks, Prepared &prepared) {
  DenseMap<Attribute, int64_t> earlier;
  for (const Mark &mark : unfinished.back().marks)
    if (!mark.mustAwait)
      earlier[mark.channel] = mark.count;
  for (TaskOp task : tasks) {
    auto early = prepared.find(task);
    ChannelAttr channel = task.getChannel();
    if ((early != prepared.end() && !early->second) || !earlier.contains(channel))
      continue;
    ChannelState &state = stateOf(channel);
    const bool fetches =
        fillsRing(channel) && !task.getUnobserved() && !task.getDependent() && !task.getPrepares();
    std::optional<int> descriptor = prepared.lookup(task);
    auto isReady = [&] {
      if (!descriptor)
        descriptor = state.tryPrepare(b, task);
      if (descriptor)
        prepared[task] = descriptor;
      return descriptor && state.hasRoom();
    };
    bool goesOn = fetches;
    while (goesOn && !isReady())
      goesOn = state.tryAwaitMore(b, earlier[channel]);
    if (!goesOn) {
      earlier.erase(channel);
      continue;
    }
    state.push(b, task, *descriptor);
    prepared[task] = std::nullopt;
  }
}

/// The tasks that prepare come first.
void Sequencer::issue(ImplicitLocOpBuilder &b, ArrayRef<TaskOp> tasks, const Prepared &prepared) {
  bool isPrepared = false;
  for (TaskOp task : tasks) {
    if (task.getDependent() && !task.getPrepares() && !std::exchange(isPrepared, true))
      awaitPreparations(b, tasks);
    ChannelState &state = stateOf(task.getChannel());
    if (auto early = prepared.find(task); early == prepared.end())
      state.push(b, task, state.prepare(b, task));
    else if (early->second)
      state.push(b, task, *early->second);
  }
}

SmallVector<Sequencer::Mark> Sequencer::marksOf(ArrayRef<TaskOp> tasks, const Arrivals &arrivals) {
  llvm::MapVector<Attribute, bool> used;
  for (TaskOp task : tasks) {
    ChannelAttr channel = task.getChannel();
    bool isCounted = !channel.getReads() && arrivals[channel.getColumn()] > 0;
    // What the memory tile has sent on, the shim has fetched.
    used[channel] |= isShim(channel) ? !channel.getReads() : task.getUnobserved() && !isCounted;
  }
  return map_to_vector(used, [&](const auto &entry) {
    auto channel = cast<ChannelAttr>(entry.first);
    return Mark{channel, stateOf(channel).tasksPushed(), entry.second};
  });
}

Arrivals Sequencer::arrivalsOf(PhaseOp phase, int64_t number) {
  auto [entry, isNew] = counted.try_emplace(phase);
  if (isNew && !isConservative)
    entry->second = countArrivals(phase, fabric::arrivalLock(int(number % 2)));
  return entry->second;
}

void Sequencer::add(PhaseOp phase, PhaseOp next, bool loadsProgram) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(phase.getLoc(), phase.getBody());
  SmallVector<TaskOp> tasks = to_vector(phase.getOps<TaskOp>());
  int64_t number = added++;
  Arrivals arrivals = arrivalsOf(phase, number);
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
    if (next) {
      arrivalsOf(next, number + 1);
      writeAhead(b, next, tasks, prepared);
    }
    if (wasLong && !isConservative)
      fetchAhead(b, tasks, prepared);
    awaitPreparations(b, tasks, &prepared);
    finishPhases(b);
  }
  size_t beforeStart = phase.getBody()->getOperations().size();
  issue(b, tasks, prepared);
  unfinished.push_back({marksOf(tasks, arrivals), fabric::arrivalLock(int(number % 2)), arrivals});
  auto issuing = drop_begin(*phase.getBody(), beforeStart);
  // Where the stream has to wait between tasks, little is left to run after the last.
  auto isPaced = [](Operation &op) {
    auto poll = dyn_cast<AwaitQueueOp>(op);
    return poll ? poll.getLeft() > 0 : isa<AwaitTokenOp>(op);
  };
  const double planned = costs.toMicroseconds(double(phase.getCycles()));
  wasLong = planned > kLongPhaseMicroseconds;
  spareMicroseconds =
      any_of(issuing, isPaced) ? 0 : kSureShare * planned - microsecondsOf(issuing, costs);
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
        sequencer.finish(builder);
        sequencer = Sequencer(target);
      }
    }
  }
};

} // namespace
