// Chooses where each tensor of a function lies in DRAM, and in what order.

#include "midend/layers/Layouts.h"

#include "midend/nn/Codes.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

std::optional<View> array::viewThrough(Operation *op, const View &input) {
  return TypeSwitch<Operation *, std::optional<View>>(op)
      .Case([&](nn::ReshapeOp reshape) { return input.reshaped(nn::shapeOf(reshape)); })
      .Case([&](nn::TransposeOp transpose) { return input.transposed(transpose.getPermutation()); })
      .Case([&](nn::SliceOp slice) {
        return input.sliced(slice.getOffsets(), slice.getSizes(), slice.getSteps());
      })
      .Default([](Operation *) { return std::nullopt; });
}

View array::partFor(OpOperand &operand, const View &result) {
  ArrayRef<int64_t> sizes = nn::shapeOf(operand.get());
  if (auto pad = dyn_cast<nn::PadOp>(operand.getOwner()))
    return result.sliced(pad.getLow(), sizes);
  auto concat = cast<nn::ConcatOp>(operand.getOwner());
  Shape offsets(sizes.size(), 0);
  for (Value before : concat.getInputs().take_front(operand.getOperandNumber()))
    offsets[concat.getAxis()] += nn::shapeOf(before)[concat.getAxis()];
  return result.sliced(offsets, sizes);
}

namespace {

bool isView(Operation *op) { return isa<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp>(op); }

/// Whether every view of `value` can be had without a copy, if it lies as `view` says.
bool needsNoCopy(Value value, const View &view) {
  return all_of(value.getUsers(), [&](Operation *user) {
    if (isa<func::ReturnOp>(user)) {
      Operation *producer = value.getDefiningOp();
      return !producer || !isView(producer) || view.isRowMajor();
    }
    if (!isView(user))
      return true;
    std::optional<View> next = viewThrough(user, view);
    return next && needsNoCopy(user->getResult(0), *next);
  });
}

/// A padded image of which several slices are taken, each with all of its many channels.
bool isStencilSource(Operation *op) {
  constexpr int64_t kFewestChannels = kernel::kMapLanes / 2;
  auto pad = dyn_cast<nn::PadOp>(op);
  return pad && nn::rankOf(pad) == 4 && nn::shapeOf(pad)[1] >= kFewestChannels &&
         !pad->hasOneUse() && all_of(pad->getUsers(), [&](Operation *user) {
           return isa<nn::SliceOp>(user) &&
                  nn::shapeOf(user->getResult(0))[1] == nn::shapeOf(pad)[1];
         });
}

/// The order of a view, in which each dimension that it lacks follows the one before it. A reshape
/// can then join the two, as when an image is enlarged.
Shape orderWhenBroadcast(const View &view) {
  Shape order = view.order();
  for (auto [dim, size] : enumerate(view.shape)) {
    if (size > 1)
      continue;
    erase(order, int64_t(dim));
    order.insert(dim == 0 ? order.begin() : std::next(find(order, int64_t(dim) - 1)), int64_t(dim));
  }
  return order;
}

/// Whether an image reaches a convolution or a pool with its dimensions as they are.
bool reachesWindows(Value value, DenseSet<Value> &seen) {
  return seen.insert(value).second && any_of(value.getUsers(), [&](Operation *user) {
           if (isa<nn::ConvOp, nn::PoolOp>(user) || isStencilSource(user))
             return true;
           return isa<nn::MapOp, nn::PadOp, nn::SliceOp, nn::ConcatOp>(user) &&
                  reachesWindows(user->getResult(0), seen);
         });
}

/// Whether a value that lies as `view` says is reduced along many short runs, before any window
/// reads it. Each such run would take a vector to itself, and a fold of its lanes.
bool meetsShortReduction(Value value, const View &view, DenseSet<Value> &seen) {
  constexpr int64_t kManyRuns = 1024;
  return seen.insert(value).second && any_of(value.getUsers(), [&](Operation *user) {
           if (auto reduce = dyn_cast<nn::ReduceOp>(user))
             return reduce.getAxes().size() == 1 && reduce.getAxes().front() == view.innermost() &&
                    view.shape[reduce.getAxes().front()] <= kernel::kMapLanes &&
                    nn::typeOf(reduce).getNumElements() >= kManyRuns;
           std::optional<View> next = viewThrough(user, view);
           if (isa<nn::MapOp, nn::ConcatOp>(user))
             next = View::dense(nn::shapeOf(user->getResult(0)), view.order());
           return next && meetsShortReduction(user->getResult(0), *next, seen);
         });
}

/// Whether a convolution should write each channel's pixels side by side. It can if it has no
/// window.
bool suitsPlanes(nn::ConvOp conv, ArrayRef<int64_t> imageOrder) {
  ArrayRef<int64_t> shape = nn::shapeOf(conv), weights = nn::shapeOf(conv.getWeights());
  DenseSet<Value> seen, asPixels, asPlanes;
  return conv.getGroups() == 1 && weights[2] * weights[3] == 1 && !reachesWindows(conv, seen) &&
         meetsShortReduction(conv, View::dense(shape, imageOrder), asPixels) &&
         !meetsShortReduction(conv, View::rowMajor(shape), asPlanes);
}

/// The orders to try for a value: the preferred one, then those that undo a transposition of it.
SmallVector<Shape> candidateOrders(Value value, ArrayRef<int64_t> preferred) {
  ArrayRef<int64_t> shape = nn::shapeOf(value);
  SmallVector<Shape> orders = {Shape(preferred)};
  if (!value.getDefiningOp())
    return orders;
  auto consider = [&](ArrayRef<int64_t> order) {
    // The innermost dimension is the vectors', so it stays. A product can put either side's there,
    // unless its weights are coded.
    auto product = value.getDefiningOp<nn::MatmulOp>();
    std::optional<int64_t> innermost = View::dense(shape, order).innermost();
    if (innermost == View::dense(shape, preferred).innermost() ||
        (product && !nn::isCoded(product.getRhs()) && innermost >= std::ssize(shape) - 2))
      orders.emplace_back(order);
  };
  for (Operation *user : value.getUsers())
    if (auto transpose = dyn_cast<nn::TransposeOp>(user))
      consider(transpose.getPermutation());
  consider(View::rowMajor(shape).order());
  return orders;
}

View chooseLayout(Value value, ArrayRef<int64_t> preferred) {
  ArrayRef<int64_t> shape = nn::shapeOf(value);
  // The DMA cannot address a run that starts within a word, so runs are spaced out if they can be.
  int64_t perWord = xdna::kWordBytes / elementBytes(storageOf(nn::elementTypeOf(value), false));
  // A window's pixels do join: with few channels, that makes the runs and the products' depth.
  DenseSet<Value> seen;
  if (reachesWindows(value, seen) && shape[1] < kernel::kMapLanes)
    perWord = 1;
  for (const Shape &order : candidateOrders(value, preferred))
    for (int64_t pitch : {perWord, int64_t{1}})
      if (View view = View::dense(shape, order, pitch); needsNoCopy(value, view))
        return view;
  return View::dense(shape, preferred);
}

/// Stripes of few rows are mostly halo. Each layer with a window votes with its pixels.
Shape chooseImageOrder(func::FuncOp function) {
  constexpr int64_t kFewRows = 64;
  int64_t balance = 0;
  for (Operation &op : function.getOps()) {
    ArrayRef<int64_t> shape =
        isa<nn::ConvOp, nn::PoolOp>(op) ? nn::shapeOf(op.getResult(0)) : ArrayRef<int64_t>();
    if (!shape.empty() && shape[2] > 1)
      balance += ShapedType::getNumElements(shape) *
                 (shape[2] < kFewRows && shape[3] >= 2 * shape[2] ? 1 : -1);
  }
  return balance > 0 ? Shape{0, 3, 2, 1} : Shape{0, 2, 3, 1};
}

} // namespace

Layouts::Layouts(func::FuncOp function)
    : imageOrder(chooseImageOrder(function)),
      declarations(OpBuilder::atBlockBegin(&function.front())) {}

Shape Layouts::preferredOrder(Value value) const {
  Operation *op = value.getDefiningOp();
  View best = View::rowMajor(nn::shapeOf(value));
  if (auto conv = dyn_cast_if_present<nn::ConvOp>(op); conv && suitsPlanes(conv, imageOrder))
    return best.order();
  DenseSet<Value> seen;
  if (op ? isa<nn::ConvOp, nn::PoolOp>(op) : reachesWindows(value, seen))
    return imageOrder;
  if (!op || isa<nn::MatmulOp>(op) || op->getNumOperands() == 0)
    return best.order();
  // Follows the first operand that spans all of the result's dimensions.
  for (Value operand : op->getOperands()) {
    View view = (*this)[operand];
    bool spans = all_of(zip_equal(view.shape, best.shape), [](auto sizes) {
      return std::get<0>(sizes) > 1 || std::get<1>(sizes) == 1;
    });
    if (spans && !nn::ConstantData::of(view.source))
      return view.order();
  }
  if (reachesWindows(value, seen))
    return imageOrder;
  View first = (*this)[op->getOperand(0)];
  return isa<nn::MapOp>(op) && !nn::ConstantData::of(first.source) ? orderWhenBroadcast(first)
                                                                   : best.order();
}

View Layouts::allocate(Value value, View layout, Buffer buffer) {
  // A whole number of words, whatever the storage.
  auto type = MemRefType::get(alignUp(layout.end(), xdna::kWordBytes), nn::elementTypeOf(value));
  layout.source = TensorOp::create(declarations, value.getLoc(), type, buffer, /*wide=*/false,
                                   /*border=*/nullptr, /*state=*/nullptr);
  return allocations[layout.source] = layout;
}

bool Layouts::isWhole(const View &view) const {
  return !view.source.getDefiningOp<TensorOp>().getBorder() &&
         ShapedType::getNumElements(view.shape) ==
             ShapedType::getNumElements(allocations.at(view.source).shape);
}

int64_t Layouts::spill(const View &view) const {
  if (!isWhole(view))
    return 0;
  bool isSpacedOut = view.end() > ShapedType::getNumElements(view.shape);
  return isSpacedOut ? view.shape[*view.innermost()] : view.end();
}

std::optional<View> Layouts::placeInUser(Value value, ArrayRef<int64_t> order, bool isArgument) {
  std::optional<int64_t> innermost = View::dense(nn::shapeOf(value), order).innermost();
  for (OpOperand &use : value.getUses()) {
    Operation *user = use.getOwner();
    if (isa<nn::ReshapeOp>(user) && !isArgument && value.hasOneUse())
      return placeThroughReshape(value, order);
    // The host and the array must not write into one tensor: they would share cache lines.
    if (!isa<nn::PadOp>(user) && (isArgument || !isa<nn::ConcatOp>(user)))
      continue;
    Value whole = user->getResult(0);
    View part = partFor(use, place(whole, order, isArgument));
    if (part.innermost() == innermost && needsNoCopy(value, part))
      return part;
  }
  return std::nullopt;
}

std::optional<View> Layouts::placeThroughReshape(Value value, ArrayRef<int64_t> order) {
  Value reshaped = value.user_begin()->getResult(0);
  std::optional<View> alone =
      View::dense(nn::shapeOf(value), order).reshaped(nn::shapeOf(reshaped));
  std::optional<View> part =
      alone ? placeInUser(reshaped, alone->order(), /*isArgument=*/false) : std::nullopt;
  return part ? part->reshaped(nn::shapeOf(value)) : std::nullopt;
}

View Layouts::place(Value value, ArrayRef<int64_t> order, bool isArgument) {
  if (auto known = views.find(value); known != views.end())
    return known->second;
  // A border has one value, so a padded tensor lies within nothing else.
  auto pad = value.getDefiningOp<nn::PadOp>();
  if (std::optional<View> part = pad ? std::nullopt : placeInUser(value, order, isArgument))
    return views[value] = *part;

  View layout = allocate(value, chooseLayout(value, order), pad ? Buffer::State : Buffer::Scratch);
  if (pad)
    layout.source.getDefiningOp<TensorOp>().setBorderAttr(pad.getValue());
  return views[value] = layout;
}

View Layouts::place(Value value) {
  if (auto known = views.find(value); known != views.end())
    return known->second;
  bool isArgument = isa<BlockArgument>(value);
  View view = place(value, preferredOrder(value), isArgument);
  if (isArgument)
    view.source.getDefiningOp<TensorOp>().setBuffer(Buffer::Inputs);
  return view;
}
