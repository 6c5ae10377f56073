// Runs the body of an nn.map on the host.
#pragma once

#include "midend/nn/NnOps.h"

namespace deploy::nn {

/// Ignores the operands that its op lacks.
using ScalarFunction = std::function<double(double, double, double)>;

/// Null for an op that is not known here.
ScalarFunction functionOf(mlir::Operation &op);
double numberOf(mlir::arith::ConstantOp op);

/// Every scalar is held in a double, which represents each f32, i32 and i1 exactly.
class ScalarProgram {
public:
  /// Nothing if the body holds an op that is not known here.
  static std::optional<ScalarProgram> compile(mlir::Block &body);

  void setArgument(size_t index, double value) { slots[index] = value; }
  double run();

private:
  struct Step {
    ScalarFunction compute;
    std::array<size_t, 3> operands{};
    size_t result = 0;
    bool isFloat = false;
  };

  std::vector<Step> steps;
  std::vector<double> slots;
  size_t yielded = 0;
};

} // namespace deploy::nn
