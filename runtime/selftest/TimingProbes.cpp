// Rung 11: for each cost, a dispatch of about a millisecond in which that cost is the only unknown.
//
// The streams leave the array as they found it, since each is run many times.
#include "runtime/selftest/Rig.h"

namespace deploy::selftest {
namespace {

using namespace xdna;

constexpr TileId kMemory = memoryTile(0);
constexpr uint32_t kSpareLock = arrayAddress(kMemory, lockValueOffset(TileKind::Memory, 9));

/// A stream of what `add` appends, so many times.
template <typename Add>
Trial repeated(int times, Add add) {
  Rig rig(1024, 1024);
  for (int column = 0; column < kColumns; ++column)
    rig.connectBothWays(memoryTile(column));
  for (int time = 0; time < times; ++time)
    add(rig);
  return rig.finish();
}

Trial writes(int count) {
  return repeated(count, [](Rig &rig) { rig.stream.add({kSpareLock, 0}); });
}

Trial polls() {
  return repeated(8000, [](Rig &rig) { rig.pollStatus(kMemory, s2mm(0), 0); });
}

/// As the stream loads a program.
Trial blockWrites() {
  return repeated(32, [](Rig &rig) {
    rig.stream.operations.emplace_back(
        BlockWrite{arrayAddress(coreTile(0, 0), kProgramMemoryOffset),
                   std::vector<uint32_t>(kProgramMemoryBytes / kWordBytes)});
  });
}

Trial patches() {
  return repeated(4000, [](Rig &rig) { rig.defineOnShim(0, 0, kInputBuffer, {.lengthWords = 1}); });
}

/// One word from DRAM to each of some memory tiles, and then a wait for each.
Trial roundTrips(int rounds, int columns, bool waitsForTokens) {
  return repeated(rounds, [&](Rig &rig) {
    for (int column = 0; column < columns; ++column) {
      rig.start(memoryTile(column), s2mm(0), 0, {.lengthWords = 1});
      rig.send(column, {.address = uint64_t{256} * column, .lengthWords = 1},
               {.issueToken = waitsForTokens});
    }
    for (int column = 0; column < columns; ++column) {
      if (waitsForTokens)
        rig.awaitToken(column, mm2s(0));
      rig.pollStatus(memoryTile(column), s2mm(0), kStatusBusyMask);
    }
  });
}

/// The core counts down each time that it is given a word, and then gives one back.
Trial clock() {
  enum Lock : uint8_t { kFree, kReceived, kCounted, kSent };
  constexpr TileId kCore = coreTile(0, 0);
  Rig rig(1, 1);
  rig.connectBothWays(kCore);
  rig.configure(Rig::loadCore(
      kCore, "again:\n" + settled("movx r0, #-1\nmovx r1, #1\nmovxm r2, #250000") +
                 settled(std::format("acq #{}, r0", kCoreLock + kReceived)) +
                 ".p2align 4\ncount:\nadd r2, r2, #-1\nnop\njnz r2, #count\n" + nops(5) +
                 settled(std::format("rel #{}, r1", kCoreLock + kCounted)) + settled("j #again")));
  rig.setLock(kCore, kFree, 1);
  rig.configure(enableCore(kCore));
  rig.start(kCore, s2mm(0), 0,
            {.lengthWords = 1, .acquire = take(kFree), .release = give(kReceived)});
  rig.start(kCore, mm2s(0), 1,
            {.lengthWords = 1, .acquire = take(kCounted), .release = give(kFree)});
  rig.send(0, {.lengthWords = 1});
  rig.fetch(0, {.lengthWords = 1});
  return rig.finish();
}

/// Each of some shims reads `words`, `runs` times over, in contiguous runs of `runWords` that lie a
/// line of the host's cache apart at least.
Trial reads(int columns, uint32_t runWords, uint32_t words, uint32_t runs, bool areShared = false) {
  constexpr uint32_t kLineWords = 16;
  const uint32_t step = runWords == words ? words : std::max(2 * runWords, kLineWords);
  const uint32_t extent = words / runWords * step;
  Rig rig(size_t{extent} * columns, 1);
  for (int column = 0; column < columns; ++column) {
    rig.connectBothWays(memoryTile(column));
    Descriptor source = {.address = areShared ? 0 : uint64_t{extent} * kWordBytes * column,
                         .lengthWords = words};
    if (runWords != words)
      source.dimensions = {{{runWords, 1}, {0, step}}};
    rig.start(memoryTile(column), s2mm(0), 0, {.lengthWords = words}, runs);
    rig.send(column, source, {0, runs});
  }
  for (int column = 0; column < columns; ++column)
    rig.pollStatus(memoryTile(column), s2mm(0), kStatusBusyMask);
  return rig.finish();
}

constexpr uint32_t kLongWords = 64 * 1024;

/// The memory tile is filled once, and then sends the same words many times.
Trial oneStreamWrites() {
  constexpr uint32_t kRuns = 32;
  Rig rig(kLongWords, kLongWords);
  rig.connectBothWays(kMemory);
  rig.start(kMemory, s2mm(0), 0, {.lengthWords = kLongWords});
  rig.send(0, {.lengthWords = kLongWords});
  rig.pollStatus(kMemory, s2mm(0), kStatusBusyMask);
  rig.start(kMemory, mm2s(0), 1, {.lengthWords = kLongWords}, kRuns);
  rig.fetch(0, {.lengthWords = kLongWords}, kRuns);
  return rig.finish();
}

} // namespace

Probes timingProbes() {
  const auto probe = [](const char *name, double Costs::*cost, std::function<Trial()> build) {
    return Probe{.rung = Rung::Timing, .name = name, .build = std::move(build), .cost = cost};
  };
  return {
      probe("a launch", &Costs::launchMicroseconds, [] { return writes(1); }),
      probe("writes", &Costs::writeMicroseconds, [] { return writes(16000); }),
      probe("polls", &Costs::pollMicroseconds, polls),
      probe("block writes", &Costs::blockWordMicroseconds, blockWrites),
      probe("address patches", &Costs::patchMicroseconds, patches),
      probe("the clock", &Costs::cyclesPerMicrosecond, clock),
      probe("the start of a shim's task", &Costs::shimReadStartCycles,
            [] { return roundTrips(1000, 1, false); }),
      probe("tokens that come together", &Costs::tokenMicroseconds,
            [] { return roundTrips(100, kColumns, true); }),
      probe("tokens that come alone", &Costs::interruptMicroseconds,
            [] { return roundTrips(500, 1, true); }),
      probe("one stream from DRAM", &Costs::shimReadBytesPerCycle,
            [] { return reads(1, kLongWords, kLongWords, 32); }),
      probe("one stream to DRAM", &Costs::shimWriteBytesPerCycle, oneStreamWrites),
      probe("eight streams from DRAM", &Costs::dramBytesPerMicrosecond,
            [] { return reads(kColumns, kLongWords, kLongWords, 16); }),
      probe("runs of 128 bytes", &Costs::dramRunOverheadBytes,
            [] { return reads(kColumns, 32, kLongWords, 12); }),
      probe("runs of 16 bytes", &Costs::dramLeastRunBytes,
            [] { return reads(kColumns, 4, kLongWords / 2, 6); }),
      probe("runs of 16 bytes that all shims read", &Costs::dramLeastSharedRunBytes,
            [] { return reads(kColumns, 4, kLongWords / 2, 2, true); }),
  };
}

} // namespace deploy::selftest
