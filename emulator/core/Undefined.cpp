// How undefined bits, those that come from memory that was never written, pass through a program.
#include "emulator/core/Undefined.h"

#include "emulator/core/MemoryAccess.h"

#include <algorithm>
#include <cstring>

namespace deploy::emulator {
namespace {

constexpr uint8_t kAllBits = 0xFF;

uint32_t bytesOf(const MicroOp &op, size_t operand) {
  return op.action->operands[operand].extent.bytes;
}
size_t firstInput(const MicroOp &op) { return op.action->outputCount; }
size_t operandCount(const MicroOp &op) { return op.action->operands.size(); }

std::span<uint8_t> shadowOf(Machine &machine, const MicroOp &op, size_t operand) {
  return {machine.shadow(op.operands[operand]), bytesOf(op, operand)};
}

bool anyUndefinedFrom(Machine &machine, const MicroOp &op, size_t first) {
  for (size_t i = first; i < operandCount(op); ++i)
    if (isUndefined(machine, op, i))
      return true;
  return false;
}

void fill(std::span<uint8_t> shadow, uint8_t bits) {
  // Most values are words, for which a call of the library would cost more than the work.
  if (shadow.size() == kWordBytes)
    std::memset(shadow.data(), bits, kWordBytes);
  else
    std::memset(shadow.data(), bits, shadow.size());
}

void fillOutputs(Machine &machine, const MicroOp &op, uint8_t shadow) {
  for (size_t i = 0; i < firstInput(op); ++i)
    fill(shadowOf(machine, op, i), shadow);
}

/// Calls `use` with a vector's shadow as lanes of the widest word that divides its own lanes, and
/// with the number of those words in a lane.
void withWords(std::span<uint8_t> shadow, uint32_t lanes, auto use) {
  const size_t laneBytes = shadow.size() / lanes;
  if (laneBytes == 1)
    use(shadow.data(), 1);
  else if (laneBytes == 2)
    use(reinterpret_cast<uint16_t *>(shadow.data()), 1);
  else if (laneBytes == 4)
    use(reinterpret_cast<uint32_t *>(shadow.data()), 1);
  else
    use(reinterpret_cast<uint64_t *>(shadow.data()), laneBytes / 8);
}

/// A bit for each of `lanes` equal parts, set if the part is undefined.
uint64_t undefinedLanes(std::span<uint8_t> shadow, uint32_t lanes) {
  uint64_t mask = 0;
  withWords(shadow, lanes, [&](const auto *words, size_t wordsInLane) {
    for (size_t lane = 0; lane < lanes; ++lane)
      for (size_t i = 0; i < wordsInLane; ++i)
        mask |= uint64_t{words[lane * wordsInLane + i] != 0} << lane;
  });
  return mask;
}

void markLanes(std::span<uint8_t> shadow, uint32_t lanes, uint64_t mask) {
  if (mask == lowBytes(lanes))
    return fill(shadow, kAllBits);
  withWords(shadow, lanes, [&]<typename Word>(Word *words, size_t wordsInLane) {
    for (; mask != 0; mask &= mask - 1)
      std::fill_n(words + std::countr_zero(mask) * wordsInLane, wordsInLane, Word(~Word{0}));
  });
}

/// The same operation on the shadows of its operands before `end`.
MicroOp onShadows(MicroOp op, size_t end) {
  for (size_t i = 0; i < end; ++i)
    op.operands[i] += Machine::kShadowPlace;
  return op;
}

void toAll(Machine &machine, const MicroOp &op) { fillOutputs(machine, op, kAllBits); }

void refuse(Machine &, const MicroOp &) {
  fail("an operand depends on memory that was never written");
}

void byMoving(Machine &machine, const MicroOp &op) {
  const size_t firstControl = firstInput(op) + op.action->spread.count;
  if (anyUndefinedFrom(machine, op, firstControl))
    toAll(machine, op);
  else
    op.action->run(machine, onShadows(op, firstControl));
}

void byLane(Machine &machine, const MicroOp &op) {
  const Spread &spread = op.action->spread;
  const bool wide = machine.at<uint32_t>(op.operands[operandCount(op) - 1]) & spread.wideModeBits;
  const uint32_t lanes = wide ? spread.count / 2 : spread.count;
  // Scalars, and masks of one bit a lane, have less than a byte for each lane.
  const auto isVector = [&](size_t operand) { return bytesOf(op, operand) >= lanes; };

  uint64_t mask = 0;
  for (size_t i = firstInput(op); i < operandCount(op); ++i) {
    if (isVector(i))
      mask |= undefinedLanes(shadowOf(machine, op, i), lanes);
    else if (isUndefined(machine, op, i))
      return toAll(machine, op);
  }
  fillOutputs(machine, op, 0);
  for (size_t i = 0; i < firstInput(op); ++i) {
    if (isVector(i))
      markLanes(shadowOf(machine, op, i), lanes, mask);
    else
      std::memcpy(machine.shadow(op.operands[i]), &mask, bytesOf(op, i));
  }
}

void bySelection(Machine &machine, const MicroOp &op) {
  constexpr size_t kMask = 3;
  const uint32_t lanes = op.action->spread.count;
  uint64_t undecided = 0;
  std::memcpy(&undecided, machine.shadow(op.operands[kMask]), (lanes + 7) / 8);
  op.action->run(machine, onShadows(op, kMask));
  markLanes(shadowOf(machine, op, 0), lanes, undecided);
}

/// `Neutral` has the value of the bits that let the other operand through.
template <uint8_t Neutral>
void byBit(Machine &machine, const MicroOp &op) {
  const uint8_t *a = machine.bytes(op.operands[1]);
  const uint8_t *b = machine.bytes(op.operands[2]);
  const std::span<const uint8_t> aShadow = shadowOf(machine, op, 1);
  const std::span<const uint8_t> bShadow = shadowOf(machine, op, 2);
  const std::span<uint8_t> result = shadowOf(machine, op, 0);
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = (aShadow[i] & bShadow[i]) | (aShadow[i] & ~(b[i] ^ Neutral)) |
                (bShadow[i] & ~(a[i] ^ Neutral));
}

void byXor(Machine &machine, const MicroOp &op) {
  machine.shadowAt<uint32_t>(op.operands[0]) =
      machine.shadowAt<uint32_t>(op.operands[1]) | machine.shadowAt<uint32_t>(op.operands[2]);
}

void requireDefinedAddress(Machine &machine, const MicroOp &op, size_t operand) {
  if (isUndefined(machine, op, operand))
    fail("the address depends on memory that was never written");
}

void fromMemory(Machine &machine, const MicroOp &op) {
  requireDefinedAddress(machine, op, 1);
  const uint32_t address = machine.at<uint32_t>(op.operands[1]);
  const uint32_t bytes = op.action->spread.count;
  fillOutputs(machine, op, 0);
  markLanes(shadowOf(machine, op, 0), bytes,
            undefinedBytes(memoryAt(machine, address), address, bytes));
}

void toMemory(Machine &machine, const MicroOp &op) {
  requireDefinedAddress(machine, op, 0);
  machine.undefinedToStore = undefinedLanes(shadowOf(machine, op, 1), bytesOf(op, 1));
}

void track(Machine &machine, const MicroOp &op) {
  if (anyUndefinedFrom(machine, op, firstInput(op)))
    op.action->spread.run(machine, op);
  else
    fillOutputs(machine, op, 0);
}

} // namespace

Spread spreadToAll() { return {toAll}; }
Spread requireDefined() { return {refuse}; }
Spread spreadByMoving(uint32_t dataInputs) { return {byMoving, dataInputs}; }
Spread spreadByLane(uint32_t lanes, uint32_t wideModeBits) { return {byLane, lanes, wideModeBits}; }
Spread spreadBySelection(uint32_t lanes) { return {bySelection, lanes}; }
Spread spreadByAnd() { return {byBit<0xFF>}; }
Spread spreadByOr() { return {byBit<0x00>}; }
Spread spreadByXor() { return {byXor}; }
Spread spreadFromMemory(uint32_t bytes) { return {fromMemory, bytes}; }
Spread spreadToMemory() { return {toMemory}; }

bool isUndefined(Machine &machine, Place place, uint32_t bytes) {
  if (bytes == kWordBytes)
    return machine.shadowAt<uint32_t>(place) != 0;
  static constexpr Raw<256> kDefined{};
  return std::memcmp(machine.shadow(place), kDefined.data(), bytes) != 0;
}

MicroOp trackerOf(const MicroOp &op) {
  const Spread &spread = op.action->spread;
  if (spread.run == byMoving && firstInput(op) + spread.count == operandCount(op))
    return onShadows(op, operandCount(op));
  return {spread.run == fromMemory ? fromMemory : track, op.action, op.operands};
}

} // namespace deploy::emulator
