// The scalar ops of a layer's body and their derivatives, over arrays on the host.
#pragma once

#include "mlir/IR/Operation.h"

#include <array>
#include <functional>

namespace deploy::precision {

/// `count` applications of one op. Operands that it lacks repeat its first.
struct Applications {
  int64_t count = 0;
  std::array<const float *, 3> operands{};
  float *results = nullptr;
  /// Null for an operand that needs none.
  std::array<float *, 3> operandSlopes{};
  const float *resultSlopes = nullptr;
};

struct Rule {
  /// Writes the results.
  std::function<void(const Applications &)> run;
  /// Adds to the operands' slopes.
  std::function<void(const Applications &)> trace;
};

/// Nothing for an op that the host cannot compute.
std::optional<Rule> ruleFor(mlir::Operation &op);

} // namespace deploy::precision
