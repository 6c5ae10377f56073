// Creates nn ops with their result types worked out.

#include "midend/nn/Builder.h"

#include "midend/nn/Constants.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace deploy::nn {

/// Where the sizes disagree, any shape will do: the op's verifier reports them.
static Shape broadcastOrFirst(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  return broadcastShapes(lhs, rhs).value_or(Shape(lhs));
}

static RankedTensorType reducedType(Reduction kind, Value input, ArrayRef<int64_t> shape) {
  Type element = elementTypeOf(input);
  return RankedTensorType::get(shape, kind == Reduction::Sum ? widen(element) : element);
}

static Shape slideWindow(Value input, ArrayRef<int64_t> window, ArrayRef<int64_t> strides,
                         ArrayRef<int64_t> dilations) {
  Shape shape(shapeOf(input));
  for (int i : {0, 1})
    shape[2 + i] = countWindows(shape[2 + i], window[i], strides[i], dilations[i]);
  return shape;
}

template <typename T>
static TypedAttr copyElements(ArrayRef<int64_t> shape, Type elementType, ArrayRef<T> elements) {
  const auto *bytes = reinterpret_cast<const char *>(elements.data());
  return makeElements(RankedTensorType::get(shape, elementType),
                      std::vector<char>(bytes, bytes + elements.size() * sizeof(T)));
}

Value Builder::constant(Sizes shape, ArrayRef<float> elements) {
  return create<arith::ConstantOp>(copyElements(shape, getF32Type(), elements));
}

Value Builder::constant(Sizes shape, ArrayRef<int32_t> elements) {
  return create<arith::ConstantOp>(copyElements(shape, getI32Type(), elements));
}

Value Builder::splat(Sizes shape, Type elementType, double number) {
  Attribute element = makeScalar(elementType, number);
  if (elementType.isInteger(8))
    element = getIntegerAttr(elementType, APInt(32, static_cast<int>(number), true).trunc(8));
  return create<arith::ConstantOp>(
      DenseElementsAttr::get(RankedTensorType::get(shape, elementType), element));
}

Value Builder::mapAll(ArrayRef<Value> inputs, Body body, Type elementType) {
  int64_t rank = 0;
  for (Value input : inputs)
    rank = std::max(rank, rankOf(input));
  Shape shape(rank, 1);
  SmallVector<Value> operands;
  for (Value input : inputs) {
    operands.push_back(withRank(input, rank));
    shape = broadcastOrFirst(shape, shapeOf(operands.back()));
  }
  auto type =
      RankedTensorType::get(shape, elementType ? elementType : elementTypeOf(inputs.back()));
  return create<MapOp>(type, operands, [&](ImplicitLocOpBuilder &, ValueRange arguments) {
    Scalar result = body(llvm::to_vector_of<Scalar>(arguments));
    return (result.isFloat() ? result : result.toInteger()).value();
  });
}

Value Builder::scale(Value input, double factor) {
  return factor == 1 ? input : map({input}, [&](Scalar x) { return x * factor; });
}

Value Builder::broadcast(Value input, Sizes shape) {
  input = withRank(input, std::ssize(shape));
  if (shapeOf(input) == shape)
    return input;
  return create<MapOp>(typeOf(input).clone(shape), input,
                       [](ImplicitLocOpBuilder &, ValueRange x) { return x.front(); });
}

Value Builder::matmul(Value lhs, Value rhs, bool isSparse) {
  lhs = withRank(lhs, rankOf(rhs));
  rhs = withRank(rhs, rankOf(lhs));
  Shape shape = broadcastOrFirst(shapeOf(lhs).drop_back(2), shapeOf(rhs).drop_back(2));
  shape.append({shapeOf(lhs).take_back(2).front(), shapeOf(rhs).back()});
  return create<MatmulOp>(reducedType(Reduction::Sum, lhs, shape), lhs, rhs, isSparse);
}

Value Builder::conv(Value input, Value weights, Sizes strides, Sizes dilations, int64_t groups) {
  Shape shape = slideWindow(input, shapeOf(weights).take_back(2), strides, dilations);
  shape[1] = shapeOf(weights)[0];
  return create<ConvOp>(reducedType(Reduction::Sum, input, shape), input, weights, strides,
                        dilations, groups);
}

Value Builder::pool(Reduction kind, Value input, Sizes window, Sizes strides, Sizes dilations) {
  return create<PoolOp>(reducedType(kind, input, slideWindow(input, window, strides, dilations)),
                        kind, input, window, strides, dilations);
}

Value Builder::reduce(Reduction kind, Value input, Sizes axes) {
  Shape shape(shapeOf(input));
  for (int64_t axis : axes)
    shape[axis] = 1;
  RankedTensorType type = reducedType(kind, input, shape);
  return type == input.getType() ? input : create<ReduceOp>(type, kind, input, axes);
}

Value Builder::mean(Value input, Sizes axes) {
  Value sum = reduce(Reduction::Sum, input, axes);
  return scale(sum, static_cast<double>(product(shapeOf(sum))) /
                        static_cast<double>(product(shapeOf(input))));
}

Value Builder::reshape(Value input, Sizes shape) {
  return shapeOf(input) == shape ? input : create<ReshapeOp>(typeOf(input).clone(shape), input);
}

Value Builder::withRank(Value input, int64_t rank) {
  Shape shape(std::max<int64_t>(rank - rankOf(input), 0), 1);
  llvm::append_range(shape, shapeOf(input));
  return reshape(input, shape);
}

Value Builder::transpose(Value input, Sizes permutation) {
  if (isIdentityPermutation(permutation))
    return input;
  return create<TransposeOp>(typeOf(input).clone(applyPermutation(shapeOf(input), permutation)),
                             input, permutation);
}

Value Builder::transposeMatrices(Value input) {
  Shape permutation = axesBetween(0, rankOf(input));
  std::swap(permutation.back(), permutation[permutation.size() - 2]);
  return transpose(input, permutation);
}

Value Builder::slice(Value input, int64_t axis, int64_t offset, int64_t size, int64_t step) {
  Shape shape(shapeOf(input));
  if (offset == 0 && size == shape[axis])
    return input;
  Shape offsets(shape.size(), 0);
  Shape steps(shape.size(), 1);
  shape[axis] = size;
  offsets[axis] = offset;
  steps[axis] = size == 1 ? 1 : step;
  return create<SliceOp>(typeOf(input).clone(shape), input, offsets, steps);
}

Value Builder::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (inputs.size() == 1)
    return inputs.front();
  Shape shape(shapeOf(inputs.front()));
  for (Value input : inputs.drop_front())
    shape[axis] += shapeOf(input)[axis];
  return create<ConcatOp>(typeOf(inputs.front()).clone(shape), inputs, axis);
}

Value Builder::pad(Value input, Sizes low, Sizes high, double number) {
  auto positivePart = [](int64_t amount) { return std::max<int64_t>(amount, 0); };
  auto before = llvm::map_to_vector(low, positivePart);
  auto after = llvm::map_to_vector(high, positivePart);
  Shape padded(shapeOf(input));
  for (auto [size, first, last] : llvm::zip_equal(padded, before, after))
    size += first + last;
  Value result = input;
  if (ArrayRef(padded) != shapeOf(input))
    result = create<PadOp>(typeOf(input).clone(padded), input, before, after,
                           makeScalar(elementTypeOf(input), number));
  for (int64_t axis : llvm::seq(rankOf(input)))
    result = slice(result, axis, positivePart(-low[axis]),
                   shapeOf(input)[axis] + low[axis] + high[axis]);
  return result;
}

} // namespace deploy::nn
