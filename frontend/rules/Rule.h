// The table of op rules. It decides where a node runs, words the reason for a fallback to the CPU,
// and is the source of docs/operators.md.
#pragma once

#include "frontend/rules/Lowering.h"

namespace deploy::frontend {

/// A node's outputs, in order.
using Results = llvm::SmallVector<mlir::Value, 1>;

struct Rule {
  /// The op type, after its domain and a dot unless that is ONNX's own.
  std::string_view op;
  /// What the first input may hold.
  Kinds kinds;
  std::function<Results(Lowering &)> lower;
  /// The positions of the inputs that must be known at compile time.
  std::vector<int> constants;
  /// What else a node needs, as a phrase after "needs". `Lowering::refuse` quotes it.
  std::string_view needs;
  /// Each element of the outputs is an element of the first input, chosen by place or by order.
  bool selectsValues = false;
};

/// Null if there is none.
const Rule *findRule(std::string_view domain, std::string_view op);

/// The text of docs/operators.md.
std::string describeRules();

// The parts of the table, each in the file of its name.
std::vector<Rule> codeRules();
std::vector<Rule> decodingRules();
std::vector<Rule> einsumRules();
std::vector<Rule> elementwiseRules();
std::vector<Rule> fourierRules();
std::vector<Rule> gridSampleRules();
std::vector<Rule> indexingRules();
std::vector<Rule> movementRules();
std::vector<Rule> normalizationRules();
std::vector<Rule> productRules();
std::vector<Rule> poolingRules();
std::vector<Rule> quantizationRules();
std::vector<Rule> recurrentRules();
std::vector<Rule> reductionRules();
std::vector<Rule> resizeRules();

} // namespace deploy::frontend
