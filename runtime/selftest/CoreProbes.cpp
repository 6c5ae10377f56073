// Rungs 6 to 8: a core's control flow, its processor bus and its FIFOs.
#include "runtime/selftest/Echo.h"
#include "runtime/selftest/EdgeValues.h"

namespace deploy::selftest {
namespace {

using namespace xdna;

constexpr TileId kCore = coreTile(0, 0);
constexpr uint32_t kWords = 64;

/// `body` finds p0 at the start of a poisoned memory.
Trial controlFlow(const std::string &body) {
  return runOnCore(Bytes(size_t{kWords} * kWordBytes, kPoisonByte),
                   settled(std::format("movxm p0, #{}", kCoreMemory)) + body);
}

/// Each delay slot counts, and so would the bundle after them.
Trial indirectJump() {
  std::string body = settled("movxm p1, #target\nmovx r1, #0") + "j p1\n";
  for (int bundle = 0; bundle < 6; ++bundle)
    body += std::format("add r1, r1, #{}\n", 1 << bundle);
  return controlFlow(body + ".p2align 4\ntarget:\nnop\nst r1, [p0, #0]");
}

/// The core gives a lock that nothing else waits for, and takes it back as the interpreter would.
Trial lockInDelaySlot() {
  constexpr int kLock = kCoreLock + 3;
  return controlFlow(
      settled(std::format("movxm p1, #target\nmovx r1, #1\nmovx r2, #-1\nmovx r3, #{}", kLock)) +
      settled("rel r3, r1") + "j p1\n" + nops(4) + "acq r3, r2\n.p2align 4\ntarget:\n" + nops(4) +
      "st r3, [p0, #0]");
}

Trial hardwareLoop() {
  constexpr int kSetUpBundles = 7;
  std::string padding;
  for (int bundle = 0; bundle < kSetUpBundles; ++bundle)
    padding += "nopa; nopb; nops; nopxm; nopv\n";
  return controlFlow("movx r1, #0\nmovxm ls, #first\nmovxm le, #last\nmovxm lc, #37\n.p2align 4\n" +
                     padding +
                     "first:\nadd r1, r1, #3\n.p2align 4\nlast:\nnopa; nopb; nops; nopxm; nopv\n"
                     "st r1, [p0, #0]");
}

/// `program` takes `sent` words from the shim, and gives it `fetched`.
Trial onTheBus(const std::string &program, bool startsFromStream, uint32_t sent = kWords,
               uint32_t fetched = kWords) {
  Rig rig(sent, fetched);
  rig.connectBothWays(kCore);
  rig.configure(Rig::loadCore(kCore, program));
  Cdo start;
  start.add(std::array{enableBus(kCore), enableCore(kCore)});
  if (startsFromStream)
    rig.run(start);
  else
    rig.configure(start);
  rig.send(0, {.lengthWords = sent});
  rig.fetch(0, {.lengthWords = fetched});
  return rig.finish();
}

Trial echo(int spacing, bool startsFromStream) {
  return onTheBus(BusProgram{spacing}.echo(kWords, 1), startsFromStream);
}

/// The core writes descriptors while its channel waits for words, and while it sends them.
Trial queuedTasks() {
  const BusProgram bus;
  std::string program;
  for (int id = 0; id < kTaskQueueDepth; ++id)
    program += bus.define(id, {.address = uint64_t{kWords} * kWordBytes * id,
                               .lengthWords = kWords,
                               .release = give(kReceivedLock)}) +
               bus.push(s2mm(0), {id, 2});
  program += BusProgram::wait(kReceivedLock, 2 * kTaskQueueDepth);
  for (int id = 0; id < kTaskQueueDepth; ++id)
    program += bus.define(8 + id, {.address = uint64_t{kWords} * kWordBytes * id,
                                   .lengthWords = kWords,
                                   .release = give(kSentLock)}) +
               bus.push(mm2s(0), {8 + id, 3});
  return onTheBus(program + BusProgram::wait(kSentLock, 3 * kTaskQueueDepth) + settled("done"),
                  true, 2 * kTaskQueueDepth * kWords, 3 * kTaskQueueDepth * kWords);
}

/// The core fills its memory, receives more words in the order of `shape`, and sends all back.
Trial walkInCore(Descriptor shape) {
  constexpr uint32_t kAll = 1024;
  const BusProgram bus;
  shape.release = give(kReceivedLock);
  std::string program;
  for (const Descriptor &descriptor :
       {Descriptor{.lengthWords = kAll, .release = give(kReceivedLock)}, shape})
    program += bus.define(0, descriptor) + bus.push(s2mm(0), {0}) + BusProgram::wait(kReceivedLock);
  program += bus.define(1, {.lengthWords = kAll, .release = give(kSentLock)}) +
             bus.push(mm2s(0), {1}) + BusProgram::wait(kSentLock);
  return onTheBus(program + settled("done"), true, kAll + shape.lengthWords, kAll);
}

/// Each core counts down from a number of its own, and sends each count as a task.
Trial manyTasks() {
  constexpr uint32_t kTasksPerCore = 313, kWordsPerColumn = kCoreRows * kTasksPerCore;
  const BusProgram bus;
  Rig rig(1, size_t{kColumns} * kWordsPerColumn);
  for (int column = 0; column < kColumns; ++column) {
    const TileId memory = memoryTile(column);
    rig.connect(memory, mm2s(0), shimTile(column), s2mm(0));
    for (int row = 0; row < kCoreRows; ++row) {
      const TileId core = coreTile(column, row);
      rig.connect(core, mm2s(0), memory, s2mm(row), row);
      rig.setLock(memory, 2 * row, 1);
      rig.setLock(memory, 2 * row + 1, 0);
      rig.configure(Rig::loadCore(
          core, settled(std::format("movxm p0, #{}\nmovxm r8, #{}\nmovxm r9, #{}", kCoreMemory,
                                    kTasksPerCore, core.index() << 16)) +
                    ".p2align 4\nagain:\nadd r10, r8, r9\nadd r8, r8, #-1\nst r10, [p0, #0]\n" +
                    bus.define(0, {.lengthWords = 1, .release = give(kSentLock)}) +
                    bus.push(mm2s(0), {0}) + BusProgram::wait(kSentLock) +
                    settled("jnz r8, #again") + settled("done")));
      Descriptor part = {.address = uint64_t{kTasksPerCore} * kWordBytes * row,
                         .lengthWords = kTasksPerCore,
                         .acquire = take(2 * row),
                         .release = give(2 * row + 1)};
      rig.start(memory, s2mm(row), row + row % 2 * kMemoryTileDescriptorsPerHalf, part);
      part.acquire = take(2 * row + 1);
      part.release = give(2 * row);
      rig.start(memory, mm2s(0), kCoreRows + row, part);
      rig.stream.add(enableBus(core));
      rig.stream.add(enableCore(core));
    }
  }
  for (int column = 0; column < kColumns; ++column)
    rig.fetch(column, {.address = uint64_t{kWordsPerColumn} * kWordBytes * column,
                       .lengthWords = kWordsPerColumn});
  return rig.finish();
}

/// A block of 64 bfp16 values has 72 bytes, so eight take nine lines of memory.
constexpr int kLineBytes = 64, kBlocksPerFill = 8, kFifoDataBytes = 4096;

Bytes fifoMemory() {
  Bytes memory = edgeValues(Lanes::Float32, Values::Ordinary, 0, kFifoDataBytes);
  memory.resize(size_t{2} * kFifoDataBytes, kPoisonByte);
  return memory;
}

/// Two fills with their pops, each stored as its mantissas and its exponents.
Trial pops(char slot, int fifo) {
  const std::string registers = std::format("[p{0}, lf{0}, r{1}]", fifo, 24 + fifo);
  std::string body =
      settled(std::format("movxm p{}, #{}\nmovx r{}, #0", fifo, kCoreMemory, 24 + fifo));
  for (int block = 0; block < 2 * kBlocksPerFill; ++block) {
    if (block % kBlocksPerFill == 0)
      body += settled(std::format("vld{}.fill.512 {}", slot, registers));
    body += settled(std::format("vld{}.pop.576 ex0, {}", slot, registers)) +
            settled(std::format("movxm p3, #{}",
                                kCoreMemory + kFifoDataBytes + (2 * block + 1) * kLineBytes)) +
            settled("st el0, [p3, #0]\nst eh0, [p3, #4]\nvst x0, [p3, #-64]");
  }
  return runOnCore(fifoMemory(), body);
}

/// With `inTurns`, each eight are also converted in registers, and pushed to another place.
Trial pushes(bool inTurns) {
  std::string body =
      settled(std::format("movxm p0, #{}\nmovxm p2, #{}\nmovx r26, #0\nmovx crrnd, #12",
                          kCoreMemory, kCoreMemory + kFifoDataBytes));
  constexpr int kGroupBytes = (kBlocksPerFill + 1) * kLineBytes, kApart = kFifoDataBytes / 2;
  for (int block = 0; block < 2 * kBlocksPerFill; ++block) {
    body += settled("vlda bmll0, [p0], #64\nvlda bmlh0, [p0], #64\nvlda bmhl0, [p0], #64\nvlda "
                    "bmhh0, [p0], #64") +
            settled("vst.push.576.conv.bfp16ebs8.fp32 dm0, [p2, sf, r26]");
    if (inTurns)
      body += settled(std::format("vconv.bfp16ebs8.fp32 ex{}, dm0", block % kBlocksPerFill));
    if ((block + 1) % kBlocksPerFill != 0)
      continue;
    body += settled("vst.flush.512.conv [p2, sf, r26]");
    if (!inTurns)
      continue;
    auto skip = [](int bytes) {
      return settled(std::format("movxm m0, #{}", bytes)) + settled("paddb [p2], m0");
    };
    body += skip(kApart - kGroupBytes);
    for (int held = 0; held < kBlocksPerFill; ++held)
      body += settled(std::format("vst.push.576 ex{}, [p2, sf, r26]", held));
    body += settled("vst.flush.512 [p2, sf, r26]") + skip(-kApart);
  }
  return runOnCore(fifoMemory(), body);
}

} // namespace

Probes coreProbes() {
  using enum Rung;
  const auto walking = [](Descriptor shape) { return [=] { return walkInCore(shape); }; };
  return {
      {Core, "a core stores a word",
       [] { return controlFlow("movx r1, #42\nnop\nst r1, [p0, #4]"); }},
      {Core, "an indirect jump", indirectJump},
      {Core, "a lock in a delay slot", lockInDelaySlot},
      {Core, "a hardware loop", hardwareLoop},
      {ProcessorBus, "the bus is enabled from the stream; stores are 8 bundles apart",
       [] { return echo(8, true); }},
      {ProcessorBus, "the bus is enabled from the PDI", [] { return echo(8, false); },
       /*isAvoidable=*/true},
      {ProcessorBus, "stores are 4 bundles apart", [] { return echo(4, true); }, true},
      {ProcessorBus, "stores are 2 bundles apart", [] { return echo(2, true); }, true},
      {ProcessorBus, "a core queues and repeats tasks", queuedTasks},
      {ProcessorBus, "a core's DMA walks two dimensions",
       walking({.lengthWords = 60, .dimensions = {{{5, 1}, {0, 9}}}})},
      {ProcessorBus, "a core's DMA walks three dimensions",
       walking({.lengthWords = 60, .dimensions = {{{5, 1}, {3, 50}, {0, 7}}}})},
      {ProcessorBus, "a core's DMA fills every third word",
       walking({.lengthWords = 60, .dimensions = {{{0, 3}}}})},
      {ProcessorBus, "10,016 tasks on 32 cores", manyTasks},
      {Walks, "the first load FIFO, from slot a", [] { return pops('a', 0); }},
      {Walks, "the first load FIFO, from slot b", [] { return pops('b', 0); }},
      {Walks, "the second load FIFO, from slot a", [] { return pops('a', 1); }},
      {Walks, "the second load FIFO, from slot b", [] { return pops('b', 1); }},
      {Walks, "the store FIFO", [] { return pushes(false); }},
      {Walks, "the store FIFO writes two panels in turns", [] { return pushes(true); }},
  };
}

} // namespace deploy::selftest
