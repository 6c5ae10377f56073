// What a user can tell the frontend about a model.
#pragma once

#include "frontend/Tensor.h"

#include <map>

namespace deploy::frontend {

struct ImportOptions {
  /// The values of symbolic sizes. Each combination becomes a variant of the model. Names with
  /// commas between them go together, and take their values in turn.
  std::map<std::string, std::vector<int64_t>> dims;
  /// Whole shapes, by the name of the input.
  std::map<std::string, Shape> shapes;
  /// Data for some inputs. It fixes their symbolic sizes, and an input that decides a shape or an
  /// axis becomes a constant with this value.
  std::map<std::string, Tensor> samples;
  /// The names or the op types of nodes to run on the CPU.
  std::vector<std::string> cpu;
  /// Refuses a model that needs the CPU.
  bool npuOnly = false;
  /// The inputs that become constants in any case.
  std::map<std::string, Tensor> pins;
};

} // namespace deploy::frontend
