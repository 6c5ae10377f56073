// The FIFOs that carry 72-byte bfp16 blocks and unaligned vectors over the 64-byte memory ports.
//
// The order of the bytes is published (scalable-analyses/xdna, docs/source/isa.rst), and so is the
// limit of eight pops to a fill (Guppy16/strix-halo-maxx, common/MACHINE.md, M2.4). What the
// pointer and the level hold in between is assumed: the next address that the FIFO accesses, and
// the number of bytes in it.
#include "emulator/core/MemoryAccess.h"
#include "emulator/core/semantics/Addressing.h"
#include "emulator/core/semantics/Convert.h"

#include <algorithm>

namespace deploy::emulator {
namespace {

using xdna::isa::Role;

constexpr uint32_t kLine = DataMemory::kLineBytes;
constexpr uint32_t kCapacity = 2 * kLine;
constexpr uint32_t kBlockBytes = 72;
constexpr uint32_t kGroupBytes = 9;

using Line = Raw<kLine>;
using Fifo = Raw<kCapacity>;

/// What the first cycle of an access decides for the later ones.
struct FifoUpdate {
  uint16_t level; ///< Before the access.
  uint16_t moved; ///< The bytes that move from or to memory.
};

bool seeks(const Lowering &l) { return l.form().find(Role::Offset) >= 0; }

/// Runs `plan(address, pointer, level, FifoUpdate)` in the first cycle, and returns address and
/// FifoUpdate.
std::pair<Value, Value> emitPlan(Lowering &l, const Function &plan) {
  const int pointer = l.find(Role::Pointer);
  const int level = l.find(Role::FifoLevel);
  const Value address = l.latch(kWordBytes);
  const Value decided = l.latch(sizeof(FifoUpdate));
  const Value next = seeks(l) ? l.latch(kWordBytes) : l.write(pointer);
  l.emit(plan, {address, next, l.write(level), decided}, {l.read(pointer), l.read(level)},
         requireDefined());
  if (seeks(l))
    emitPostIncrement(l, next);
  return {address, decided};
}

// A load FIFO holds the last two lines that it fetched. Its contents are their last `level` bytes.

/// A fill pops no bytes, and fetches only if there is room. A seek empties the FIFO and leaves the
/// pointer just behind what was popped.
template <uint32_t Popped, bool Seeks>
void planLoad(uint32_t &address, uint32_t &nextPointer, uint32_t &nextLevel, FifoUpdate &plan,
              uint32_t pointer, uint32_t level) {
  const uint32_t skipped = pointer % kLine;
  if (level > kCapacity || (level != 0 && skipped != 0))
    fail("load FIFO overflow: the level, {}, was not cleared for the pointer {:#x}", level,
         pointer);
  const bool fetches = level + kLine <= kCapacity + Popped;
  const uint32_t moved = fetches ? kLine - skipped : 0;
  if (level + moved < Popped)
    fail("load FIFO underflow: it has {} of {} bytes; a fill serves at most 8 pops", level + moved,
         Popped);
  const uint32_t left = level + moved - Popped;
  address = (pointer - (fetches ? skipped : kLine)) & kAddressMask;
  nextPointer = (pointer + moved - (Seeks ? left : 0)) & kAddressMask;
  nextLevel = Seeks ? 0 : left;
  plan = {static_cast<uint16_t>(level), static_cast<uint16_t>(moved)};
}

void shiftIn(Fifo &next, const Fifo &fifo, const Line &line) {
  std::memcpy(next.data(), &fifo[kLine], kLine);
  std::memcpy(&next[kLine], line.data(), kLine);
}

void fill(Fifo &next, const Fifo &fifo, const Line &line, FifoUpdate plan) {
  if (plan.moved != 0)
    shiftIn(next, fifo, line);
  else
    next = fifo;
}

/// Shifts the line in, and passes `take` the oldest byte.
void pop(Fifo &next, const Fifo &fifo, const Line &line, FifoUpdate plan, auto take) {
  Raw<kCapacity + kLine> joined;
  std::memcpy(joined.data(), fifo.data(), kCapacity);
  std::memcpy(&joined[kCapacity], line.data(), kLine);
  take(&joined[joined.size() - plan.moved - plan.level]);
  shiftIn(next, fifo, line);
}

void popVector(Fifo &next, Line &result, const Fifo &fifo, const Line &line, FifoUpdate plan) {
  pop(next, fifo, line, plan,
      [&](const uint8_t *bytes) { std::memcpy(result.data(), bytes, kLine); });
}

void popBlock(Fifo &next, Line &mantissas, Raw<8> &exponents, const Fifo &fifo, const Line &line,
              FifoUpdate plan) {
  pop(next, fifo, line, plan, [&](const uint8_t *bytes) {
    for (size_t group = 0; group < 8; ++group) {
      exponents[group] = bytes[kGroupBytes * group];
      std::memcpy(&mantissas[8 * group], &bytes[kGroupBytes * group + 1], 8);
    }
  });
}

template <uint32_t Popped>
void lowerLoad(Lowering &l, const Function &function, std::vector<Value> results) {
  const auto [address, plan] =
      emitPlan(l, seeks(l) ? scalar<planLoad<Popped, true>>() : scalar<planLoad<Popped, false>>());
  const Value line = l.latch(kLine);
  emitLoad(l, line, address);
  const int fifo = l.find(Role::Fifo);
  results.insert(results.begin(), l.write(fifo));
  l.emit(function, results, {l.read(fifo), line, plan}, spreadByMoving(2));
}

// The store FIFO holds its `level` bytes at its start. Each access writes up to the end of a line.

template <uint32_t Pushed>
void planStore(uint32_t &address, uint32_t &nextPointer, uint32_t &nextLevel, FifoUpdate &plan,
               uint32_t pointer, uint32_t level) {
  const uint32_t moved = std::min(level + Pushed, kLine - pointer % kLine);
  if (level > kLine || level + Pushed - moved > kLine)
    fail("store FIFO overflow: its level is {}; at most 8 pushes may precede a flush", level);
  address = pointer;
  nextPointer = (pointer + moved) & kAddressMask;
  nextLevel = level + Pushed - moved;
  plan = {static_cast<uint16_t>(level), static_cast<uint16_t>(moved)};
}

/// Lets `append` write behind the FIFO's contents, and shifts the line out.
void push(Fifo &next, Line &line, const Fifo &fifo, FifoUpdate plan, auto append) {
  Raw<kCapacity + kLine> joined{};
  std::memcpy(joined.data(), fifo.data(), kLine);
  append(&joined[plan.level]);
  std::memcpy(line.data(), joined.data(), kLine);
  std::memcpy(next.data(), &joined[plan.moved], kCapacity);
}

void flush(Fifo &next, Line &line, const Fifo &fifo, FifoUpdate plan) {
  push(next, line, fifo, plan, [](uint8_t *) {});
}

void pushVector(Fifo &next, Line &line, const Fifo &fifo, const Line &vector, FifoUpdate plan) {
  push(next, line, fifo, plan, [&](uint8_t *bytes) { std::memcpy(bytes, vector.data(), kLine); });
}

void pushBlock(Fifo &next, Line &line, const Fifo &fifo, const Line &mantissas, Raw<8> exponents,
               FifoUpdate plan) {
  push(next, line, fifo, plan, [&](uint8_t *bytes) {
    for (size_t group = 0; group < 8; ++group) {
      bytes[kGroupBytes * group] = exponents[group];
      std::memcpy(&bytes[kGroupBytes * group + 1], &mantissas[8 * group], 8);
    }
  });
}

void storePart(Context context, uint32_t address, const Line &line, FifoUpdate plan) {
  if (plan.moved != 0)
    storeBytes(context.machine, address, line.data(), plan.moved);
  context.machine.undefinedToStore = 0;
}

template <uint32_t Pushed>
void lowerStore(Lowering &l, const Function &function, std::vector<Value> inputs) {
  const auto [address, plan] = emitPlan(l, scalar<planStore<Pushed>>());
  const int fifo = l.find(Role::Fifo);
  const Value line = l.latch(kLine);
  inputs.insert(inputs.begin(), l.read(fifo));
  const Spread spread = spreadByMoving(inputs.size());
  inputs.push_back(plan);
  l.emit(function, {l.write(fifo), line}, inputs, spread);
  l.noteAccess(address);
  l.emit(scalar<storePart>(), {}, {address, line, plan}, spreadToMemory(), Action::Kind::Store,
         l.form().lastMemoryCycle);
}

} // namespace

void addFifoSemantics(Semantics &semantics) {
  for (const std::string slot : {"vlda", "vldb"}) {
    semantics[slot + ".fill.512"] = [](Lowering &l) { lowerLoad<0>(l, vectorised<fill>(), {}); };
    semantics[slot + ".pop.512"] = [](Lowering &l) {
      lowerLoad<kLine>(l, vectorised<popVector>(), {l.result()});
    };
    semantics[slot + ".pop.576"] = [](Lowering &l) {
      const int block = l.resultOperand(0);
      lowerLoad<kBlockBytes>(l, vectorised<popBlock>(), {l.write(block, 0), l.write(block, 1)});
    };
  }
  semantics["vst.flush.512"] = semantics["vst.flush.512.conv"] = [](Lowering &l) {
    lowerStore<0>(l, vectorised<flush>(), {});
  };
  semantics["vst.push.512"] = [](Lowering &l) {
    lowerStore<kLine>(l, vectorised<pushVector>(), {l.source(0)});
  };
  semantics["vst.push.576"] = [](Lowering &l) {
    const int block = l.sourceOperand(0);
    lowerStore<kBlockBytes>(l, vectorised<pushBlock>(), {l.read(block, 0), l.read(block, 1)});
  };
  semantics["vst.push.576.conv.bfp16ebs8.fp32"] = [](Lowering &l) {
    const std::vector<Value> block = {l.latch(kLine), l.latch(8)};
    emitToBfp16(l, block[0], block[1]);
    lowerStore<kBlockBytes>(l, vectorised<pushBlock>(), block);
  };
}

} // namespace deploy::emulator
