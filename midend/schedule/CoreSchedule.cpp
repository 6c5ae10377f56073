// Orders a core's transfers and kernel calls for one layer.

#include "midend/schedule/CoreSchedule.h"

#include "midend/kernel/Script.h"

#include <deque>

using namespace llvm;
using namespace deploy;
using namespace deploy::array;

namespace {

/// Makes a list of distinct values, and gives each value's place in it.
template <typename T>
class Interner {
public:
  int operator()(const T &value) {
    auto [entry, isNew] = indices.try_emplace(value, int(values.size()));
    if (isNew)
      values.push_back(value);
    return entry->second;
  }
  std::vector<T> values;

private:
  std::map<T, int> indices;
};

/// A transfer's use of its buffer.
struct Occupation {
  int64_t buffer = 0;
  /// The first call before which it may start. For a result, the first call that writes it.
  int64_t earliest = 0;
};

/// Walks through a layer's steps, and lists the calls and the transfers that they take.
class StepWalker {
public:
  StepWalker(const TiledLayer &layer, CoreSchedule &schedule)
      : layer(layer), plan(layer.plan), schedule(schedule), slots(plan.slots.size()),
        lastRun(plan.stages.size(), kNever) {}

  void run();

  /// Indices into CoreSchedule::calls.
  std::vector<int> calls;
  /// Beside CoreSchedule::transfers.
  std::array<std::vector<Occupation>, 3> occupations;

private:
  static constexpr int64_t kNever = -1;

  struct SlotState {
    int64_t tile = kNever;
    int64_t buffer = -1;
    /// For each buffer, the number of calls up to and including the last that used it.
    std::array<int64_t, 2> busyUntil = {0, 0};
    /// For each buffer, its latest transfer.
    std::array<size_t, 2> transfer = {0, 0};
  };

  /// Changes whenever the step along one of `dims` does.
  int64_t tileNumber(DimSet dims) const;
  void acquire(int slot, bool resumes);
  void runStage(int index, bool isFirst);
  bool advance();

  const TiledLayer &layer;
  const Plan &plan;
  CoreSchedule &schedule;
  Shape step;
  SmallVector<SlotState> slots;
  Shape lastRun;
  std::map<Shape, std::vector<int>> knownCalls;
};

int64_t StepWalker::tileNumber(DimSet dims) const {
  int64_t number = 0, upToInnermost = 0;
  for (int64_t dim : layer.tiling.order) {
    if (layer.isInLoop(dims, dim))
      number = number * layer.steps[dim] + step[dim];
    if (contains(dims, dim) && layer.steps[dim] > 1)
      upToInnermost = number;
  }
  return upToInnermost;
}

/// Moves on to the slot's next buffer if this step has another tile of it. Sums that the
/// stage `resumes` are there already.
void StepWalker::acquire(int index, bool resumes) {
  const Slot &slot = plan.slots[index];
  SlotState &state = slots[index];
  int64_t tile = tileNumber(layer.reloadDims(slot));
  if (std::exchange(state.tile, tile) == tile)
    return;
  state.buffer = (state.buffer + 1) % layer.depthOf(index);
  if (slot.kind == Slot::Kind::Temporary || resumes)
    return;
  auto port = static_cast<int>(layer.portOf(slot));
  state.transfer[state.buffer] = schedule.transfers[port].size();
  schedule.transfers[port].push_back({index, step, std::ssize(calls)});
  occupations[port].push_back(
      {state.buffer, slot.isLoaded() ? state.busyUntil[state.buffer] : std::ssize(calls)});
}

void StepWalker::runStage(int index, bool isFirst) {
  const Stage &stage = plan.stages[index];
  SmallVector<int> operands = stage.inputs;
  if (stage.kind != Stage::Kind::Clear)
    operands.push_back(stage.output);
  bool accumulate = stage.continues || (stage.gathers && !isFirst);
  Shape extent = layer.extentAt(step), key = extent;
  key.append({index, accumulate});
  for (int slot : operands) {
    acquire(slot, accumulate && slot == stage.output);
    key.push_back(slots[slot].buffer);
  }

  auto [known, isNew] = knownCalls.try_emplace(key);
  if (isNew) {
    for (kernel::Call call : layer.callsOf(stage, extent)) {
      call.accumulate = accumulate;
      for (auto [operand, slot] : zip_equal(call.operands, operands))
        operand.address += schedule.memory.addresses[slot][slots[slot].buffer];
      known->second.push_back(int(schedule.calls.size()));
      schedule.calls.push_back({index, call});
    }
  }
  append_range(calls, known->second);
  for (int slot : operands)
    slots[slot].busyUntil[slots[slot].buffer] = std::ssize(calls);
  if (const SlotState &result = slots[plan.result]; stage.output == plan.result)
    schedule.transfers[static_cast<int>(Port::Output)][result.transfer[result.buffer]].position =
        std::ssize(calls) - 1;
}

bool StepWalker::advance() {
  for (int64_t dim : reverse(layer.tiling.order)) {
    if (++step[dim] < layer.steps[dim])
      return true;
    step[dim] = 0;
  }
  return false;
}

void StepWalker::run() {
  step.assign(plan.sizes.size(), 0);
  Shape streamed = toDims(plan.roles.streamed);
  do {
    bool isFirst = all_of(streamed, [&](int64_t dim) { return step[dim] == 0; });
    bool isLast = all_of(streamed, [&](int64_t dim) { return step[dim] + 1 == layer.steps[dim]; });
    for (auto [index, stage] : enumerate(plan.stages)) {
      if (stage.isEpilogue && !isLast)
        continue;
      int64_t tile = tileNumber(layer.redoDims(stage));
      if (std::exchange(lastRun[index], tile) != tile)
        runStage(int(index), isFirst);
    }
  } while (advance());
}

/// Puts starts and waits between the calls.
class Lineariser {
public:
  Lineariser(const TiledLayer &layer, const CoreSchedule &schedule, const StepWalker &walker,
             Interner<Command> &intern)
      : layer(layer), schedule(schedule), walker(walker), intern(intern) {}

  std::vector<int> run();

private:
  /// Counts of the port's transfers.
  struct Progress {
    size_t started = 0, awaited = 0;
    int64_t queued = 0;
  };

  Progress &progressOn(Port port) { return progress[static_cast<int>(port)]; }
  const Occupation &occupation(Port port, size_t index) const {
    return walker.occupations[static_cast<int>(port)][index];
  }
  /// Slices take a second task, which drops those of the rows above.
  int64_t tasksFor(const Transfer &transfer) const {
    return layer.slicesOf(layer.plan.slots[transfer.slot]) > 1 ? 2 : 1;
  }
  void start(Port port);
  void wait(Port port);
  void startLoads(Port port, int64_t position);

  const TiledLayer &layer;
  const CoreSchedule &schedule;
  const StepWalker &walker;
  Interner<Command> &intern;
  std::array<Progress, 3> progress;
  std::vector<int> script;
};

void Lineariser::start(Port port) {
  size_t index = progressOn(port).started++;
  const Transfer &transfer = schedule.on(port)[index];
  progressOn(port).queued += tasksFor(transfer);
  script.push_back(intern({Command::Kind::Start, transfer.slot, occupation(port, index).buffer}));
}

void Lineariser::wait(Port port) {
  const Transfer &transfer = schedule.on(port)[progressOn(port).awaited++];
  progressOn(port).queued -= tasksFor(transfer);
  script.push_back(intern({Command::Kind::Wait, transfer.slot}));
}

void Lineariser::startLoads(Port port, int64_t position) {
  Progress &state = progressOn(port);
  const std::vector<Transfer> &transfers = schedule.on(port);
  while (state.started < transfers.size() && occupation(port, state.started).earliest <= position) {
    const Transfer &next = transfers[state.started];
    if (state.queued + tasksFor(next) <= xdna::kTaskQueueDepth)
      start(port);
    else if (next.position == position)
      wait(port);
    else
      return;
  }
}

std::vector<int> Lineariser::run() {
  const std::vector<Transfer> &results = schedule.on(Port::Output);
  Progress &sent = progressOn(Port::Output);
  auto depth = size_t(layer.depthOf(layer.plan.result));
  size_t begun = 0;
  for (auto [index, call] : enumerate(walker.calls)) {
    auto position = int64_t(index);
    for (Port port : {Port::Row, Port::Column})
      startLoads(port, position);
    for (Port port : {Port::Row, Port::Column}) {
      Progress &state = progressOn(port);
      while (state.awaited < state.started && schedule.on(port)[state.awaited].position <= position)
        wait(port);
    }
    if (begun < results.size() && occupation(Port::Output, begun).earliest == position) {
      if (begun - sent.awaited == depth)
        wait(Port::Output);
      ++begun;
    }
    script.push_back(intern({Command::Kind::Run, call}));
    if (results[sent.started].position == position)
      start(Port::Output);
  }
  while (sent.awaited < sent.started)
    wait(Port::Output);
  return std::move(script);
}

/// Replaces runs of a repeated sequence by loops: short periods first, then the periods that those
/// loops make. Each pass is linear in the length that is left.
void rollUp(std::vector<int> &script, Interner<Command> &intern) {
  constexpr size_t kLongestPeriod = 256;
  // A loop of fewer commands than this saves less room than it costs time.
  constexpr size_t kFewestSaved = 4;
  std::vector<int> depths;
  for (size_t period = 1; period <= std::min(kLongestPeriod, script.size() / 2); ++period) {
    std::vector<int> rolled;
    size_t matched = 0;
    for (size_t at = 0; at < script.size();) {
      // How far the script equals itself one period later.
      while (at + matched + period < script.size() &&
             script[at + matched] == script[at + matched + period])
        ++matched;
      size_t times = 1 + matched / period;
      if (times > 1) {
        ArrayRef<int> body = ArrayRef(script).slice(at, period);
        depths.resize(intern.values.size());
        int depth =
            depths[*max_element(body, [&](int lhs, int rhs) { return depths[lhs] < depths[rhs]; })];
        if (depth < kernel::kMaxRepeatDepth &&
            (depth > 0 || (times - 1) * period >= kFewestSaved)) {
          rolled.push_back(intern({Command::Kind::Repeat, 0, int64_t(times), body}));
          depths.resize(intern.values.size(), depth + 1);
          at += times * period;
          matched = 0;
          continue;
        }
      }
      rolled.push_back(script[at++]);
      matched -= size_t(matched > 0);
    }
    if (rolled.size() < script.size())
      period = 0;
    script = std::move(rolled);
  }
}

} // namespace

CoreSchedule::CoreSchedule(const TiledLayer &layer) : memory(*planCoreMemory(layer)) {
  StepWalker walker(layer, *this);
  walker.run();
  Interner<Command> intern;
  script = Lineariser(layer, *this, walker, intern).run();
  rollUp(script, intern);
  commands = std::move(intern.values);
}
