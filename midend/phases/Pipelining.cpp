// Software-pipelines a nest: moves the start of each load as far ahead as its buffer allows.

#include "midend/phases/Pipelining.h"

#include "midend/tiles/model/Arena.h"

#include "llvm/Support/SaveAndRestore.h"

#include <deque>

using namespace llvm;

namespace deploy::tile {
namespace {

using Commands = std::vector<CoreCommand>;

/// A place in the program's execution.
struct Position {
  int item = 0;
  /// By dimension; 0 outside its loop.
  Shape step;
};

struct BufferState {
  /// The copy that the program has, and the one that the next load fills.
  int64_t current = -1, next = 0;
  /// By copy.
  std::array<bool, kMaxCopies> isTaken = {}, isWritten = {};
};

struct PortState {
  /// The action and the buffer's copy of each transfer that was started and not yet awaited.
  std::deque<std::pair<int, int64_t>> queue;
  /// At the next load to start.
  Position cursor;
  /// How many loads were started that the program has not reached.
  int64_t ahead = 0;
};

/// Replaces `commands[begin, end)`, which has run `times` times, by a Repeat.
void roll(Commands &commands, size_t begin, size_t end, int64_t times) {
  if (begin == end)
    return;
  Commands body(commands.begin() + begin, commands.begin() + end);
  // Two steps make a period even if no command depends on which copy is meant.
  if (size_t half = body.size() / 2;
      ArrayRef(body).take_front(half) == ArrayRef(body).drop_front(half)) {
    body.resize(half);
    times *= 2;
  }
  commands.erase(commands.begin() + begin + 1, commands.begin() + end);
  commands[begin] = {CoreCommand::Kind::Repeat, 0, times, std::move(body)};
}

Commands rotated(Commands body, size_t first) {
  std::ranges::rotate(body, body.begin() + first % body.size());
  return body;
}

/// Lets a Repeat take in whatever continues its pattern: parts of its prologue and its epilogue,
/// and the same loop in the next step of an outer one. Returns its new index.
size_t extendRepeat(Commands &commands, size_t at) {
  const Commands body = commands[at].body;
  size_t length = body.size(), before = 0, after = 0, end = at + 1;
  while (before < at && commands[at - before - 1] == body[length - 1 - before % length])
    ++before;
  for (; end < commands.size(); ++end) {
    if (commands[end] == body[after % length])
      ++after;
    else if (commands[end].body == rotated(body, after))
      after += length * commands[end].number;
    else
      break;
  }
  size_t gained = (before + after) / length;
  size_t behind = std::min(after, gained * length), ahead = gained * length - behind;
  Commands rest = rotated(body, behind);
  rest.resize(after - behind);
  commands[at].number += int64_t(gained);
  commands[at].body = rotated(body, length - ahead % length);
  commands.insert(commands.erase(commands.begin() + at + 1, commands.begin() + end), rest.begin(),
                  rest.end());
  commands.erase(commands.begin() + at - ahead, commands.begin() + at);
  return at - ahead;
}

/// Makes each Repeat as long as it can be, and then writes out those that are not worth having.
Commands tidy(Commands commands) {
  // Fewer commands than this save less room than a Repeat costs time.
  constexpr size_t kFewestSaved = 4;
  for (size_t at = 0; at < commands.size(); ++at)
    if (commands[at].kind == CoreCommand::Kind::Repeat)
      at = extendRepeat(commands, at);
  Commands result;
  bool wroteOut = false;
  for (CoreCommand &command : commands) {
    bool hasLoops =
        any_of(command.body, [](const CoreCommand &inner) { return !inner.body.empty(); });
    if (command.body.empty() || (command.number > 1 && hasLoops) ||
        (command.number - 1) * command.body.size() >= kFewestSaved) {
      command.body = tidy(std::move(command.body));
      result.push_back(std::move(command));
      continue;
    }
    wroteOut = true;
    for (int64_t pass = 0; pass < command.number; ++pass)
      append_range(result, command.body);
  }
  return wroteOut ? tidy(std::move(result)) : result;
}

Commands unrolled(ArrayRef<CoreCommand> commands) {
  Commands all;
  for (const CoreCommand &command : commands) {
    bool repeats = command.kind == CoreCommand::Kind::Repeat;
    for (int64_t pass = 0; pass < (repeats ? command.number : 1); ++pass)
      append_range(all, repeats ? unrolled(command.body) : Commands{command});
  }
  return all;
}

class Pipeliner {
public:
  Pipeliner(const TiledNest &nest, std::vector<kernel::Call> &calls)
      : nest(nest), flow(nest.flow), calls(calls), buffers(flow.buffers.size()), steps(nest.steps),
        step(steps.size(), 0) {}

  /// Every transfer is over when these commands are.
  Commands schedule(int begin, int end);
  /// For a loop with a run-time count of at least two. Nothing unless each step but the last can
  /// start the next one's loads with the same commands.
  std::optional<Commands> overlapSteps(int loop);

private:
  PortState &channelOf(Port port) { return channels[static_cast<int>(port)]; }
  bool isDue(const Item &item, ArrayRef<int64_t> at) const {
    return all_of(toDims(item.onlyInLast), [&](int64_t d) { return at[d] + 1 == steps[d]; });
  }
  bool isLoadOn(const Item &item, Port port) const {
    return item.kind == Item::Kind::Action && flow.actions[item.subject].isLoad() &&
           nest.portOf(flow.actions[item.subject]) == port;
  }
  ArrayRef<Item> bodyOf(int loop) const {
    return ArrayRef(nest.program).slice(loop + 1, nest.program[loop].partner - loop - 1);
  }
  /// Whether a port has loads in each step of a loop, and not only in its last.
  bool loadsInEachStep(int loop, Port port) const {
    return any_of(bodyOf(loop), [&](const Item &item) {
      return isLoadOn(item, port) && !contains(item.onlyInLast, nest.program[loop].subject);
    });
  }
  int64_t copyOf(int buffer) const {
    return AllocOp(flow.buffers[buffer].op).getParts() ? step[nest.heldDim]
                                                       : buffers[buffer].current;
  }

  void enter(int begin, int end);
  Commands leave();
  void seekLoad(Port port);
  bool hasRoom(Port port, int action);
  void start(Port port, int action, int64_t copy);
  void awaitOldest(Port port);
  void await(int action, int64_t copy);
  void awaitLateStoresFrom(int buffer);
  void startLoads();

  void runItems(int begin, int end);
  void runAction(int action);
  void runCall(int action);
  void runLoop(int loop);
  bool followsLoop(int loop, Port port);
  Shape stateIn(int loop);
  int64_t skipPeriods(int loop, int64_t period);

  const TiledNest &nest;
  const Dataflow &flow;
  std::vector<kernel::Call> &calls;
  std::map<Shape, std::pair<size_t, size_t>> knownCalls;
  SmallVector<BufferState> buffers;
  std::array<PortState, 3> channels;
  /// By dimension: how many steps its loop has, and at which the program is.
  Shape steps, step;
  /// No load past this item starts.
  int limit = 0;
  /// The load at which the program stands, or negative.
  int dueLoad = -1;
  Commands commands;
};

//===------------------------------------------------------------------------------------------===//
// Channels
//===------------------------------------------------------------------------------------------===//

/// Moves a port's cursor on until it stands at a load, or at the limit.
void Pipeliner::seekLoad(Port port) {
  auto &[at, counters] = channelOf(port).cursor;
  for (; at < limit; ++at) {
    const Item &item = nest.program[at];
    if (isLoadOn(item, port) && isDue(item, counters))
      return;
    if (item.kind == Item::Kind::Loop && !loadsInEachStep(at, port))
      counters[item.subject] = steps[item.subject] - 1;
    if (item.kind == Item::Kind::End && ++counters[item.subject] < steps[item.subject])
      at = item.partner;
    else if (item.kind == Item::Kind::End)
      counters[item.subject] = 0;
  }
}

bool Pipeliner::hasRoom(Port port, int action) {
  // Slices take a second task, which drops those of the rows above.
  auto tasksFor = [&](int copy) {
    return port != Port::Output && nest.slicesOf(flow.actions[copy]) > 1 ? 2 : 1;
  };
  int tasks = tasksFor(action);
  for (auto [queued, copy] : channelOf(port).queue)
    tasks += tasksFor(queued);
  return tasks <= xdna::kTaskQueueDepth;
}

void Pipeliner::start(Port port, int action, int64_t copy) {
  channelOf(port).queue.emplace_back(action, copy);
  commands.push_back({CoreCommand::Kind::Start, action, copy});
}

void Pipeliner::awaitOldest(Port port) {
  commands.push_back({CoreCommand::Kind::Wait, channelOf(port).queue.front().first});
  channelOf(port).queue.pop_front();
}

void Pipeliner::await(int action, int64_t copy) {
  Port port = nest.portOf(flow.actions[action]);
  while (is_contained(channelOf(port).queue, std::pair(action, copy)))
    awaitOldest(port);
}

/// Those whose buffers share memory with this one.
void Pipeliner::awaitLateStoresFrom(int buffer) {
  auto rangeOf = [&](int index) {
    int64_t address = AllocOp(flow.buffers[index].op).getAddresses()->front();
    return Range{address, address + flow.buffers[index].layout.bytes(nest.tiling.tile)};
  };
  for (auto [index, store] : enumerate(flow.actions))
    if (store.isStore() && nest.isLate(int(index)) &&
        rangeOf(store.buffers[0]).overlap(rangeOf(buffer)) > 0)
      await(int(index), 0);
}

void Pipeliner::startLoads() {
  for (Port port : {Port::Row, Port::Column}) {
    for (PortState &channel = channelOf(port); channel.cursor.item < limit; seekLoad(port)) {
      int action = nest.program[channel.cursor.item].subject;
      int index = flow.actions[action].buffers[0];
      BufferState &buffer = buffers[index];
      if (buffer.isTaken[buffer.next] || !hasRoom(port, action) ||
          (nest.isLate(action) && action != dueLoad))
        break;
      buffer.isTaken[buffer.next] = true;
      start(port, action, std::exchange(buffer.next, (buffer.next + 1) % nest.copiesOf(index)));
      ++channel.ahead;
      ++channel.cursor.item;
    }
  }
}

//===------------------------------------------------------------------------------------------===//
// Following the program
//===------------------------------------------------------------------------------------------===//

void Pipeliner::runCall(int index) {
  const Action &action = flow.actions[index];
  int result = action.buffers.back();
  if (int store = flow.buffers[result].copy; store >= 0 && flow.actions[store].isStore())
    await(store, copyOf(result));
  bool accumulate =
      std::exchange(buffers[result].isWritten[copyOf(result)], true) && action.accumulates;

  Shape extent = nest.extentAt(step), key = extent;
  key.append({index, accumulate});
  for (int buffer : action.buffers)
    key.push_back(copyOf(buffer));
  Shape skippedBytes(action.buffers.size(), 0);
  for (auto [bytes, start, layout] : zip(skippedBytes, action.starts, action.site.operands)) {
    Shape origin = nest.origin(step, 0, 0);
    key.push_back(bytes = elementBytes(layout.storage) *
                          std::inner_product(origin.begin(), origin.end(), start.strides.begin(),
                                             start.offset));
  }
  auto [known, isNew] = knownCalls.try_emplace(key, calls.size(), 0);
  if (isNew) {
    for (kernel::Call call : action.kernel->calls(action.site, nest.tiling.tile, extent)) {
      call.accumulate |= accumulate;
      for (auto [operand, buffer, bytes] : zip_equal(call.operands, action.buffers, skippedBytes))
        operand.address +=
            bytes + (*AllocOp(flow.buffers[buffer].op).getAddresses())[copyOf(buffer)];
      calls.push_back(call);
    }
    known->second.second = calls.size();
  }
  for (size_t call : seq(known->second.first, known->second.second))
    commands.push_back({CoreCommand::Kind::Run, index, int64_t(call)});
}

void Pipeliner::runAction(int index) {
  const Action &action = flow.actions[index];
  if (action.isStore()) {
    while (!hasRoom(Port::Output, index))
      awaitOldest(Port::Output);
    return start(Port::Output, index, copyOf(action.buffers[0]));
  }
  startLoads();
  for (int buffer : action.results())
    awaitLateStoresFrom(buffer);
  if (action.isCall())
    return runCall(index);
  SaveAndRestore reached(dueLoad, index);
  startLoads();
  // The buffer is free by now, so only the queue can hold a load back.
  Port port = nest.portOf(action);
  for (; channelOf(port).ahead == 0; startLoads())
    awaitOldest(port);
  --channelOf(port).ahead;
}

void Pipeliner::runItems(int begin, int end) {
  for (int at = begin; at < end; ++at) {
    const Item &item = nest.program[at];
    if (!isDue(item, step))
      continue;
    if (item.kind == Item::Kind::Action) {
      runAction(item.subject);
    } else if (item.kind == Item::Kind::Loop) {
      runLoop(std::exchange(at, item.partner));
    } else if (item.kind == Item::Kind::Wait) {
      startLoads();
      await(item.subject, copyOf(flow.actions[item.subject].buffers[0]));
    } else if (BufferState &buffer = buffers[item.subject]; item.kind == Item::Kind::Alloc) {
      buffer.current = (buffer.current + 1) % nest.copiesOf(item.subject);
      buffer.isWritten = {};
    } else if (item.kind == Item::Kind::Free) {
      await(flow.buffers[item.subject].copy, buffer.current);
      buffer.isTaken[buffer.current] = false;
    }
  }
}

//===------------------------------------------------------------------------------------------===//
// Loops
//===------------------------------------------------------------------------------------------===//

/// Whether a port's cursor is in this very run of a loop, and moves on with its steps.
bool Pipeliner::followsLoop(int loop, Port port) {
  const Position &cursor = channelOf(port).cursor;
  if (cursor.item < loop || cursor.item > nest.program[loop].partner ||
      !loadsInEachStep(loop, port))
    return false;
  return all_of(seq(loop), [&](int outer) {
    const Item &item = nest.program[outer];
    return item.kind != Item::Kind::Loop || item.partner < loop ||
           cursor.step[item.subject] == step[item.subject];
  });
}

/// All that decides the next commands at the start of a step, but for the step itself.
Shape Pipeliner::stateIn(int loop) {
  Shape state;
  for (const BufferState &buffer : buffers) {
    state.append({buffer.current, buffer.next});
    append_range(state, concat<const bool>(buffer.isTaken, buffer.isWritten));
  }
  int dim = nest.program[loop].subject;
  for (Port port : {Port::Row, Port::Column, Port::Output}) {
    const PortState &channel = channelOf(port);
    state.append({channel.ahead, std::ssize(channel.queue), channel.cursor.item});
    for (auto [action, copy] : channel.queue)
      state.append({action, copy});
    Shape position = channel.cursor.step;
    if (followsLoop(loop, port))
      position[dim] = step[dim] - position[dim] - 1;
    state.append(position);
  }
  return state;
}

/// Moves on by as many periods as are sure to repeat the last one, and returns their number.
int64_t Pipeliner::skipPeriods(int loop, int64_t period) {
  int dim = nest.program[loop].subject;
  bool hasGuard =
      any_of(bodyOf(loop), [&](const Item &item) { return contains(item.onlyInLast, dim); });
  bool isCutShort = contains(flow.streamed, dim) && flow.sizes[dim] % nest.tiling.tile[dim] != 0;
  int64_t room = steps[dim] - int64_t(hasGuard || isCutShort) - step[dim];
  SmallVector<int64_t *, 3> counters = {&step[dim]};
  for (Port port : {Port::Row, Port::Column}) {
    if (!followsLoop(loop, port))
      continue;
    counters.push_back(&channelOf(port).cursor.step[dim]);
    room = std::min(room, steps[dim] - 1 - int64_t(hasGuard) - *counters.back());
  }
  int64_t periods = std::max<int64_t>(0, room / period);
  for (int64_t *counter : counters)
    *counter += periods * period;
  return periods;
}

void Pipeliner::runLoop(int loop) {
  int dim = nest.program[loop].subject;
  Commands outside = std::exchange(commands, {});
  // The state at the start of each step so far, and where its commands begin.
  SmallVector<std::pair<Shape, size_t>> history;
  size_t begin = 0, end = 0;
  int64_t times = 0;
  for (; step[dim] < steps[dim]; ++step[dim]) {
    if (times == 0 && dim != nest.heldDim && !contains(flow.spelledOut, dim)) {
      startLoads();
      Shape state = stateIn(loop);
      auto *earlier = std::ranges::find(history, state, &std::pair<Shape, size_t>::first);
      if (earlier != history.end()) {
        std::tie(begin, end) = std::pair(earlier->second, commands.size());
        times = 1 + skipPeriods(loop, history.end() - earlier);
      }
      history.emplace_back(std::move(state), commands.size());
    }
    if (step[dim] < steps[dim])
      runItems(loop + 1, nest.program[loop].partner);
  }
  step[dim] = 0;
  roll(commands, begin, end, times);
  append_range(outside, tidy(std::move(commands)));
  commands = std::move(outside);
}

void Pipeliner::enter(int begin, int end) {
  limit = end;
  for (Port port : {Port::Row, Port::Column}) {
    channelOf(port).cursor = {begin, step};
    seekLoad(port);
  }
}

Commands Pipeliner::leave() {
  for (Port port : {Port::Row, Port::Column, Port::Output})
    while (!channelOf(port).queue.empty())
      awaitOldest(port);
  return std::exchange(commands, {});
}

Commands Pipeliner::schedule(int begin, int end) {
  enter(begin, end);
  runItems(begin, end);
  return leave();
}

std::optional<Commands> Pipeliner::overlapSteps(int loop) {
  int dim = nest.program[loop].subject, end = nest.program[loop].partner;
  steps[dim] = 3;
  enter(loop, end + 1);
  startLoads();
  Commands all = std::exchange(commands, {});
  // One step stands for all, so none may count on what the one before has written.
  auto nextStep = [&, atFirst = buffers] {
    for (auto [buffer, before] : zip_equal(buffers, atFirst))
      buffer.isWritten = before.isWritten;
    runItems(loop + 1, end);
    startLoads();
    ++step[dim];
    return std::exchange(commands, {});
  };
  Commands first = nextStep(), second = nextStep();
  if (unrolled(first) != unrolled(second))
    return std::nullopt;
  all.push_back({CoreCommand::Kind::Count, 0, 1, std::move(second)});
  append_range(all, nextStep());
  append_range(all, leave());
  step[dim] = 0;
  return all;
}

} // namespace

CoreSchedule::CoreSchedule(const TiledNest &nest) {
  std::optional<Pipeliner> pipeliner(std::in_place, nest, calls);
  for (auto [begin, end, count] : nest.stretches()) {
    if (!count) {
      commands.push_back(pipeliner->schedule(begin, end));
      continue;
    }
    Pipeliner trial = *pipeliner;
    if (std::optional<Commands> overlapped = count.getLeast() >= 2 && count.getMost() >= 3
                                                 ? trial.overlapSteps(begin)
                                                 : std::nullopt) {
      commands.push_back(std::move(*overlapped));
      pipeliner.emplace(trial);
    } else {
      commands.push_back(
          {{CoreCommand::Kind::Count, 0, 0, pipeliner->schedule(begin + 1, end - 1)}});
    }
  }
}

} // namespace deploy::tile
