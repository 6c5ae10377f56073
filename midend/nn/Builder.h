// Creates nn ops with their result types worked out.
#pragma once

#include "midend/nn/Scalar.h"

namespace deploy::nn {

/// Operands must fit the op, as its verifier defines that. An op that would change nothing is not
/// created: its input is returned.
class Builder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;
  using Sizes = llvm::ArrayRef<int64_t>;
  using Body = llvm::function_ref<Scalar(llvm::ArrayRef<Scalar>)>;

  Value constant(Sizes shape, llvm::ArrayRef<float> elements);
  Value constant(Sizes shape, llvm::ArrayRef<int32_t> elements);
  Value splat(Sizes shape, mlir::Type elementType, double number);

  /// Inputs broadcast as in NumPy. A null `elementType` means that of the last input.
  Value mapAll(llvm::ArrayRef<Value> inputs, Body body, mlir::Type elementType = {});

  /// The same, for a body that takes one Scalar for each input.
  template <size_t N, typename Function>
  Value map(const Value (&inputs)[N], Function body, mlir::Type elementType = {}) {
    auto unpack = [&]<size_t... I>(llvm::ArrayRef<Scalar> x, std::index_sequence<I...>) {
      return body(x[I]...);
    };
    return mapAll(
        inputs, [&](llvm::ArrayRef<Scalar> x) { return unpack(x, std::make_index_sequence<N>()); },
        elementType);
  }

  Value add(Value lhs, Value rhs) {
    return map({lhs, rhs}, [](Scalar a, Scalar b) { return a + b; });
  }
  Value subtract(Value lhs, Value rhs) {
    return map({lhs, rhs}, [](Scalar a, Scalar b) { return a - b; });
  }
  Value multiply(Value lhs, Value rhs) {
    return map({lhs, rhs}, [](Scalar a, Scalar b) { return a * b; });
  }
  Value scale(Value input, double factor);
  Value broadcast(Value input, Sizes shape);

  /// The operand of lower rank gains leading axes.
  Value matmul(Value lhs, Value rhs, bool isSparse = false);
  Value conv(Value input, Value weights, Sizes strides, Sizes dilations, int64_t groups);
  Value pool(Reduction kind, Value input, Sizes window, Sizes strides, Sizes dilations);
  Value reduce(Reduction kind, Value input, Sizes axes);
  Value mean(Value input, Sizes axes);

  Value reshape(Value input, Sizes shape);
  /// Adds leading axes of size 1.
  Value withRank(Value input, int64_t rank);
  Value transpose(Value input, Sizes permutation);
  /// Swaps the last two axes.
  Value transposeMatrices(Value input);
  Value slice(Value input, int64_t axis, int64_t offset, int64_t size, int64_t step = 1);
  Value concat(llvm::ArrayRef<Value> inputs, int64_t axis);
  /// A negative amount removes elements.
  Value pad(Value input, Sizes low, Sizes high, double number = 0);
};

/// first, first + 1, ..., end - 1.
inline Shape axesBetween(int64_t first, int64_t end) {
  return llvm::to_vector<6>(llvm::seq(first, end));
}

inline int64_t product(llvm::ArrayRef<int64_t> sizes) {
  return mlir::ShapedType::getNumElements(sizes);
}

} // namespace deploy::nn
