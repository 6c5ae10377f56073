// Rungs 1 to 5: the command processor and the DMA of shims and memory tiles, with no core.
#include "runtime/selftest/Rig.h"

namespace deploy::selftest {
namespace {

using namespace xdna;

constexpr TileId kMemory = memoryTile(0);
constexpr uint32_t kWords = 256;
/// A memory tile's locks, which count the free and the full slots.
constexpr int kFree = 0, kFull = 1;

constexpr uint64_t bytes(uint64_t words) { return words * kWordBytes; }

Descriptor filling(Descriptor descriptor) {
  descriptor.acquire = take(kFree);
  descriptor.release = give(kFull);
  return descriptor;
}

Descriptor draining(Descriptor descriptor) {
  descriptor.acquire = take(kFull);
  descriptor.release = give(kFree);
  return descriptor;
}

void addLoop(Rig &rig, int column, uint32_t slots = 1) {
  rig.connectBothWays(memoryTile(column));
  rig.setLock(memoryTile(column), kFree, slots);
  rig.setLock(memoryTile(column), kFull, 0);
}

Rig loopOf(size_t inputWords, size_t outputWords, uint32_t slots = 1) {
  Rig rig(inputWords, outputWords);
  addLoop(rig, 0, slots);
  return rig;
}

/// Has the memory tile take in words and pass them on.
void passThrough(Rig &rig, int column, uint32_t words) {
  rig.start(memoryTile(column), s2mm(0), 0, filling({.lengthWords = words}));
  rig.start(memoryTile(column), mm2s(0), 1, draining({.lengthWords = words}));
}

Trial oneWrite() {
  Rig rig = loopOf(kWords, kWords);
  rig.stream.add({arrayAddress(kMemory, lockValueOffset(TileKind::Memory, kFree)), 1});
  return rig.finish();
}

/// The shim reads by `source`, and the memory tile sends on by `drain`.
Trial loop(const Descriptor &source, const Descriptor &drain, size_t inputWords) {
  Rig rig = loopOf(inputWords, drain.lengthWords);
  rig.start(kMemory, s2mm(0), 0, filling({.lengthWords = source.lengthWords}));
  rig.start(kMemory, mm2s(0), 1, draining(drain));
  rig.send(0, source);
  rig.fetch(0, {.lengthWords = drain.lengthWords});
  return rig.finish();
}

Trial plainLoop(uint32_t words) {
  return loop({.lengthWords = words}, {.lengthWords = words}, words);
}

/// The words go from each buffer to the next, and so through all of them.
Trial fiveBuffers() {
  Rig rig(size_t{kColumns} * kWords, size_t{kColumns} * kWords);
  for (uint32_t buffer = 2; buffer < kMaxBuffers; ++buffer)
    rig.trial.buffers[buffer] = rig.trial.buffers[kOutputBuffer];
  for (int column = 0; column < kColumns; ++column) {
    addLoop(rig, column);
    for (uint32_t buffer = 1; buffer < kMaxBuffers; ++buffer) {
      const Descriptor slice = {.address = bytes(kWords) * column, .lengthWords = kWords};
      passThrough(rig, column, kWords);
      rig.send(column, slice, {}, buffer - 1);
      rig.fetch(column, slice, 1, buffer);
    }
  }
  return rig.finish();
}

Trial pollWithNoMask() {
  Rig rig = loopOf(kWords, kWords);
  passThrough(rig, 0, kWords);
  rig.pollStatus(kMemory, s2mm(0), 0);
  rig.send(0, {.lengthWords = kWords});
  rig.fetch(0, {.lengthWords = kWords});
  return rig.finish();
}

/// The memory tile is given `tasks` long tasks. After each poll, the last words of a task that it
/// shows to be over are read with no lock. If it ends early, they are still an earlier task's.
Trial pollForTasks(uint32_t tasks, std::initializer_list<uint32_t> leftAtPolls) {
  constexpr uint32_t kLong = 24 * 1024;
  Rig rig = loopOf(size_t{2} * tasks * kLong, (leftAtPolls.size() + 1) * kWords);
  rig.start(kMemory, s2mm(0), 0, filling({.lengthWords = tasks * kLong}));
  rig.start(kMemory, mm2s(0), 1, draining({.lengthWords = kWords}));
  rig.send(0, {.address = bytes(tasks) * kLong, .lengthWords = tasks * kLong});
  rig.fetch(0, {.lengthWords = kWords});

  rig.send(0, {.lengthWords = tasks * kLong});
  for (uint32_t task = 0; task < tasks; ++task)
    rig.start(kMemory, s2mm(0), 2 + int(task),
              {.address = bytes(task) * kLong, .lengthWords = kLong});
  uint32_t fetched = 1;
  for (uint32_t left : leftAtPolls) {
    rig.pollStatus(kMemory, s2mm(0), statusMaskFor(left));
    rig.start(kMemory, mm2s(0), 1,
              {.address = bytes((tasks - left) * kLong - kWords), .lengthWords = kWords});
    rig.fetch(0, {.address = bytes(kWords) * fetched++, .lengthWords = kWords});
  }
  return rig.finish();
}

/// The same for a shim that writes to DRAM, from where another column reads what has arrived. The
/// queue's length shows only that a descriptor is free, so then that is rewritten instead.
Trial pollShim(uint32_t left) {
  constexpr uint32_t kLong = 24 * 1024, kTasks = 4, kTotal = kTasks * kLong;
  Rig rig = loopOf(kTotal, kTotal + kWords);
  addLoop(rig, 1);
  passThrough(rig, 0, kTotal);
  rig.send(0, {.lengthWords = kTotal});
  for (uint32_t task = 0; task < kTasks; ++task) {
    rig.defineOnShim(0, 1 + int(task), kOutputBuffer,
                     {.address = bytes(task) * kLong, .lengthWords = kLong});
    rig.push(shimTile(0), s2mm(0), {1 + int(task)});
  }
  if (left > 0) {
    rig.pollStatus(shimTile(0), s2mm(0), statusMaskFor(left));
    rig.defineOnShim(0, 1, kOutputBuffer, {.address = bytes(kTotal), .lengthWords = 1});
  }
  rig.pollStatus(shimTile(0), s2mm(0), statusMaskFor(0));
  passThrough(rig, 1, kWords);
  rig.send(1, {.address = bytes(kTotal - kWords), .lengthWords = kWords}, {}, kOutputBuffer);
  rig.fetch(1, {.address = bytes(kTotal), .lengthWords = kWords});
  return rig.finish();
}

/// Twice, three long tasks each give a lock, and a poll takes all three. Their last words are then
/// read with no lock. If the poll takes too little, the second one ends early.
Trial pollForLock() {
  constexpr uint32_t kLong = 24 * 1024, kTasks = 3, kTotal = kTasks * kLong;
  Rig rig = loopOf(size_t{2} * kTotal, size_t{2} * kWords);
  for (uint32_t round : {0, 1}) {
    rig.send(0, {.address = bytes(round) * kTotal, .lengthWords = kTotal});
    for (uint32_t task = 0; task < kTasks; ++task)
      rig.start(kMemory, s2mm(0), 2 + int(task),
                {.address = bytes(task) * kLong, .lengthWords = kLong, .release = give(kFull)});
    uint32_t request = lockRequestOffset(TileKind::Memory, kFull, /*acquire=*/true, -int(kTasks));
    rig.stream.operations.emplace_back(MaskPoll{arrayAddress(kMemory, request), 1, 1});
    rig.start(kMemory, mm2s(0), 1, {.address = bytes(kTotal - kWords), .lengthWords = kWords});
    rig.fetch(0, {.address = bytes(round) * kWords, .lengthWords = kWords});
  }
  return rig.finish();
}

/// The middle one of three memory tiles sends words to itself: from its western neighbour's memory
/// into the eastern one's, and the other way round.
Trial copyBetweenNeighbours() {
  constexpr TileId kMiddle = memoryTile(1);
  const uint64_t east = limits(TileKind::Memory).memoryBytes, west = -east;
  Rig rig = loopOf(size_t{2} * kWords, size_t{2} * kWords);
  addLoop(rig, 2);
  rig.connect(kMiddle, mm2s(2), kMiddle, s2mm(2));
  for (int column : {0, 2}) {
    rig.start(memoryTile(column), s2mm(0), 0, {.lengthWords = kWords});
    rig.send(column, {.address = bytes(kWords / 2) * column, .lengthWords = kWords});
    rig.pollStatus(memoryTile(column), s2mm(0), statusMaskFor(0));
  }
  int id = 0;
  for (auto [from, to] : {std::pair(west, east), std::pair(east, west)}) {
    rig.start(kMiddle, s2mm(2), id++, {.address = to + bytes(kWords), .lengthWords = kWords});
    rig.start(kMiddle, mm2s(2), id++, {.address = from, .lengthWords = kWords});
  }
  rig.pollStatus(kMiddle, s2mm(2), statusMaskFor(0));
  for (int column : {0, 2}) {
    rig.start(memoryTile(column), mm2s(0), 1, {.address = bytes(kWords), .lengthWords = kWords});
    rig.fetch(column, {.address = bytes(kWords / 2) * column, .lengthWords = kWords});
  }
  return rig.finish();
}

/// A ring of `slots`, through which `runs` pieces pass.
Trial ring(uint32_t slots, uint32_t runs, bool drainsByIteration) {
  Rig rig = loopOf(size_t{runs} * kWords, size_t{runs} * kWords, slots);
  const Descriptor slot = {.lengthWords = kWords, .iteration = {slots, kWords}};
  rig.start(kMemory, s2mm(0), 0, filling(slot), runs);
  if (drainsByIteration) {
    rig.start(kMemory, mm2s(0), 1, draining(slot), runs);
  } else {
    for (uint32_t run = 0; run < runs; ++run)
      rig.start(kMemory, mm2s(0), 1 + int(run),
                draining({.address = bytes(kWords) * (run % slots), .lengthWords = kWords}));
  }
  rig.send(0, {.lengthWords = runs * kWords});
  rig.fetch(0, {.lengthWords = runs * kWords});
  return rig.finish();
}

/// The first half of a slot takes its lock, and the second gives one.
Trial halfLocks() {
  Rig rig = loopOf(2 * size_t{kWords}, 2 * size_t{kWords});
  const auto chain = [&](Channel channel, int id, int taken, int given) {
    rig.define(kMemory, id + 1,
               {.address = bytes(kWords / 2), .lengthWords = kWords / 2, .release = give(given)});
    rig.start(kMemory, channel, id,
              {.lengthWords = kWords / 2, .acquire = take(taken), .next = id + 1}, 2);
  };
  chain(s2mm(0), 0, kFree, kFull);
  chain(mm2s(0), 2, kFull, kFree);
  rig.send(0, {.lengthWords = 2 * kWords});
  rig.fetch(0, {.lengthWords = 2 * kWords});
  return rig.finish();
}

Trial shimChain() {
  constexpr uint32_t kRuns = 3, kPiece = 40, kTotal = 2 * kRuns * kPiece;
  Rig rig = loopOf(1024, kTotal);
  passThrough(rig, 0, kTotal);
  rig.defineOnShim(0, 1, kInputBuffer,
                   {.address = bytes(500), .lengthWords = kPiece, .iteration = {kRuns, 100}});
  rig.send(0, {.lengthWords = kPiece, .iteration = {kRuns, 64}, .next = 1}, {0, kRuns});
  rig.fetch(0, {.lengthWords = kTotal});
  return rig.finish();
}

/// Writes only the words in which `wanted` differs from `old`: one by one, or as one block.
void rewrite(Rig &rig, TileId tile, int id, const Descriptor &old, const Descriptor &wanted,
             bool asBlock) {
  const std::vector<uint32_t> before = Rig::wordsOf(tile.kind(), old),
                              after = Rig::wordsOf(tile.kind(), wanted);
  const uint32_t address = arrayAddress(tile, descriptorOffset(tile.kind(), id));
  // The length and the address.
  const int head = tile.kind() == TileKind::Shim ? 3 : 2;
  if (asBlock)
    return void(rig.stream.operations.emplace_back(
        BlockWrite{address, {after.begin(), after.begin() + head}}));
  for (uint32_t word = 0; word < after.size(); ++word)
    if (before[word] != after[word])
      rig.stream.add({address + word * kWordBytes, after[word]});
}

/// A second pass through a ring has another length and address. Its iteration must go on from where
/// the first pass left it.
Trial rewriteInMemoryTile(bool asBlock) {
  constexpr uint32_t kSlots = 4, kRuns = 3, kShort = kWords / 2;
  Rig rig = loopOf(size_t{kRuns} * kWords, size_t{kRuns} * (kWords + kShort), kSlots);
  const Descriptor first = {.lengthWords = kWords, .iteration = {kSlots, kWords}};
  Descriptor second = {.address = bytes(8), .lengthWords = kShort, .iteration = first.iteration};
  rig.start(kMemory, s2mm(0), 0, filling(first), kRuns);
  rig.start(kMemory, mm2s(0), 1, draining(first), kRuns);
  rig.send(0, {.lengthWords = kRuns * kWords});
  rig.fetch(0, {.lengthWords = kRuns * kWords});

  rewrite(rig, kMemory, 0, filling(first), filling(second), asBlock);
  rig.push(kMemory, s2mm(0), {0, kRuns});
  second.iteration.current = kRuns;
  rig.start(kMemory, mm2s(0), 1, draining(second), kRuns);
  rig.send(0, {.lengthWords = kRuns * kShort});
  rig.fetch(0, {.address = bytes(kRuns) * kWords, .lengthWords = kRuns * kShort});
  return rig.finish();
}

Trial rewriteInShim() {
  Rig rig = loopOf(4 * size_t{kWords}, 2 * size_t{kWords});
  const Descriptor first = {.lengthWords = kWords, .dimensions = {{{16, 1}, {0, 32}}}};
  Descriptor second = first;
  second.address = bytes(kWords + 4);
  passThrough(rig, 0, kWords);
  rig.send(0, first);
  rig.fetch(0, {.lengthWords = kWords});

  passThrough(rig, 0, kWords);
  rewrite(rig, shimTile(0), 0, first, second, /*asBlock=*/true);
  rig.stream.operations.emplace_back(
      AddressPatch{arrayAddress(shimTile(0), shimAddressOffset(0)), kInputBuffer, second.address});
  rig.push(shimTile(0), mm2s(0), {0});
  rig.fetch(0, {.address = bytes(kWords), .lengthWords = kWords});
  return rig.finish();
}

} // namespace

Probes transferProbes() {
  using enum Rung;
  const auto walking = [](Descriptor shape, bool inShim) {
    return [=] {
      return inShim ? loop(shape, {.lengthWords = shape.lengthWords}, 1024)
                    : loop({.lengthWords = 1024}, shape, 1024);
    };
  };
  const Descriptor rows = {.lengthWords = 60, .dimensions = {{{5, 1}, {0, 9}}}};
  const Descriptor spaced = {.lengthWords = 60, .dimensions = {{{0, 3}}}};
  const Descriptor planes = {.lengthWords = 60, .dimensions = {{{5, 1}, {3, 50}, {0, 7}}}};
  return {
      {Launch, "our xclbin, and one write", oneWrite},
      {Transfers, "from a shim to a memory tile and back", [] { return plainLoop(kWords); }},
      {Transfers, "five buffers on eight columns", fiveBuffers},
      {Polls, "a poll with a mask of 0", pollWithNoMask},
      {Polls, "a poll for idle, straight after a push", [] { return pollForTasks(1, {0}); }},
      {Polls, "polls for the length of a queue", [] { return pollForTasks(4, {2, 1, 0}); },
       /*isAvoidable=*/true},
      {Polls, "a poll for an idle shim, whose words another then reads", [] { return pollShim(0); },
       true},
      {Polls, "a poll for the length of a shim's queue", [] { return pollShim(2); }, true},
      {Polls, "a poll that takes a memory tile's lock", pollForLock, true},
      {Queues, "a memory tile repeats a task", [] { return ring(1, 5, true); }},
      {Queues, "a memory tile's iteration, and queued tasks", [] { return ring(3, 4, false); }},
      {Queues, "a ring of 16 slots, 256 times", [] { return ring(16, kMaxTaskRuns, true); }},
      {Queues, "descriptors that only acquire or only release", halfLocks},
      {Queues, "a transfer of one word", [] { return plainLoop(1); }},
      {Queues, "a transfer of an odd length", [] { return plainLoop(251); }},
      {Queues, "a shim walks two dimensions", walking(rows, true)},
      {Queues, "a shim takes every third word", walking(spaced, true)},
      {Queues, "a memory tile walks two dimensions", walking(rows, false)},
      {Queues, "a memory tile walks three dimensions", walking(planes, false)},
      {Queues, "a memory tile takes every third word", walking(spaced, false)},
      {Queues, "a shim repeats a chain", shimChain},
      {Queues, "a memory tile copies between its neighbours", copyBetweenNeighbours},
      {PartialWrites, "single words of a memory tile's descriptor",
       [] { return rewriteInMemoryTile(false); }, true},
      {PartialWrites, "a block within a memory tile's descriptor",
       [] { return rewriteInMemoryTile(true); }, true},
      {PartialWrites, "the first words of a shim's descriptor", rewriteInShim, true},
  };
}

} // namespace deploy::selftest
