// The rules of the exposed pipeline, which the scheduler obeys and the emulator checks.
//
// Everything here depends on the family of each register but not on its index (except for overlap),
// so before allocation any member of the family can stand in for a virtual register.
#pragma once

#include "xdna/isa/Instruction.h"

#include <optional>

namespace deploy::xdna::isa {

/// When one operand is read or written, and by which path.
struct Access {
  int cycle = 0;
  Bypass bypass = Bypass::None;
};
Access readOf(const Instruction &instruction, int operand);
Access writeOf(const Instruction &instruction, int operand);

// Each distance is the least number of bundles from the first instruction to the second. It can be
// zero or negative: a slow load may issue before the last reader of the value that it replaces.

constexpr int readAfterWrite(Access write, Access read) {
  bool forwarded = write.bypass != Bypass::None && write.bypass == read.bypass;
  return write.cycle - read.cycle + (forwarded ? 0 : 1);
}
constexpr int writeAfterRead(Access read, Access write) { return 1 - readAfterWrite(write, read); }
constexpr int writeAfterWrite(Access first, Access second) {
  return first.cycle - second.cycle + 1;
}

/// The distance that keeps the meaning of `first` followed by `second`, over all registers that
/// they share. Nothing if they are independent. Implicit writes to a status register are
/// left unordered: most flags are sticky, and code that reads the carry must keep it itself.
std::optional<int> registerDistance(const Instruction &first, const Instruction &second);

/// The same for two accesses that may touch the same memory, and for the margin that llvm-aie
/// leaves around a lock. Nothing if there is no constraint.
std::optional<int> memoryDistance(const Form &first, const Form &second);

/// No instruction touches a register or a port after this cycle.
inline constexpr int kPipelineCycles = 12;

/// The ports in use in one cycle, a bit for each.
struct PortUsage {
  uint64_t exclusive = 0;
  uint64_t shared = 0;

  uint64_t conflicts(const PortUsage &other) const {
    return (exclusive & (other.exclusive | other.shared)) | (shared & other.exclusive);
  }
  PortUsage &operator|=(const PortUsage &other) {
    exclusive |= other.exclusive;
    shared |= other.shared;
    return *this;
  }
};

/// Element i is the usage i cycles after issue. Slots count as ports of element 0, so two
/// instructions can issue d bundles apart exactly if no a[i + d] conflicts with b[i].
using Reservation = std::array<PortUsage, kPipelineCycles>;
Reservation reservationOf(const Instruction &instruction);

/// The ports that the table gives to both instructions, though Chess, AMD's own compiler, issues
/// such pairs. Our scheduler keeps them apart all the same.
uint64_t portsThatChessShares(const Instruction &first, const Instruction &second);

/// The name of a bit of PortUsage.
std::string_view portName(int port);

} // namespace deploy::xdna::isa
