// A plain evaluator of nn ops. Each op is one loop nest over strided views of its operands.

#include "midend/nn/Evaluate.h"

#include "midend/nn/Codes.h"
#include "midend/nn/Recurrence.h"
#include "midend/nn/ScalarProgram.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace deploy::nn {
namespace {

/// Maps the indices of a loop nest to a row-major index in a tensor.
struct View {
  Shape strides;
  int64_t offset = 0;
};

/// The result of an op as it is being written.
class Output {
public:
  explicit Output(RankedTensorType type)
      : isFloat(type.getElementType().isF32()), width(type.getElementTypeBitWidth() / 8),
        bytes(type.getNumElements() * width) {}

  void set(int64_t index, double number) {
    auto bits = isFloat ? std::bit_cast<uint32_t>(static_cast<float>(number))
                        : static_cast<uint32_t>(static_cast<int64_t>(number));
    if (width == 1)
      bytes[index] = static_cast<char>(bits);
    else
      std::memcpy(&bytes[index * sizeof(bits)], &bits, sizeof(bits));
  }

  Bytes take() { return std::move(bytes); }

private:
  bool isFloat;
  size_t width;
  Bytes bytes;
};

} // namespace

/// A view of a whole tensor, in which each axis of size 1 broadcasts.
static View viewOf(ArrayRef<int64_t> shape) {
  View view{Shape(computeSuffixProduct(shape))};
  for (auto [stride, size] : llvm::zip_equal(view.strides, shape))
    if (size == 1)
      stride = 0;
  return view;
}
static View viewOf(Value tensor) { return viewOf(shapeOf(tensor)); }

/// Calls `visit` with every view's index, at each point of `sizes` in row-major order.
template <typename Visitor>
static void forEach(ArrayRef<int64_t> sizes, ArrayRef<View> views, Visitor visit) {
  Shape counters(sizes.size(), 0);
  auto indices = llvm::map_to_vector(views, [](const View &view) { return view.offset; });
  for (int64_t left = ShapedType::getNumElements(sizes); left > 0; --left) {
    visit(indices);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      bool wraps = ++counters[axis] == sizes[axis];
      for (size_t i = 0; i < views.size(); ++i)
        indices[i] += views[i].strides[axis] * (wraps ? 1 - sizes[axis] : 1);
      if (!wraps)
        break;
      counters[axis] = 0;
    }
  }
}

static void copy(ArrayRef<int64_t> sizes, const ConstantData &source, const View &from,
                 Output &output, const View &to) {
  forEach(sizes, {from, to}, [&](ArrayRef<int64_t> i) { output.set(i[1], source.number(i[0])); });
}

/// Combines `term(indices)` into the element of the result that the last view selects.
template <typename Term>
static void accumulate(Reduction kind, Value result, ArrayRef<int64_t> sizes, ArrayRef<View> views,
                       Output &output, Term term) {
  double identity = kind == Reduction::Sum ? 0 : kind == Reduction::Max ? -INFINITY : INFINITY;
  std::vector<double> totals(typeOf(result).getNumElements(), identity);
  forEach(sizes, views, [&](ArrayRef<int64_t> indices) {
    double x = term(indices);
    double &total = totals[indices.back()];
    if (kind == Reduction::Sum)
      total += x;
    else if (std::isnan(x) || (kind == Reduction::Max ? x > total : x < total))
      total = x;
  });
  for (auto [index, total] : llvm::enumerate(totals))
    output.set(static_cast<int64_t>(index), total);
}

static LogicalResult runMap(MapOp op, ArrayRef<ConstantData> inputs, Output &output) {
  std::optional<ScalarProgram> program = ScalarProgram::compile(*op.getBody());
  if (!program)
    return failure();
  auto views = llvm::map_to_vector(op.getInputs(), [](Value input) { return viewOf(input); });
  int64_t next = 0;
  forEach(shapeOf(op), views, [&](ArrayRef<int64_t> indices) {
    for (size_t i = 0; i < inputs.size(); ++i)
      program->setArgument(i, inputs[i].number(indices[i]));
    output.set(next++, program->run());
  });
  return success();
}

static LogicalResult runLoop(RecurOp op, ArrayRef<ConstantData> operands, Output &output) {
  std::array<std::vector<float>, 3> floats;
  for (auto [elements, operand] : llvm::zip_equal(floats, operands))
    for (int64_t index : llvm::seq(operand.type().getNumElements()))
      elements.push_back(operand.at<float>(index));
  std::vector<float> states(op.getType().getNumElements());
  if (failed(
          Recurrence(op).run(floats[0].data(), floats[1].data(), floats[2].data(), states.data())))
    return failure();
  for (auto [index, value] : llvm::enumerate(states))
    output.set(int64_t(index), value);
  return success();
}

static void sumProducts(Value result, ArrayRef<int64_t> sizes, ArrayRef<View> views,
                        ArrayRef<ConstantData> factors, Output &output) {
  accumulate(Reduction::Sum, result, sizes, views, output, [&](ArrayRef<int64_t> i) {
    return factors[0].number(i[0]) * factors[1].number(i[1]);
  });
}

static void run(MatmulOp op, ArrayRef<ConstantData> operands, Output &output) {
  // The loops are batch..., m, k, n.
  Shape sizes(shapeOf(op));
  sizes.insert(sizes.end() - 1, shapeOf(op.getLhs()).back());
  auto skipping = [](Value tensor, int fromEnd) {
    View view = viewOf(tensor);
    view.strides.insert(view.strides.end() - fromEnd, 0);
    return view;
  };
  sumProducts(op, sizes, {skipping(op.getLhs(), 0), skipping(op.getRhs(), 2), skipping(op, 1)},
              operands, output);
}

static void run(ConvOp op, ArrayRef<ConstantData> operands, Output &output) {
  // The loops are n, group, o, y, x, c, ky, kx.
  ArrayRef<int64_t> shape = shapeOf(op), filter = shapeOf(op.getWeights());
  ArrayRef<int64_t> step = op.getStrides(), gap = op.getDilations();
  auto groups = static_cast<int64_t>(op.getGroups());
  int64_t outputs = filter[0] / groups;
  Shape x = viewOf(op.getInput()).strides;
  Shape w = viewOf(op.getWeights()).strides;
  Shape y = viewOf(op).strides;
  sumProducts(op, {shape[0], groups, outputs, shape[2], shape[3], filter[1], filter[2], filter[3]},
              {{{x[0], x[1] * filter[1], 0, x[2] * step[0], x[3] * step[1], x[1], x[2] * gap[0],
                 x[3] * gap[1]}},
               {{0, w[0] * outputs, w[0], 0, 0, w[1], w[2], w[3]}},
               {{y[0], y[1] * outputs, y[1], y[2], y[3], 0, 0, 0}}},
              operands, output);
}

static void run(PoolOp op, ArrayRef<ConstantData> operands, Output &output) {
  // The loops are n, c, y, x, ky, kx.
  Shape sizes(shapeOf(op));
  View from = viewOf(op.getInput());
  View to = viewOf(op);
  for (int i : {0, 1}) {
    sizes.push_back(op.getWindow()[i]);
    from.strides.push_back(from.strides[2 + i] * op.getDilations()[i]);
    from.strides[2 + i] *= op.getStrides()[i];
    to.strides.push_back(0);
  }
  accumulate(op.getKind(), op, sizes, {from, to}, output,
             [&](ArrayRef<int64_t> i) { return operands[0].number(i[0]); });
}

static void run(ReduceOp op, ArrayRef<ConstantData> operands, Output &output) {
  accumulate(op.getKind(), op, shapeOf(op.getInput()), {viewOf(op.getInput()), viewOf(op)}, output,
             [&](ArrayRef<int64_t> i) { return operands[0].number(i[0]); });
}

static void run(ReshapeOp op, ArrayRef<ConstantData> operands, Output &output) {
  copy(shapeOf(op), operands[0], viewOf(op), output, viewOf(op));
}

static void run(TransposeOp op, ArrayRef<ConstantData> operands, Output &output) {
  View from{Shape(applyPermutation(viewOf(op.getInput()).strides, op.getPermutation()))};
  copy(shapeOf(op), operands[0], from, output, viewOf(op));
}

static void run(SliceOp op, ArrayRef<ConstantData> operands, Output &output) {
  Shape strides = viewOf(op.getInput()).strides;
  View from{Shape(computeElementwiseMul(strides, op.getSteps())),
            linearize(op.getOffsets(), strides)};
  copy(shapeOf(op), operands[0], from, output, viewOf(op));
}

static void run(ConcatOp op, ArrayRef<ConstantData> operands, Output &output) {
  View to = viewOf(op);
  for (const ConstantData &operand : operands) {
    ArrayRef<int64_t> shape = operand.type().getShape();
    copy(shape, operand, viewOf(shape), output, to);
    to.offset += shape[op.getAxis()] * to.strides[op.getAxis()];
  }
}

static void run(PadOp op, ArrayRef<ConstantData> operands, Output &output) {
  auto real = dyn_cast<FloatAttr>(op.getValue());
  double border = real ? real.getValueAsDouble()
                       : static_cast<double>(cast<IntegerAttr>(op.getValue()).getInt());
  for (int64_t index : llvm::seq(op.getType().getNumElements()))
    output.set(index, border);
  View to = viewOf(op);
  to.offset = linearize(op.getLow(), to.strides);
  copy(shapeOf(op.getInput()), operands[0], viewOf(op.getInput()), output, to);
}

static void run(DequantizeOp op, ArrayRef<ConstantData> operands, Output &output) {
  for (auto [index, value] : llvm::enumerate(Codes(op, operands).expand()))
    output.set(int64_t(index), value);
}

FailureOr<Bytes> evaluate(Operation *op, ArrayRef<ConstantData> operands) {
  Output output(typeOf(op->getResult(0)));
  LogicalResult status = TypeSwitch<Operation *, LogicalResult>(op)
                             .Case([&](MapOp map) { return runMap(map, operands, output); })
                             .Case([&](RecurOp loop) { return runLoop(loop, operands, output); })
                             .Case<MatmulOp, ConvOp, PoolOp, ReduceOp, ReshapeOp, TransposeOp,
                                   SliceOp, ConcatOp, PadOp, DequantizeOp>([&](auto known) {
                               run(known, operands, output);
                               return success();
                             })
                             .Default([](Operation *) { return failure(); });
  if (failed(status))
    return failure();
  return output.take();
}

double countSteps(Operation *op) {
  auto count = [](ArrayRef<int64_t> sizes) {
    return std::reduce(sizes.begin(), sizes.end(), 1.0,
                       [](double lhs, double rhs) { return lhs * rhs; });
  };
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return count(shape) * count(shapeOf(matmul.getLhs()).take_back());
  if (auto conv = dyn_cast<ConvOp>(op))
    return count(shape) * count(shapeOf(conv.getWeights()).drop_front());
  if (auto attention = dyn_cast<AttentionOp>(op))
    return count(shape.drop_back()) * (count(shapeOf(attention.getKey()).take_back(2)) +
                                       count(shapeOf(attention.getValue()).take_back(2)));
  if (auto attend = dyn_cast<AttendOp>(op))
    return count(shape.drop_back()) * count(shapeOf(attend.getCache()).take_back(2));
  if (auto loop = dyn_cast<RecurOp>(op))
    return Recurrence(loop).multiplyAdds();
  if (auto append = dyn_cast<AppendOp>(op))
    return count(shapeOf(append.getRows()));
  if (auto pool = dyn_cast<PoolOp>(op))
    return count(shape) * count(pool.getWindow());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return count(shapeOf(reduce.getInput()));
  return isa<ReshapeOp>(op) || op->getNumOperands() == 0 ? 0 : count(shape);
}

FailureOr<std::vector<Bytes>> evaluateFunction(func::FuncOp function, ArrayRef<Bytes> arguments) {
  DenseMap<Value, Bytes> computed;
  for (auto [argument, bytes] : llvm::zip_equal(function.getArguments(), arguments))
    computed[argument] = bytes;
  auto dataOf = [&](Value value) {
    std::optional<ConstantData> constant = ConstantData::of(value);
    return constant ? *constant : ConstantData(typeOf(value), computed.at(value));
  };
  for (Operation &op : function.front().without_terminator()) {
    if (isa<arith::ConstantOp>(op))
      continue;
    FailureOr<Bytes> result = evaluate(&op, llvm::map_to_vector(op.getOperands(), dataOf));
    if (failed(result))
      return op.emitOpError("cannot be evaluated");
    computed[op.getResult(0)] = std::move(*result);
  }
  std::vector<Bytes> results;
  for (Value result : function.front().getTerminator()->getOperands()) {
    Output output(typeOf(result));
    copy(shapeOf(result), dataOf(result), viewOf(result), output, viewOf(result));
    results.push_back(output.take());
  }
  return results;
}

} // namespace deploy::nn
