// Reads and makes constant tensors without copying large ones.
#pragma once

#include "midend/nn/NnOps.h"

#include <memory>

namespace deploy::nn {

/// A view of a constant's elements in row-major order.
class ConstantData {
public:
  /// `bytes` holds every element, or one that stands for all.
  ConstantData(mlir::RankedTensorType type, llvm::ArrayRef<char> bytes);

  /// The data of a tensor that an `arith.constant` defines; nothing for any other value.
  static std::optional<ConstantData> of(mlir::Value tensor);
  static std::optional<ConstantData> of(mlir::ElementsAttr elements);

  mlir::RankedTensorType type() const { return tensorType; }

  /// Whether `bytes` holds a single element that stands for all.
  bool isSplat() const { return splat; }
  llvm::ArrayRef<char> bytes() const { return data; }

  /// The element at a row-major index. T is float, int8_t, uint8_t or int32_t, as in the type.
  template <typename T>
  T at(int64_t index) const {
    T value;
    std::memcpy(&value, data.data() + (splat ? 0 : index * sizeof(T)), sizeof(T));
    return value;
  }

  /// The element at a row-major index, whatever its type: a double holds each of them exactly.
  double number(int64_t index) const;

private:
  enum class Element : uint8_t { F32, I32, I8, U8 };

  mlir::RankedTensorType tensorType;
  llvm::ArrayRef<char> data;
  Element element;
  bool splat;
};

/// An attribute that holds `bytes`. Small or uniform data is copied; other data is referred to, and
/// kept alive through `owner`.
mlir::TypedAttr makeElements(mlir::RankedTensorType type, llvm::ArrayRef<char> bytes,
                             std::shared_ptr<const void> owner);

mlir::TypedAttr makeElements(mlir::RankedTensorType type, std::vector<char> bytes);

/// An f32 or i32 attribute, whichever `elementType` widens to.
mlir::TypedAttr makeScalar(mlir::Type elementType, double value);

} // namespace deploy::nn
