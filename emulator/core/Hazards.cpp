// The rules of the pipeline that can be checked without running the program.
#include "emulator/core/Hazards.h"

#include "xdna/isa/Assembly.h"

#include <bit>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;

/// Two instructions, the second of them at `address` and `distance` bundles after the first.
struct Pair {
  const isa::Instruction &first;
  const isa::Instruction &second;
  uint32_t firstAddress;
  uint32_t address;
  int distance;
};

void checkPorts(const Pair &pair) {
  const isa::Reservation first = isa::reservationOf(pair.first);
  const isa::Reservation second = isa::reservationOf(pair.second);
  for (int i = 0; i + pair.distance < isa::kPipelineCycles; ++i)
    if (const uint64_t ports = first[i + pair.distance].conflicts(second[i]))
      failAt(pair.address, R"(port conflict: "{}" needs {} in the same cycle as "{}" at {:#x})",
             isa::toString(pair.second), isa::portName(std::countr_zero(ports)),
             isa::toString(pair.first), pair.firstAddress);
}

/// When a lock takes hold among the accesses in flight is not published, so a program has to keep
/// the margin that llvm-aie keeps.
void checkLockMargin(const Pair &pair) {
  const auto guards = [](const isa::Form &lock, const isa::Form &access) {
    return lock.isLock() && access.memory != isa::MemoryAccess::None;
  };
  if (!guards(*pair.first.form, *pair.second.form) && !guards(*pair.second.form, *pair.first.form))
    return;
  const std::optional<int> margin = isa::memoryDistance(*pair.first.form, *pair.second.form);
  if (margin && pair.distance < *margin)
    failAt(
        pair.address,
        R"("{}" comes {} bundles after "{}" at {:#x}; a lock and an access need {} between them)",
        isa::toString(pair.second), pair.distance, isa::toString(pair.first), pair.firstAddress,
        *margin);
}

void checkPair(const Pair &pair) {
  checkPorts(pair);
  checkLockMargin(pair);
}

} // namespace

void checkIssue(const Pipeline &pipeline, const LoweredBundle &next) {
  const std::vector<isa::Instruction> &instructions = next.bundle.instructions;
  for (size_t i = 0; i < instructions.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      checkPair({instructions[j], instructions[i], next.address, next.address, 0});

  for (const InFlight &entry : pipeline) {
    if (entry.bundle->branches && entry.cycle <= isa::kDelaySlots && (next.branches || next.halts))
      failAt(next.address, "a {} in a delay slot of the branch at {:#x}",
             next.branches ? "branch" : "done", entry.bundle->address);
    for (const isa::Instruction &first : entry.bundle->bundle.instructions)
      for (const isa::Instruction &second : instructions)
        checkPair({first, second, entry.bundle->address, next.address, entry.cycle});
  }
}

void checkCommits(std::span<const Step> commits) {
  for (size_t i = 0; i < commits.size(); ++i) {
    for (const Step &earlier : commits.first(i)) {
      const Action &first = *earlier.action;
      const Action &second = *commits[i].action;
      if (earlier.operands[0].overlaps(commits[i].operands[0]))
        failAt(second.address, R"("{}" writes its register in the same cycle as "{}" at {:#x})",
               isa::toString(*second.instruction), isa::toString(*first.instruction),
               first.address);
    }
  }
}

} // namespace deploy::emulator
