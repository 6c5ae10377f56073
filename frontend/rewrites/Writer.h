// What a rewrite works with: one node's inputs and attributes, and a list of nodes to add to.
#pragma once

#include "frontend/Inline.h"

namespace deploy::frontend {

/// Values are names, and an empty one is left out. The new nodes are of the model's own opset, so
/// that the CPU can run any of them: rewrites keep to ops that mean the same in all.
class Writer {
public:
  using Name = std::string;
  using Sizes = llvm::ArrayRef<int64_t>;

  explicit Writer(const Node &node) : node(node), expansion{.opsets = node.opsets} {}

  bool has(int index) const;
  /// Throws InputError if it is left out.
  const GraphValue &source(int index) const;
  const Name &input(int index) const { return source(index).name; }
  Name inputOrNone(int index) const { return has(index) ? input(index) : ""; }
  /// Throws Unsupported unless it is static, and InputError unless it has one of these ranks.
  Shape shape(int index, Sizes ranks = {}) const;
  int64_t integer(std::string_view name, int64_t fallback = 0) const {
    return integerOf(node.proto, name, fallback);
  }
  float real(std::string_view name, float fallback = 0) const {
    return realOf(node.proto, name, fallback);
  }

  Name add(const std::string &op, const std::vector<Name> &inputs);
  Name add(const std::string &op, const std::vector<Name> &inputs, const std::string &attribute,
           int64_t value);
  /// For an op whose `axes` became an input in opset 13.
  Name addAlong(const std::string &op, const Name &value, int64_t axis);
  /// The node that was added last, to which more attributes and outputs may be given.
  onnx::NodeProto &last() { return expansion.nodes.back(); }
  Name addOutput();
  void copyAttributes(std::initializer_list<std::string_view> wanted);

  Name constant(const Tensor &tensor);
  Name integers(const Shape &shape, Sizes values) {
    return constant(Tensor::fromIntegers(shape, values));
  }
  Name number(float value, DataType type);
  Name cast(const Name &value, DataType type) { return add("Cast", {value}, "to", type); }
  Name reshape(const Name &value, Sizes shape);
  Name transpose(const Name &value, Sizes permutation);
  Name slice(const Name &value, int64_t axis, int64_t first, int64_t count, int64_t step = 1);
  /// Adds an input, unless it is left out.
  Name plus(const Name &value, int index) {
    return has(index) ? add("Add", {value, input(index)}) : value;
  }

  bool hasOutput(int index) const {
    return index < node.proto.output_size() && !node.proto.output(index).empty();
  }
  void setOutput(int index, const Name &value);
  Expansion finish() && { return std::move(expansion); }

  [[noreturn]] void refuse(std::string_view what) const;
  [[noreturn]] void invalid(std::string_view why) const;

  const Node &node;

private:
  Expansion expansion;
  size_t names = 0;
};

/// By the op's type, after its domain and a dot unless that is ONNX's own.
using RewriteTable = std::map<std::string, void (*)(Writer &)>;

// The parts of the table, each in the file of its name.
RewriteTable attentionRewrites();
RewriteTable fusedRewrites();
RewriteTable quantizedRewrites();
RewriteTable sequenceRewrites();

struct QuantizedOperand {
  Writer::Name data, scale, zeroPoint;
};

/// Their matrix product, in floats of that type.
Writer::Name multiplyQuantized(Writer &w, const QuantizedOperand &lhs, const QuantizedOperand &rhs,
                               DataType type);

} // namespace deploy::frontend
