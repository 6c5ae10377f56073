// Turns a recurrence into a nest, with its tiling and its loops.
//
// Cores cannot wait for each other, so one core takes all the steps of a sequence, and keeps its
// state. The weights stay in the core if they fit. Otherwise they pass through it in every step, a
// few rows at a time. One sequence would fill a sixteenth of the matrix multiplier, so the vector
// unit multiplies, with the state in f32.

#include "midend/tiles/SelectRecurrence.h"

#include "midend/layers/Nest.h"
#include "midend/tiles/NestWriter.h"
#include "midend/tiles/Tiler.h"
#include "midend/tiles/model/CoreMemory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace deploy::tile {
namespace {

using kernel::Storage;

static_assert(nn::kRecurrenceLanes == kernel::kMapLanes);

/// The nest's dimensions. Those from `kRow` on are lanes: of one row, of the rows that the first
/// product adds to, of all that a step is given, and of the state.
enum Dim : uint8_t { kDirection, kBatch, kTime, kDepth, kRow, kGates, kGiven, kState, kRank };

struct Plan {
  Storage weights;
  /// The rows of weights that a core takes at once.
  int64_t depth;
};

class RecurrenceBuilder : NestWriter {
public:
  RecurrenceBuilder(OpBuilder &builder, RecurOp op, Plan plan, const IRMapping &tensors,
                    KernelTable &kernels);

  NestOp run();

private:
  /// An element of a buffer, from which a kernel goes on.
  struct Place {
    Value buffer;
    Indexing start;
  };

  static Layout lanesOf(Dim dim) {
    return {Storage::F32, Encoding::Rows, {{{dim}, kernel::kMapLanes}}};
  }
  static Indexing indexing(int64_t offset, std::initializer_list<std::pair<Dim, int64_t>> strides);
  Indexing eachStep(Dim lanes) const;
  Place rowAt(int64_t row) const;
  bool isResident() const { return plan.depth == loop.depth; }

  void along(Dim dim, function_ref<void()> body);
  CallOp callAt(kernel::MapOp kernel, ArrayRef<Place> operands, ArrayRef<int64_t> dims);
  kernel::MapOp elementwise(size_t inputs);
  void copy(Value from, Value to, Dim lanes);
  Value loadWeights(bool isChained);
  void addProduct(bool isChained);
  void update(int64_t row);
  void takeStep();
  void nameCounters(NestOp nest) const;

  RecurOp op;
  nn::Recurrence loop;
  Plan plan;
  Shape sizes;
  Tiling tiling;
  Value sums, state;
  std::array<Value, 2> resident;
  DenseMap<Operation *, Dim> loops;
};

RecurrenceBuilder::RecurrenceBuilder(OpBuilder &builder, RecurOp op, Plan plan,
                                     const IRMapping &tensors, KernelTable &kernels)
    : NestWriter(builder, op.getLoc(), tensors, kernels), op(op), loop(recurrenceOf(op)),
      plan(plan), sizes{loop.directions, loop.batch, loop.steps, loop.depth} {
  for (int64_t rows : {int64_t{1}, loop.gates - int64_t(loop.isChained), loop.rows, loop.states})
    sizes.push_back(rows * loop.width);

  tiling = {.tile = sizes, .order = to_vector<6>(seq<int64_t>(kRank)), .columnDim = kBatch};
  std::fill_n(tiling.tile.begin(), kDepth, 1);
  tiling.tile[kDepth] = plan.depth;
  tiling.rowDim = loop.directions > 1 ? kDirection : kBatch;
  tiling.rows = std::min<int64_t>(xdna::kCoreRows, loop.directions > 1
                                                       ? loop.directions
                                                       : divideUp(loop.batch, xdna::kColumns));
  tiling.columns = std::min<int64_t>(xdna::kColumns, divideUp(loop.batch, tiling.spread(kBatch)));
}

Indexing RecurrenceBuilder::indexing(int64_t offset,
                                     std::initializer_list<std::pair<Dim, int64_t>> strides) {
  Indexing result{offset, Shape(kRank, 0)};
  for (auto [dim, stride] : strides)
    result.strides[dim] = stride;
  return result;
}

Indexing RecurrenceBuilder::eachStep(Dim lanes) const {
  int64_t step = loop.batch * sizes[lanes];
  return indexing(
      0, {{kDirection, loop.steps * step}, {kTime, step}, {kBatch, sizes[lanes]}, {lanes, 1}});
}

RecurrenceBuilder::Place RecurrenceBuilder::rowAt(int64_t row) const {
  bool isGiven = row < loop.rows;
  return {isGiven ? sums : state, indexing((isGiven ? row : row - loop.rows) * loop.width, {})};
}

void RecurrenceBuilder::along(Dim dim, function_ref<void()> body) {
  int64_t steps = tiling.stepsFor(sizes)[dim];
  if (steps == 1)
    return body();
  auto number = [&](int64_t value) {
    auto top = OpBuilder::atBlockBegin(op->getBlock());
    return top.create<arith::ConstantIndexOp>(b.getUnknownLoc(), value);
  };
  auto counting = scf::ForOp::create(b, number(0), number(steps), number(1));
  loops[counting] = dim;
  b.setInsertionPointToStart(counting.getBody());
  body();
  b.setInsertionPointAfter(counting);
}

CallOp RecurrenceBuilder::callAt(kernel::MapOp kernel, ArrayRef<Place> operands,
                                 ArrayRef<int64_t> dims) {
  CallOp result = call(kernel, map_to_vector(operands.drop_back(), std::mem_fn(&Place::buffer)),
                       operands.back().buffer);
  auto starts = map_to_vector(
      operands, [&](const Place &place) { return place.start.toMap(b.getContext()).getResult(0); });
  result.setStarts(AffineMap::get(kRank, 0, starts, b.getContext()));
  result.setAlong(dims);
  return result;
}

kernel::MapOp RecurrenceBuilder::elementwise(size_t inputs) {
  return kernel::MapOp::create(detached, kUnnamed,
                               SmallVector<kernel::MapInput>(inputs, {Storage::F32}), Storage::F32,
                               kernel::MapKind::Elementwise, std::nullopt, /*high=*/true);
}

void RecurrenceBuilder::copy(Value from, Value to, Dim lanes) {
  map(from, to, [](ImplicitLocOpBuilder &, ValueRange operands) {
    return operands[0];
  }).setAlong(ArrayRef<int64_t>{-1, -1, lanes});
}

Value RecurrenceBuilder::loadWeights(bool isChained) {
  int64_t row = loop.gates * loop.width;
  Dim lanes = isChained ? kRow : kGates;
  return load(op.getWeights(),
              indexing(isChained ? sizes[kGates] : 0,
                       {{kDirection, loop.depth * row}, {kDepth, row}, {lanes, 1}}),
              {plan.weights, Encoding::Rows, {{{kDepth}}, lanesOf(lanes).lanes()}});
}

void RecurrenceBuilder::addProduct(bool isChained) {
  along(kDepth, [&] {
    Place factor = rowAt(loop.rows + (isChained ? 0 : loop.states - 1));
    factor.start.strides[kDepth] = 1;
    Place weights{isResident() ? resident[isChained] : loadWeights(isChained), indexing(0, {})};

    std::array<kernel::MapInput, 2> inputs = {{{Storage::F32, /*isScalar=*/true}, {plan.weights}}};
    auto product = kernel::MapOp::create(detached, kUnnamed, inputs, Storage::F32,
                                         kernel::MapKind::ReduceD1, kernel::Combiner::Add);
    auto body = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), &product.getBody());
    ValueRange operands = product.getBody().getArguments();
    kernel::YieldOp::create(
        body, arith::MulFOp::create(body, operands[0], operands[1], arith::FastMathFlags::ninf));
    callAt(product, {factor, weights, rowAt(isChained ? loop.gates - 1 : 0)},
           {-1, kDepth, isChained ? kRow : kGates})
        .setAccumulates(true);
  });
}

void RecurrenceBuilder::update(int64_t row) {
  Block &original = op.getUpdates()[row].front();
  kernel::MapOp kernel = elementwise(original.getNumArguments());
  IRMapping values;
  values.map(original.getArguments(), kernel.getBody().getArguments());
  auto body = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), &kernel.getBody());
  for (Operation &scalar : original.without_terminator())
    body.clone(scalar, values);
  kernel::YieldOp::create(body, values.lookup(original.getTerminator()->getOperand(0)));

  auto operands = map_to_vector(loop.reads[row], [&](int64_t read) { return rowAt(read); });
  operands.push_back(rowAt(loop.rows + row));
  callAt(kernel, operands, {-1, -1, kRow});
}

void RecurrenceBuilder::takeStep() {
  Value given = load(op.getGiven(), eachStep(kGiven), lanesOf(kGiven));
  copy(given, sums = alloc(lanesOf(kGiven)), kGiven);
  addProduct(/*isChained=*/false);
  for (int64_t row : seq(loop.states)) {
    update(row);
    if (loop.isChained && row == 0)
      addProduct(/*isChained=*/true);
  }
  Value result = alloc(lanesOf(kState));
  copy(state, result, kState);
  store(result, op.getTensor(), eachStep(kState));

  // While weights pass, these two have time to spare.
  for (Value buffer : {given, result})
    allocOf(buffer).setCopies(isResident() ? kMaxCopies : 1);
}

void RecurrenceBuilder::nameCounters(NestOp nest) const {
  auto name = [&](auto user, DimSet moves) {
    Shape dims;
    for (Operation *around = user->getParentOp(); around != nest; around = around->getParentOp())
      if (Dim dim = loops.at(around); contains(moves, dim)) {
        dims.push_back(dim);
        user.getStepsMutable().append(cast<scf::ForOp>(around).getInductionVar());
      }
    user.setStepDims(dims);
  };
  nest.walk([&](Operation *inner) {
    TypeSwitch<Operation *>(inner)
        .Case<LoadOp, StoreOp>([&](auto copy) { name(copy, Indexing::of(copy.getMap())->dims()); })
        .Case([&](CallOp known) { name(known, dimBit(kDepth)); });
  });
}

NestOp RecurrenceBuilder::run() {
  int64_t operations = loop.directions * loop.steps * loop.batch * sizes[kGiven];
  NestOp nest = begin(sizes, toDimSet({kTime, kDepth}), toDimSet({kRow, kGates, kGiven, kState}),
                      WorkAttr::get(b.getContext(), nodeNames(), int64_t(loop.multiplyAdds()),
                                    operations, op.getPrecise()));
  nest.setSequential(true);
  nest.setTilingAttr(tiling.toAttribute(b.getContext()));

  along(kDirection, [&] {
    for (int64_t part : seq<int64_t>(isResident() ? 1 + int64_t(loop.isChained) : 0))
      resident[part] = loadWeights(part != 0);
    along(kBatch, [&] {
      Value initial = load(
          op.getInitial(),
          indexing(
              0, {{kDirection, loop.batch * sizes[kState]}, {kBatch, sizes[kState]}, {kState, 1}}),
          lanesOf(kState));
      allocOf(initial).setCopies(1);
      // A product steps through its lanes as through the weights' rows.
      state = alloc({Storage::F32, Encoding::Rows, {{{kDepth}, sizes[kState]}}});
      copy(initial, state, kState);
      along(kTime, [&] { takeStep(); });
    });
  });
  nameCounters(nest);
  return nest;
}

/// The better first.
SmallVector<Plan> plansFor(RecurOp op) {
  constexpr int64_t kLargestTileBytes = int64_t{20} * 1024;
  nn::Recurrence loop = recurrenceOf(op);
  SmallVector<Plan> plans;
  auto addStreamed = [&](Storage storage) {
    int64_t most = kLargestTileBytes / (loop.gates * loop.width * elementBytes(storage));
    for (int64_t depth = std::min(most, loop.depth - 1); depth > 0;
         depth -= std::max<int64_t>(1, depth / 4))
      plans.push_back({storage, depth});
  };
  bool isConstant = isa<TensorType>(op.getWeights().getType());
  auto addResident = [&](Storage storage) {
    if (loop.depth * loop.gates * loop.width * elementBytes(storage) <
        xdna::kCoreTileLimits.memoryBytes)
      plans.push_back({storage, loop.depth});
  };
  addResident(Storage::F32);
  if (op.getPrecise() || !isConstant)
    addStreamed(Storage::F32);
  if (isConstant) {
    addResident(Storage::BF16);
    addStreamed(Storage::BF16);
  }
  return plans;
}

} // namespace

LogicalResult selectRecurrence(OpBuilder &builder, RecurOp op, const IRMapping &tensors,
                               KernelTable &kernels) {
  if (failed(recurrenceOf(op).verify()))
    return failure();
  for (Plan plan : plansFor(op)) {
    NestOp nest = RecurrenceBuilder(builder, op, plan, tensors, kernels).run();
    Tiler tiler(/*sharesWeights=*/false);
    Tiling tiling = Tiling::from(nest.getTilingAttr());
    tiling.scriptBytes = std::max(tiling.scriptBytes, tiler.measureScript(nest, tiling));
    if (tiling.scriptBytes < xdna::kCoreTileLimits.memoryBytes) {
      nest.setTilingAttr(tiling.toAttribute(op.getContext()));
      Dataflow flow(nest, tiler.kernels);
      if (planCoreMemory(TiledNest(flow), Care::None))
        return success();
    }
    nest.erase();
  }
  return op.emitOpError("has steps that do not fit a core");
}

} // namespace deploy::tile
