// The rules of the pipeline that can be checked without running the program.
#include "emulator/core/Hazards.h"

#include "xdna/isa/Assembly.h"

#include <algorithm>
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

void checkPorts(const Pair &pair, PortCheck rules) {
  const uint64_t shared =
      rules == PortCheck::AsChess ? isa::portsThatChessShares(pair.first, pair.second) : 0;
  const isa::Reservation first = isa::reservationOf(pair.first);
  const isa::Reservation second = isa::reservationOf(pair.second);
  for (int i = 0; i + pair.distance < isa::kPipelineCycles; ++i)
    if (const uint64_t ports = first[i + pair.distance].conflicts(second[i]) & ~shared)
      failAt(pair.address, R"(port conflict: "{}" needs {} in the same cycle as "{}" at {:#x})",
             isa::toString(pair.second), isa::portName(std::countr_zero(ports)),
             isa::toString(pair.first), pair.firstAddress);
}

/// When a lock takes hold among the accesses in flight is not published, so a program may come no
/// closer than llvm-aie's binaries do. Only two orders can matter.
int lockMargin(const isa::Form &first, const isa::Form &second, int releaseCycle) {
  if (first.mnemonic.starts_with("acq") && second.memory != isa::MemoryAccess::None)
    return isa::memoryDistance(first, second).value_or(0);
  if (first.memory != isa::MemoryAccess::None && second.mnemonic.starts_with("rel"))
    return first.lastMemoryCycle - releaseCycle;
  return 0;
}

/// Chess ends a call's delay slots with a store, and begins the function that it calls with the
/// release of whichever lock it is given. Within straight code, the closest in any binary that
/// passed on silicon is one bundle further (the Triton designs).
int releaseCycleAt(const Pipeline &pipeline, PortCheck rules) {
  const bool entersFunction = std::ranges::any_of(pipeline, [](const InFlight &entry) {
    return entry.cycle == isa::kDelaySlots + 1 &&
           std::ranges::any_of(entry.bundle->bundle.instructions, [](const isa::Instruction &one) {
             return one.form->control == isa::Control::Call;
           });
  });
  return rules == PortCheck::AsChess && entersFunction ? kReleaseCycle : kReleaseCycle - 1;
}

void checkLockMargin(const Pair &pair, int releaseCycle) {
  const int margin = lockMargin(*pair.first.form, *pair.second.form, releaseCycle);
  if (pair.distance < margin)
    failAt(pair.address, R"("{}" is too close to "{}" at {:#x}: the distance is {}, not {})",
           isa::toString(pair.second), isa::toString(pair.first), pair.firstAddress, pair.distance,
           margin);
}

} // namespace

void checkIssue(const Pipeline &pipeline, const LoweredBundle &next, PortCheck ports) {
  const auto checkPair = [&](const Pair &pair) {
    if (ports != PortCheck::Off)
      checkPorts(pair, ports);
    checkLockMargin(pair, releaseCycleAt(pipeline, ports));
  };
  const std::vector<isa::Instruction> &instructions = next.bundle.instructions;
  for (size_t i = 0; i < instructions.size(); ++i)
    for (size_t j = 0; j < instructions.size(); ++j)
      if (i != j)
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
