// A tensor of any fixed-width ONNX type whose value is known at compile time.
#pragma once

#include "onnx/onnx_pb.h"
#include "llvm/ADT/ArrayRef.h"

#include <memory>
#include <vector>

namespace deploy::frontend {

using Shape = std::vector<int64_t>;
/// A value of `TensorProto::DataType`. A file may hold any number here.
using DataType = int32_t;

/// "float", "int64", as ONNX's text form writes them.
std::string typeName(DataType type);
bool isFloat(DataType type);
/// Nothing for strings, complex numbers and unknown types.
std::optional<int> bitWidth(DataType type);

/// Throws InputError, which names `what`, for a negative size or a shape beyond the limits.
int64_t checkedElementCount(llvm::ArrayRef<int64_t> shape, std::string_view what);

/// Copies share the data.
struct Tensor {
  DataType type = onnx::TensorProto::FLOAT;
  Shape shape;
  llvm::ArrayRef<char> bytes; ///< As in `TensorProto::raw_data`.
  std::shared_ptr<const void> owner;
  /// If set, the copies share the result of `toFloat` too, for as long as any keeps it.
  std::shared_ptr<std::weak_ptr<std::vector<float>>> floats;

  static Tensor fromBytes(DataType type, Shape shape, std::string bytes);
  static Tensor fromFloats(Shape shape, llvm::ArrayRef<float> values);
  static Tensor fromIntegers(Shape shape, llvm::ArrayRef<int64_t> values);
  /// Moves the data out of `proto`. Throws InputError if it does not suit the type and shape.
  static Tensor take(onnx::TensorProto &proto);

  int64_t size() const;
  /// How many bytes the type and shape call for.
  size_t expectedBytes() const;
  /// Whether `number` and `integer` can read the type.
  bool isNumeric() const;
  double number(int64_t index) const;
  /// Exact for int64, which `number` is not.
  int64_t integer(int64_t index) const;
  std::vector<int64_t> integers() const;

  /// The same values as float. The type must be numeric.
  Tensor toFloat() const;
  onnx::TensorProto toProto(const std::string &name) const;
};

} // namespace deploy::frontend
