// Moves a nest's copies and calls into the loops that its tiling asks for.

#include "midend/Passes.h"
#include "midend/tiles/NestPasses.h"
#include "midend/tiles/model/TiledNest.h"

using namespace mlir;

namespace deploy::tile {

#define GEN_PASS_DEF_BUILDLOOPS
#include "midend/TilePasses.h.inc"

namespace {

class LoopBuilder {
public:
  explicit LoopBuilder(const TiledNest &nest)
      : nest(nest), flow(nest.flow), op(flow.op),
        b(ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), op.getBody())),
        counters(flow.sizes.size()) {}

  void run();

private:
  Value constant(int64_t number);
  void guard(DimSet onlyInLast);
  void place(const Action &action);
  void placeBuffer(int index);
  bool hasSpareRoom(const CoreBuffer &buffer) const;
  FlatSymbolRefAttr clearKernel();

  const TiledNest &nest;
  const Dataflow &flow;
  NestOp op;
  ImplicitLocOpBuilder b;
  /// By dimension, for the loops that are open.
  SmallVector<Value> counters;
  DimSet guarded = 0;
};

/// The nests of a function share their constants, which keeps the loops short to read.
Value LoopBuilder::constant(int64_t number) {
  Block *function = op->getBlock();
  for (Operation &first : *function) {
    auto known = dyn_cast<arith::ConstantIndexOp>(first);
    if (!known)
      break;
    if (known.value() == number)
      return known;
  }
  auto builder = OpBuilder::atBlockBegin(function);
  return builder.create<arith::ConstantIndexOp>(builder.getUnknownLoc(), number);
}

void LoopBuilder::guard(DimSet onlyInLast) {
  if (guarded == onlyInLast)
    return;
  for (int open = std::popcount(std::exchange(guarded, onlyInLast)); open > 0; --open)
    b.setInsertionPointAfter(b.getInsertionBlock()->getParentOp());
  for (int64_t dim : toDims(onlyInLast)) {
    Value isLast = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, counters[dim],
                                         constant(nest.steps[dim] - 1));
    b.setInsertionPointToStart(scf::IfOp::create(b, isLast, /*withElseRegion=*/false).thenBlock());
  }
}

void LoopBuilder::place(const Action &action) {
  Shape last = map_to_vector<6>(nest.steps, [](int64_t steps) { return steps - 1; });
  auto isIdle = [&](ArrayRef<int64_t> extent) {
    return action.kernel->calls(action.site, nest.tiling.tile, extent).empty();
  };
  if (action.isCall() && isIdle(nest.tiling.tile) && isIdle(nest.extentAt(last)))
    return action.op->erase();
  action.op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  Shape dims = toDims(action.isCall() ? action.dims & flow.streamed : action.indexing.dims());
  erase_if(dims, [&](int64_t dim) { return !counters[dim]; });
  TypeSwitch<Operation *>(action.op).Case<LoadOp, StoreOp, CallOp>([&](auto known) {
    known.setStepDims(dims);
    known.getStepsMutable().assign(map_to_vector(dims, [&](int64_t dim) { return counters[dim]; }));
  });
}

/// Whether kernels compute on parts of a buffer that nothing fills. Those are zeroed first, so that
/// a core never works on memory that was not written.
bool LoopBuilder::hasSpareRoom(const CoreBuffer &buffer) const {
  bool isFilled = flow.isLoaded(buffer) ? flow.actions[buffer.copy].isConstant()
                                        : buffer.layout.encoding != Encoding::Rows;
  return !isFilled && any_of(buffer.layout.axes, [&](const Axis &axis) {
    return axis.extent(nest.tiling.tile) != axis.padded(nest.tiling.tile);
  });
}

FlatSymbolRefAttr LoopBuilder::clearKernel() {
  auto module = op->getParentOfType<ModuleOp>();
  for (kernel::ClearOp known : module.getOps<kernel::ClearOp>())
    if (!known.getLowest())
      return FlatSymbolRefAttr::get(known);
  OpBuilder detached(op.getContext());
  auto clear = kernel::ClearOp::create(detached, detached.getUnknownLoc(), "clear");
  return FlatSymbolRefAttr::get(SymbolTable(module).insert(clear, module.begin()));
}

/// A buffer begins just before its first use, and sums before the loops over which they gather.
void LoopBuilder::placeBuffer(int index) {
  const CoreBuffer &buffer = flow.buffers[index];
  AllocOp alloc = buffer.op;
  Operation *first = nullptr;
  op.walk([&](Operation *user) {
    if (!first && is_contained(user->getOperands(), alloc.getResult()))
      first = user;
  });
  if (!first)
    return alloc.erase();
  for (Operation *around = first; buffer.gathers && around != op; around = around->getParentOp())
    if (auto loop = dyn_cast<scf::ForOp>(around); loop && contains(flow.streamed, dimOf(loop)))
      first = loop;
  alloc->moveBefore(first);
  if (hasSpareRoom(buffer))
    alloc.setZeroedAttr(clearKernel());
  if (!buffer.gathers || nest.heldDim < 0)
    return;
  alloc.setParts(true);
  alloc.setCopies(kMaxCopies);
  op.walk([&](scf::ForOp loop) {
    if (dimOf(loop) != nest.heldDim)
      return;
    b.setInsertionPointToStart(loop.getBody());
    auto part = PickOp::create(b, alloc, loop.getInductionVar());
    alloc.getResult().replaceAllUsesExcept(part, part);
  });
}

void LoopBuilder::run() {
  for (const Item &item : nest.program) {
    guard(item.onlyInLast);
    if (item.kind == Item::Kind::Action) {
      place(flow.actions[item.subject]);
    } else if (item.kind == Item::Kind::Loop) {
      bool isCounted = item.subject == flow.countedDim && b.getInsertionBlock() == op.getBody();
      auto loop = scf::ForOp::create(b, constant(0),
                                     isCounted ? op.getCount() : constant(nest.steps[item.subject]),
                                     constant(1));
      if (contains(nest.replayed, item.subject))
        loop->setAttr(kReplayedAttribute, b.getUnitAttr());
      counters[item.subject] = loop.getInductionVar();
      b.setInsertionPointToStart(loop.getBody());
    } else {
      counters[item.subject] = nullptr;
      b.setInsertionPointAfter(b.getInsertionBlock()->getParentOp());
    }
  }
  for (int index : seq(int(flow.buffers.size())))
    placeBuffer(index);
}

/// Kernels for edges that no tiling has, and the constants of loops that were only tried.
void eraseUnused(ModuleOp module) {
  DenseSet<Attribute> used;
  module.walk([&](Operation *op) {
    if (auto call = dyn_cast<CallOp>(op))
      used.insert(call.getKernelAttr().getAttr());
    if (auto alloc = dyn_cast<AllocOp>(op); alloc && alloc.getZeroed())
      used.insert(alloc.getZeroedAttr().getAttr());
    if (isa<arith::ConstantIndexOp>(op) && op->use_empty())
      op->erase();
  });
  for (Operation &op : make_early_inc_range(module.getOps()))
    if (KernelModel::of(&op) && !used.contains(SymbolTable::getSymbolName(&op)))
      op.erase();
}

struct BuildLoopsPass : impl::BuildLoopsBase<BuildLoopsPass> {
  void runOnOperation() override {
    if (failed(require(getOperation(), {.tiling = true})))
      return signalPassFailure();
    KernelModels kernels;
    for (NestOp nest : nestsIn(getOperation()))
      if (nest.getOps<scf::ForOp>().empty() && nest.getOps<FreeOp>().empty() &&
          failed(build(nest, kernels)))
        return signalPassFailure();
    eraseUnused(getOperation());
  }

  static LogicalResult build(NestOp nest, KernelModels &kernels) {
    Tiling tiling = Tiling::from(nest.getTilingAttr());
    Shape steps = tiling.stepsFor(nest.getSizes());
    DimSet reduced = toDimSet(nest.getReduces().value_or(ArrayRef<int64_t>()));
    erase_if(tiling.order, [&](int64_t dim) { return steps[dim] == 1; });
    auto isReduced = [&](int64_t dim) { return contains(reduced, dim); };
    ArrayRef<int64_t> inner = ArrayRef(tiling.order).drop_until(isReduced).drop_while(isReduced);
    if (inner.size() > 1 || (inner.size() == 1 && steps[inner[0]] != kMaxCopies))
      return nest.emitOpError("expected at most one loop, of two steps, inside those that reduce");
    buildLoops(nest, kernels);
    return success();
  }
};

} // namespace

void buildLoops(NestOp nest, KernelModels &kernels) {
  Dataflow flow(nest, kernels);
  LoopBuilder(TiledNest(flow, Tiling::from(nest.getTilingAttr()))).run();
}

} // namespace deploy::tile
