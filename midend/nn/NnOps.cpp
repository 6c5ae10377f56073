// Registers the nn dialect, and defines its ops' builders and verifiers.

#include "midend/nn/NnOps.h"

#include "midend/nn/Recurrence.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace deploy::nn;

#include "midend/nn/NnDialect.cpp.inc"
#include "midend/nn/NnEnums.cpp.inc"

#define GET_OP_CLASSES
#include "midend/nn/NnOps.cpp.inc"

namespace deploy::nn {

void NnDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "midend/nn/NnOps.cpp.inc"
      >();
}

Operation *NnDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                          Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

Type widen(Type elementType) {
  return elementType.isF32() ? elementType : IntegerType::get(elementType.getContext(), 32);
}

std::optional<Shape> broadcastShapes(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  if (lhs.size() != rhs.size())
    return std::nullopt;
  Shape shape;
  for (auto [a, b] : llvm::zip_equal(lhs, rhs)) {
    if (a != b && a != 1 && b != 1)
      return std::nullopt;
    shape.push_back(a == 1 ? b : a);
  }
  return shape;
}

int64_t countWindows(int64_t size, int64_t window, int64_t stride, int64_t dilation) {
  int64_t span = (window - 1) * dilation + 1;
  return size < span ? 0 : (size - span) / stride + 1;
}

std::string toString(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

//===----------------------------------------------------------------------===//
// Checks that several ops share
//===----------------------------------------------------------------------===//

static LogicalResult verifyResult(Operation *op, ArrayRef<int64_t> shape, Type elementType) {
  Type expected = RankedTensorType::get(shape, elementType);
  Type actual = op->getResult(0).getType();
  if (actual != expected)
    return op->emitOpError() << "expects the result " << expected << ", but has " << actual;
  return success();
}

static LogicalResult verifyList(Operation *op, StringRef name, ArrayRef<int64_t> values,
                                int64_t count, int64_t minimum) {
  if (std::ssize(values) != count || llvm::any_of(values, [&](int64_t v) { return v < minimum; }))
    return op->emitOpError() << "expects " << name << " to be " << count << " values of at least "
                             << minimum << ", but has " << toString(values);
  return success();
}

static LogicalResult verifyAxis(Operation *op, int64_t axis, int64_t rank) {
  if (axis < 0 || axis >= rank)
    return op->emitOpError() << "expects an axis in [0, " << rank << "), but has " << axis;
  return success();
}

static LogicalResult verifyRank(Operation *op, StringRef name, Value tensor, int64_t rank) {
  if (rankOf(tensor) != rank)
    return op->emitOpError() << "expects " << name << " of rank " << rank << ", but has rank "
                             << rankOf(tensor);
  return success();
}

static LogicalResult verifyBroadcasts(Operation *op, Value tensor, ArrayRef<int64_t> shape) {
  if (broadcastShapes(shapeOf(tensor), shape) != Shape(shape))
    return op->emitOpError() << "expects an operand that broadcasts to " << toString(shape)
                             << ", but has " << toString(shapeOf(tensor));
  return success();
}

static LogicalResult verifyFactorTypes(Operation *op, Value lhs, Value rhs) {
  if (elementTypeOf(lhs).isF32() != elementTypeOf(rhs).isF32())
    return op->emitOpError() << "expects two float or two 8-bit operands, but has "
                             << elementTypeOf(lhs) << " and " << elementTypeOf(rhs);
  return success();
}

static FailureOr<Shape> verifyProduct(Operation *op, ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs) {
  std::optional<Shape> shape;
  if (lhs.size() >= 2 && rhs.size() >= 2 && lhs.back() == rhs[rhs.size() - 2])
    shape = broadcastShapes(lhs.drop_back(2), rhs.drop_back(2));
  if (!shape)
    return op->emitOpError() << "expects to multiply [batch..., M, K] by [batch..., K, N], but has "
                             << toString(lhs) << " and " << toString(rhs);
  shape->append({lhs[lhs.size() - 2], rhs.back()});
  return *shape;
}

/// The shape that results from sliding a window over the last two axes of an NCHW tensor.
static FailureOr<Shape> verifyWindow(Operation *op, Value input, ArrayRef<int64_t> window,
                                     ArrayRef<int64_t> strides, ArrayRef<int64_t> dilations) {
  if (failed(verifyRank(op, "an input", input, 4)) ||
      failed(verifyList(op, "the window", window, 2, 1)) ||
      failed(verifyList(op, "strides", strides, 2, 1)) ||
      failed(verifyList(op, "dilations", dilations, 2, 1)))
    return failure();
  Shape shape(shapeOf(input));
  for (int i : {0, 1})
    shape[2 + i] = countWindows(shape[2 + i], window[i], strides[i], dilations[i]);
  return shape;
}

static Type reducedType(Reduction kind, Value input) {
  return kind == Reduction::Sum ? widen(elementTypeOf(input)) : elementTypeOf(input);
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

void MapOp::build(OpBuilder &builder, OperationState &state, RankedTensorType type,
                  ValueRange inputs, BodyBuilder buildBody) {
  state.addOperands(inputs);
  state.addTypes(type);
  Block &body = state.addRegion()->emplaceBlock();
  for (Value input : inputs)
    body.addArgument(widen(elementTypeOf(input)), state.location);
  ImplicitLocOpBuilder inner(state.location, state.getContext());
  inner.setInsertionPointToEnd(&body);
  inner.create<YieldOp>(buildBody(inner, body.getArguments()));
}

Value MapOp::getYielded() { return cast<YieldOp>(getBody()->back()).getValue(); }

LogicalResult MapOp::verify() {
  return success(llvm::all_of(getInputs(), [&](Value input) {
    return succeeded(verifyBroadcasts(*this, input, getType().getShape()));
  }));
}

LogicalResult MapOp::verifyRegions() {
  auto expected = llvm::map_to_vector(getInputs(), [](Value v) { return widen(elementTypeOf(v)); });
  SmallVector<Type> actual(getBody()->getArgumentTypes());
  if (actual != expected)
    return emitOpError() << "expects the body's arguments to be (" << expected << "), but has ("
                         << actual << ")";
  auto isScalar = [](Type t) {
    return t.isF32() || t.isSignlessInteger(32) || t.isSignlessInteger(1);
  };
  for (Operation &op : *getBody())
    if (!isa<YieldOp>(op) &&
        (!isa_and_present<arith::ArithDialect, math::MathDialect>(op.getDialect()) ||
         !llvm::all_of(op.getResultTypes(), isScalar)))
      return emitOpError() << "expects arith and math ops on f32, i32 and i1, but has '"
                           << op.getName() << "' giving " << op.getResultTypes();
  Type yielded = widen(getType().getElementType());
  if (getYielded().getType() != yielded)
    return emitOpError() << "expects the body to yield " << yielded << ", but has "
                         << getYielded().getType();
  return success();
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyFactorTypes(*this, getLhs(), getRhs())))
    return failure();
  FailureOr<Shape> shape = verifyProduct(*this, shapeOf(getLhs()), shapeOf(getRhs()));
  return failed(shape) ? failure() : verifyResult(*this, *shape, widen(elementTypeOf(getLhs())));
}

LogicalResult DequantizeOp::verify() {
  constexpr int64_t kLeastBlock = 16;
  auto bits = int64_t(getBits()), block = int64_t(getBlock());
  if ((bits != 4 && bits != 8) || block < kLeastBlock || block % kLeastBlock != 0)
    return emitOpError("expects 4 or 8 bits, in blocks of a multiple of 16");
  if (failed(verifyRank(*this, "a result", getResult(), 2)))
    return failure();
  Shape blocks = {shapeOf(*this)[0], llvm::divideCeilSigned(shapeOf(*this)[1], block)};
  if (shapeOf(getCodes()) != ArrayRef<int64_t>{blocks[0], blocks[1], block / CHAR_BIT * bits} ||
      shapeOf(getScales()) != ArrayRef(blocks) ||
      (getZeroPoints() && shapeOf(getZeroPoints()) != ArrayRef(blocks)))
    return emitOpError() << "expects codes, scales and zero points for " << toString(blocks)
                         << " blocks";
  return success();
}

LogicalResult AttendOp::verify() {
  if (failed(verifyRank(*this, "a query", getQuery(), 4)) ||
      failed(verifyRank(*this, "a cache", getCache(), 3)))
    return failure();
  Shape shape(shapeOf(getQuery()));
  ArrayRef<int64_t> cache = shapeOf(getCache());
  auto chunk = int64_t(getChunk());
  if (cache[0] != shape[0] || cache[2] <= shape[3] || chunk < 1 || cache[1] % chunk != 0 ||
      typeOf(getPosition()).getNumElements() != 1)
    return emitOpError()
           << "expects one position, and a cache of whole chunks that suits the query "
           << toString(shape);
  Shape scores = {shape[0], shape[1], shape[2], cache[1]};
  if (getBias() && shapeOf(getBias()) != ArrayRef(scores))
    return emitOpError() << "expects a bias of the shape " << toString(scores);
  shape[3] = cache[2] - shape[3];
  return verifyResult(*this, shape, elementTypeOf(getQuery()));
}

LogicalResult RecurOp::verify() {
  if (failed(verifyRank(*this, "given rows", getGiven(), 5)) ||
      failed(verifyRank(*this, "weights", getWeights(), 4)))
    return failure();
  Recurrence loop(*this);
  Shape state = {loop.directions, loop.batch, loop.states, loop.width};
  if (shapeOf(getInitial()) != ArrayRef(state) ||
      shapeOf(getWeights()) != ArrayRef({loop.directions, loop.depth, loop.gates, loop.width}))
    return emitOpError() << "expects weights and a state that suit " << toString(state);
  state.insert(state.begin() + 1, loop.steps);
  return success(succeeded(loop.verify()) &&
                 succeeded(verifyResult(*this, state, elementTypeOf(getGiven()))));
}

LogicalResult AppendOp::verify() {
  ArrayRef<int64_t> cache = shapeOf(getCache()), rows = shapeOf(getRows());
  if (cache.size() != 3 || rows.size() != 3 || rows[0] != cache[0] || rows[1] >= cache[1] ||
      rows[2] > cache[2] || getOffset() > uint64_t(cache[2] - rows[2]))
    return emitOpError() << "expects rows that fit the cache " << toString(cache) << ", but has "
                         << toString(rows);
  return success();
}

LogicalResult ConvOp::verify() {
  if (failed(verifyFactorTypes(*this, getInput(), getWeights())) ||
      failed(verifyRank(*this, "weights", getWeights(), 4)))
    return failure();
  ArrayRef<int64_t> weights = shapeOf(getWeights());
  FailureOr<Shape> shape =
      verifyWindow(*this, getInput(), weights.take_back(2), getStrides(), getDilations());
  if (failed(shape))
    return failure();
  auto groups = static_cast<int64_t>(getGroups());
  int64_t channels = shapeOf(getInput())[1];
  if (groups < 1 || weights[0] % groups != 0 || weights[1] * groups != channels)
    return emitOpError() << "expects weights that split " << channels << " channels into " << groups
                         << " groups, but has " << toString(weights);
  (*shape)[1] = weights[0];
  return verifyResult(*this, *shape, widen(elementTypeOf(getInput())));
}

LogicalResult PoolOp::verify() {
  if (getKind() == Reduction::Min)
    return emitOpError("expects max or sum, but has min");
  FailureOr<Shape> shape =
      verifyWindow(*this, getInput(), getWindow(), getStrides(), getDilations());
  return failed(shape) ? failure()
                       : verifyResult(*this, *shape, reducedType(getKind(), getInput()));
}

LogicalResult ReduceOp::verify() {
  ArrayRef<int64_t> axes = getAxes();
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
    return emitOpError() << "expects ascending axes, but has " << toString(getAxes());
  Shape shape(shapeOf(getInput()));
  for (int64_t axis : getAxes()) {
    if (failed(verifyAxis(*this, axis, std::ssize(shape))))
      return failure();
    shape[axis] = 1;
  }
  return verifyResult(*this, shape, reducedType(getKind(), getInput()));
}

//===----------------------------------------------------------------------===//
// Layers
//===----------------------------------------------------------------------===//

LogicalResult SoftmaxOp::verify() {
  return verifyAxis(*this, getAxisAttr().getInt(), rankOf(getInput()));
}

LogicalResult LayerNormOp::verify() {
  return verifyAxis(*this, getAxisAttr().getInt(), rankOf(getInput()));
}

LogicalResult AttentionOp::verify() {
  Shape transposedKey(shapeOf(getKey()));
  if (transposedKey.size() >= 2)
    std::swap(transposedKey.back(), transposedKey[transposedKey.size() - 2]);
  FailureOr<Shape> scores = verifyProduct(*this, shapeOf(getQuery()), transposedKey);
  if (failed(scores) || (getMask() && failed(verifyBroadcasts(*this, getMask(), *scores))))
    return failure();
  FailureOr<Shape> shape = verifyProduct(*this, *scores, shapeOf(getValue()));
  return failed(shape) ? failure() : verifyResult(*this, *shape, elementTypeOf(getQuery()));
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  int64_t count = typeOf(getInput()).getNumElements();
  if (getType().getNumElements() != count)
    return emitOpError() << "expects a result of " << count << " elements, but has "
                         << getType().getNumElements();
  return success();
}

LogicalResult TransposeOp::verify() {
  int64_t rank = rankOf(getInput());
  auto axes = llvm::seq<int64_t>(rank);
  if (!std::is_permutation(axes.begin(), axes.end(), getPermutation().begin(),
                           getPermutation().end()))
    return emitOpError() << "expects a permutation of " << rank << " axes, but has "
                         << toString(getPermutation());
  return verifyResult(*this, applyPermutation(shapeOf(getInput()), getPermutation()),
                      elementTypeOf(getInput()));
}

LogicalResult SliceOp::verify() {
  int64_t rank = rankOf(getInput());
  if (failed(verifyRank(*this, "a result", getResult(), rank)) ||
      failed(verifyList(*this, "offsets", getOffsets(), rank, 0)) ||
      failed(verifyList(*this, "steps", getSteps(), rank, 1)))
    return failure();
  for (auto [axis, size] : llvm::enumerate(shapeOf(getInput()))) {
    int64_t last = getOffsets()[axis] + (getSizes()[axis] - 1) * getSteps()[axis];
    if (last >= size)
      return emitOpError() << "expects indices below " << size << " along axis " << axis
                           << ", but has " << last;
  }
  return success();
}

LogicalResult ConcatOp::verify() {
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyAxis(*this, axis, getType().getRank())))
    return failure();
  Shape shape(getType().getShape());
  int64_t total = 0;
  for (Value input : getInputs()) {
    if (failed(verifyRank(*this, "an input", input, getType().getRank())))
      return failure();
    shape[axis] = shapeOf(input)[axis];
    if (shapeOf(input) != ArrayRef(shape))
      return emitOpError() << "expects an input of shape " << toString(shape) << ", but has "
                           << toString(shapeOf(input));
    total += shape[axis];
  }
  shape[axis] = total;
  return verifyResult(*this, shape, getType().getElementType());
}

LogicalResult PadOp::verify() {
  Shape shape(shapeOf(getInput()));
  if (failed(verifyList(*this, "low", getLow(), std::ssize(shape), 0)) ||
      failed(verifyList(*this, "high", getHigh(), std::ssize(shape), 0)))
    return failure();
  Type valueType = widen(elementTypeOf(getInput()));
  if (getValue().getType() != valueType)
    return emitOpError() << "expects a value of type " << valueType << ", but has "
                         << getValue().getType();
  for (auto [size, low, high] : llvm::zip_equal(shape, getLow(), getHigh()))
    size += low + high;
  return verifyResult(*this, shape, elementTypeOf(getInput()));
}

} // namespace deploy::nn
