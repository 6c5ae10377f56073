// A block's micro-operations while it is being built, and their optimisation.
#pragma once

#include "emulator/core/Action.h"

namespace deploy::emulator {

/// An action whose operands have their final places.
struct Step {
  const Action *action = nullptr;
  std::vector<Extent> operands;

  std::span<Extent> outputs() { return std::span(operands).first(action->outputCount); }
  std::span<Extent> inputs() { return std::span(operands).subspan(action->outputCount); }

  MicroOp toMicroOp() const;
  /// A bit for each 64 bytes of the registers that it reads or writes.
  uint64_t footprint() const;
};

using Steps = std::vector<Step>;

/// An action of no instruction that copies this many bytes.
const Action &copyAction(uint32_t bytes);

/// Lowering sends every result, and every operand that is read early, through a latch. Where both
/// ends lie in the block and nothing between them can tell, this uses the register itself.
void removeCopies(Steps &steps);

} // namespace deploy::emulator
