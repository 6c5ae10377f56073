// What an op rule works with: one node's inputs and attributes, and a builder for nn ops.
#pragma once

#include "frontend/Graph.h"
#include "frontend/rules/Quantized.h"
#include "support/Error.h"

namespace deploy::frontend {

class FunctionBuilder;

/// A set of element types.
enum Kinds : uint8_t {
  kFloat = 1,
  kByte = 2, ///< int8 and uint8
  kInt32 = 4,
  kBool = 8,
  kShort = 16, ///< int16 and uint16
  kIndex = 32, ///< int64 that is known to fit int32
  kInteger = kByte | kInt32,
  kNumber = kFloat | kInteger,
  kAnyKind = kNumber | kBool | kShort | kIndex,
};

/// "float, int8, uint8"
std::string describe(Kinds kinds);

/// Its members throw Unsupported for what the NPU cannot do, and InputError for what is not valid
/// ONNX.
class Lowering : public nn::Builder {
public:
  Lowering(const Node &node, FunctionBuilder &function, mlir::Location loc);

  /// The version of ONNX's operator set.
  int64_t opset() const;

  int inputCount() const { return node.proto.input_size(); }
  bool has(int index) const { return index >= 0 && index < inputCount() && node.inputs[index]; }
  /// The input as ONNX has it, with a static shape.
  const GraphValue &source(int index) const;
  Value input(int index);
  /// The same, for an input that must hold floats.
  Value floatInput(int index);
  /// The same, for integers of any type that say where something is. It gives i32.
  Value positionInput(int index);
  /// Such positions count from either end of an axis, and this makes them count from its start.
  /// `sizes` has that of the one axis, or of each along the input's last.
  Value indexInput(int index, Sizes sizes);
  llvm::SmallVector<Value> inputs();
  const Tensor &constantInput(int index) const;
  bool isConstant(int index) const { return source(index).constant.has_value(); }
  /// As `indexInput`, for a constant.
  std::vector<int64_t> constantIndices(int index, Sizes sizes) const;
  /// The value of an input that is a constant with one element.
  std::optional<double> scalarInput(int index) const;
  /// The 8-bit integers that the input was dequantised from, if it was.
  std::optional<Quantized> quantizedInput(int index);
  void replaceFirstInput(Value replacement) { firstInput = replacement; }

  int outputCount() const { return node.proto.output_size(); }
  bool hasOutput(int index) const { return index < outputCount() && node.outputs[index]; }
  /// As libonnx inferred them.
  nn::Shape outputShape(int index = 0) const;
  DataType outputDataType(int index = 0) const;
  mlir::Type outputType(int index = 0) const;

  const onnx::AttributeProto *attribute(std::string_view name) const {
    return findAttribute(node.proto, name);
  }
  int64_t integer(std::string_view name, int64_t fallback) const;
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  /// Empty if the attribute is absent.
  nn::Shape integers(std::string_view name) const;
  /// A list that is an attribute in early opsets, and a constant input in later ones.
  nn::Shape integers(std::string_view name, int inputIndex) const;

  /// An axis that may count from the end, as one that counts from the start.
  int64_t toAxis(int64_t axis, int64_t rank) const;
  /// The same for a list, which must not repeat an axis.
  nn::Shape toAxes(Sizes axes, int64_t rank) const;
  /// Gives a vector the rank `rank`, with its elements along `axis`.
  Value alongAxis(Value vector, int64_t axis, int64_t rank);

  void requireKindOfInput(Kinds kinds) const;
  void requireRank(Value tensor, int64_t least) const;
  /// The node does not meet its rule's `needs`. `found` completes "this one has".
  [[noreturn]] void refuse(const std::string &found) const;
  [[noreturn]] void invalid(const std::string &why) const;

  FunctionBuilder &function() { return builder; }

private:
  const GraphValue &output(int index) const;

  const Node &node;
  FunctionBuilder &builder;
  Value firstInput;
};

} // namespace deploy::frontend
