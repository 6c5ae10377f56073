// A model at one set of input shapes: typed values, and the nodes that are left to run.
#pragma once

#include "frontend/Model.h"
#include "frontend/Protos.h"
#include "support/Text.h"

#include "mlir/IR/BuiltinAttributeInterfaces.h"

#include <deque>

namespace deploy::frontend {

struct Node;
struct Rule;

/// The NPU cannot run a node. The message is the reason that the user reads.
class Unsupported : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

struct GraphValue {
  std::string name;
  onnx::TypeProto type; ///< As far as it is known.
  std::optional<Tensor> constant;
  Node *producer = nullptr; ///< Null for an input and for a constant.
  /// `constant` as the nn dialect holds it, once a rule has asked for that.
  mutable mlir::TypedAttr elements;

  /// It is int64, and a rule computes it, so int32 can hold it.
  bool isSmall = false;

  /// For a sequence whose tensors are known: their names.
  std::optional<std::vector<std::string>> members;

  /// UNDEFINED for anything but a tensor.
  DataType elementType() const { return type.tensor_type().elem_type(); }
  bool isEmpty() const { return llvm::is_contained(shape().value_or(Shape()), 0); }
  std::optional<Shape> shape() const { return staticShapeOf(type); }
};

/// How much a node asks of the NPU, in rising order.
enum class Work : uint8_t { Movement, Arithmetic, Products };

struct Node {
  onnx::NodeProto proto;
  size_t index = 0;  ///< Above that of every node that this one depends on.
  size_t origin = 0; ///< The index of the model's node that this is, or is a part of.
  Opsets opsets;
  /// Null where an optional one is left out. The values that subgraphs capture follow the inputs.
  std::vector<GraphValue *> inputs;
  std::vector<GraphValue *> outputs;

  /// Why the NPU cannot run it. If this is empty, `rule` or else `body` says how it does.
  std::string cpuReason;
  const Rule *rule = nullptr;
  /// The nodes of the function by which the standard defines the op.
  std::vector<Node *> body;
  /// Each output, and the value of `body` that it is.
  std::vector<std::pair<const GraphValue *, const GraphValue *>> bodyResults;
  /// The NPU could run it: `cpuReason` says why the CPU is the better place in this graph.
  bool isLeftToCpu = false;
  Work work = Work::Movement;
  /// The `nn::countSteps` of its rule's products, and of its other ops.
  double multiplyAdds = 0, elementSteps = 0;
  /// Its inputs are constant, but its result is better not stored: each segment that reads the
  /// result gets a copy of the node.
  bool isDeferred = false;

  const std::string &name() const { return proto.name(); }
  const std::string &op() const { return proto.op_type(); }
  bool is(std::string_view standardOp) const {
    return proto.domain().empty() && op() == standardOp;
  }
  std::string describe() const { return frontend::describe(proto); }
};

struct Graph {
  std::vector<GraphValue *> inputs;
  std::vector<GraphValue *> outputs;
  std::vector<Node *> nodes; ///< In order of their indices.

  std::deque<GraphValue> valueStorage;
  std::deque<Node> nodeStorage;
};

} // namespace deploy::frontend
