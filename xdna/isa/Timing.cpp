// Dependence distances and port reservations.
#include "xdna/isa/Timing.h"

#include "xdna/isa/Table.h"

#include <algorithm>

namespace deploy::xdna::isa {

static Bypass bypassOf(const Instruction &instruction, int index) {
  const Operand &operand = instruction.form->operands[index];
  if (operand.bypassOnlyFor && !operand.bypassOnlyFor->contains(instruction.reg(index).id))
    return Bypass::None;
  return operand.bypass;
}

Access readOf(const Instruction &instruction, int operand) {
  return {instruction.form->operands[operand].readCycle, bypassOf(instruction, operand)};
}

Access writeOf(const Instruction &instruction, int operand) {
  return {instruction.form->operands[operand].writeCycle, bypassOf(instruction, operand)};
}

static bool setsStatus(const Operand &operand) {
  return operand.role == Role::State && operand.registerClass->name.starts_with("sr");
}

std::optional<int> registerDistance(const Instruction &first, const Instruction &second) {
  std::optional<int> distance;
  auto require = [&](int bundles) { distance = std::max(distance.value_or(bundles), bundles); };
  for (int i = 0; i < std::ssize(first.form->operands); ++i) {
    for (int j = 0; j < std::ssize(second.form->operands); ++j) {
      const Operand &earlier = first.form->operands[i];
      const Operand &later = second.form->operands[j];
      if (!earlier.isRegister() || !later.isRegister() || !first.reg(i).overlaps(second.reg(j)))
        continue;
      if (earlier.isWritten() && later.isRead())
        require(readAfterWrite(writeOf(first, i), readOf(second, j)));
      if (earlier.isRead() && later.isWritten())
        require(writeAfterRead(readOf(first, i), writeOf(second, j)));
      if (earlier.isWritten() && later.isWritten() && !(setsStatus(earlier) && setsStatus(later)))
        require(writeAfterWrite(writeOf(first, i), writeOf(second, j)));
    }
  }
  return distance;
}

std::optional<int> memoryDistance(const Form &first, const Form &second) {
  // llvm-aie assumes that a lock stalls the core from its second cycle to its eighth.
  constexpr int kLockStallCycle = 2;
  constexpr int kLockResumeCycle = 8;
  bool firstAccesses = first.memory != MemoryAccess::None;
  bool secondAccesses = second.memory != MemoryAccess::None;
  if (firstAccesses && second.isLock())
    return first.lastMemoryCycle - kLockStallCycle + 1;
  if (first.isLock() && secondAccesses)
    return kLockResumeCycle - second.firstMemoryCycle + 1;
  if (first.hasSideEffects && second.hasSideEffects)
    return 1;
  if (!firstAccesses || !secondAccesses ||
      (first.memory == MemoryAccess::Load && second.memory == MemoryAccess::Load))
    return std::nullopt;
  return first.lastMemoryCycle - second.firstMemoryCycle + 1;
}

static uint64_t slotPorts(Slot slot) {
  if (slot == Slot::Lng)
    return slotPorts(Slot::Alu) | slotPorts(Slot::Mv);
  return slot == Slot::Nop ? 0 : uint64_t(1) << int(slot);
}

Reservation reservationOf(const Instruction &instruction) {
  Reservation reservation;
  reservation[0].exclusive = slotPorts(instruction.form->slot);
  for (const PortUse &use : instruction.form->ports) {
    if (use.onlyFor && !use.onlyFor->contains(instruction.reg(use.operand).id))
      continue;
    PortUsage &usage = reservation[use.cycle - 1];
    (use.shared ? usage.shared : usage.exclusive) |= uint64_t(1) << use.port;
  }
  return reservation;
}

/// The pairs are in andrej/mlir-aie at 85dbbcfa, test/npu-xrt/add_blockwrite/aie.xclbin, and in
/// 1bit-MONSTER/1bit-MONSTER at 404ebd47, engine/npu/xclbins/.
static std::optional<std::string_view> sharedPort(const Instruction &first,
                                                  const Instruction &second) {
  const std::string &mnemonic = first.form->mnemonic, &other = second.form->mnemonic;
  if (mnemonic.starts_with("vst.push") && other == "movxm")
    return "r_write_mv";
  if (second.form->slot != Slot::Mv || (other != "mov" && other != "add.nc"))
    return std::nullopt;
  if (mnemonic.starts_with("sel."))
    return "r_read_mv";
  const bool writesData =
      second.reg(0).family == "r" || getRegisterClass("cr").contains(second.reg(0).id);
  if ((mnemonic == "ret" || mnemonic == "jnzd") && writesData)
    return "trace";
  return std::nullopt;
}

uint64_t portsThatChessShares(const Instruction &first, const Instruction &second) {
  uint64_t ports = 0;
  for (auto name : {sharedPort(first, second), sharedPort(second, first)})
    if (name)
      ports |= uint64_t{1} << portNumber(table(), *name);
  return ports;
}

std::string_view portName(int port) { return table().ports.at(port); }

} // namespace deploy::xdna::isa
