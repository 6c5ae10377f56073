// A function as the scheduler and the allocator see it: blocks of instructions on webs.
#pragma once

#include "backend/aie2p/Registers.h"
#include "xdna/isa/Timing.h"

#include "llvm/ADT/BitVector.h"

#include <optional>

namespace deploy::aie2p {

/// Time within the pipeline is counted in half cycles from issue, so that the bypasses fit in: a
/// result that is bypassed arrives half a cycle early, and a reader on a bypass looks half a cycle
/// late. A read sees the last write whose step is not after its own.
constexpr int readStep(isa::Access read) {
  return 2 * (read.cycle - 1) + (read.bypass != isa::Bypass::None);
}
constexpr int writeStep(isa::Access write) {
  return 2 * write.cycle - (write.bypass != isa::Bypass::None);
}

struct UnitAccess {
  int unit = 0; ///< Among those of all webs.
  File file = File::State;
  int operand = 0;
  isa::Access timing;
};

struct PortClaim {
  int offset = 0; ///< Cycles after issue.
  isa::PortUsage usage;
};

/// One of the slots in which an instruction can issue.
struct Variant {
  const isa::Form *form = nullptr;
  llvm::SmallVector<PortClaim, 4> claims;
};

struct Instr {
  /// Accesses to the stack alias by their offsets, and ordered ones alias each other.
  enum class Alias : uint8_t { Ordered, Unordered, Stack };

  /// Has the immediates, and a stand-in for each register.
  isa::Instruction standIn;
  llvm::SmallVector<Place, 6> places; ///< For each operand of the form.
  llvm::StringRef symbol;             ///< Its address takes the place of the immediate.
  llvm::SmallVector<UnitAccess, 8> reads;
  llvm::SmallVector<UnitAccess, 4> writes;
  Alias alias = Alias::Ordered;
  bool hasEffects = false;
  bool isPaced = false; ///< Whether its author chose `notBefore`.
  int notBefore = 0;
  bool prefersLate = false; ///< A copy that is there to keep a value for longer.
  llvm::SmallVector<Variant, 1> variants;

  int cycle = 0; ///< In its block.
  int variant = 0;

  const isa::Form &form() const { return *variants[variant].form; }
  llvm::ArrayRef<PortClaim> claims() const { return variants[variant].claims; }
  /// Whether it writes ls, le or lc.
  bool setsUpLoop() const;
  /// Whether it takes a vector register or an accumulator, and frees none as scarce.
  bool raisesPressure() const;
};

struct HardwareLoop {
  std::string firstLabel;
  std::string lastLabel;
  int maxStages = 1;
  llvm::SmallVector<int> liveThrough; ///< Units that no iteration writes.
  llvm::SmallVector<int> liveOut;     ///< Units that it writes, and that are read afterwards.

  bool isPipelined = false;
  int firstCycle = 0; ///< The prologue comes before it.
};

/// Straight code. Results may be in flight from one block to the next.
struct MachineBlock {
  std::vector<Instr> instrs;   ///< In the order of the program, until a loop is pipelined.
  std::optional<Instr> branch; ///< Its delay slots end the block.
  int target = -1;             ///< Of a conditional branch.
  std::optional<HardwareLoop> loop;
  int length = 0; ///< In bundles.

  bool isPipelined() const { return loop && loop->isPipelined; }
};

struct MachineFunction {
  std::vector<Web> webs;
  std::vector<MachineBlock> blocks; ///< In the order of memory.
  /// Of the script pointer, as it arrives and as it is handed on.
  int entryUnit = 0, exitUnit = 0;

  /// The blocks that can follow this one, without the repetition of a hardware loop.
  llvm::SmallVector<int, 2> successors(int block) const;
};

/// What makeInstr needs to know of an operand: an immediate, or else a place.
struct OperandSpec {
  int32_t immediate = 0;
  Place place;
  unsigned undefinedUnits = 0; ///< A bit for each unit that is not to count as read.
};

/// Takes the pattern of an aie2p.inst. Operands with no place are left out of the accesses.
Instr makeInstr(llvm::StringRef pattern, llvm::ArrayRef<OperandSpec> operands,
                llvm::ArrayRef<Web> webs, std::optional<int> bank = std::nullopt);

/// Sorts the variants of each instruction so that the least wanted slot comes first.
void preferIdleSlots(llvm::MutableArrayRef<Instr> instrs);

/// The ports in use in each cycle. With a period, cycles that are that far apart are the same.
class PortTable {
public:
  explicit PortTable(int period = 0) : period(period), usage(period) {}

  /// Without a period, what lies before cycle 0 is ignored.
  bool isFree(llvm::ArrayRef<PortClaim> claims, int cycle) const;
  void reserve(llvm::ArrayRef<PortClaim> claims, int cycle);
  /// The first variant whose ports are free.
  std::optional<int> findVariant(const Instr &instr, int cycle) const;

private:
  int indexOf(int cycle) const { return period ? (cycle % period + period) % period : cycle; }

  int period;
  std::vector<isa::PortUsage> usage;
};

} // namespace deploy::aie2p
