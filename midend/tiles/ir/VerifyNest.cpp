// Judges a nest as a whole, and says which passes it still needs.

#include "midend/array/Fabric.h"
#include "midend/kernel/Script.h"
#include "midend/tiles/ir/TileOps.h"

#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace deploy::tile {

/// Each loop's counter that a copy or a call takes, with its dimension.
static SmallVector<std::pair<int64_t, Value>> stepsOf(Operation *op) {
  SmallVector<std::pair<int64_t, Value>> steps;
  TypeSwitch<Operation *>(op).Case<LoadOp, StoreOp, CallOp>([&](auto known) {
    for (auto [dim, step] : llvm::zip(known.getStepDims(), known.getSteps()))
      steps.emplace_back(dim, step);
  });
  return steps;
}

int64_t dimOf(scf::ForOp loop) {
  for (Operation *user : loop.getInductionVar().getUsers())
    for (auto [dim, step] : stepsOf(user))
      if (step == loop.getInductionVar())
        return dim;
  return -1;
}

scf::ForOp loopEndedBy(scf::IfOp guard) {
  auto test = guard.getCondition().getDefiningOp<arith::CmpIOp>();
  scf::ForOp loop = test ? scf::getForInductionVarOwner(test.getLhs()) : nullptr;
  if (!loop || test.getPredicate() != arith::CmpIPredicate::eq || guard.elseBlock())
    return nullptr;
  std::optional<int64_t> last = getConstantIntValue(test.getRhs());
  return last && getConstantIntValue(loop.getUpperBound()) == *last + 1 ? loop : nullptr;
}

static DimSet dimsOfCopy(Operation *op) {
  return TypeSwitch<Operation *, DimSet>(op)
      .Case<LoadOp, StoreOp>([](auto copy) { return Indexing::of(copy.getMap())->dims(); })
      .Default([](Operation *) { return 0; });
}

/// Whether each step of the nest has its loops. With one step in all, it needs none.
static bool hasLoops(NestOp nest) {
  return !nest.getOps<scf::ForOp>().empty() ||
         all_of(Tiling::from(nest.getTilingAttr()).stepsFor(nest.getSizes()),
                [](int64_t steps) { return steps == 1; });
}

//===------------------------------------------------------------------------------------------===//
// The nest's attributes
//===------------------------------------------------------------------------------------------===//

static LogicalResult verifyTiling(NestOp nest, DimSet reduced) {
  Tiling tiling = Tiling::from(nest.getTilingAttr());
  int64_t rank = std::ssize(nest.getSizes());
  if (std::ssize(tiling.tile) != rank || std::ssize(tiling.order) != rank ||
      !std::ranges::is_permutation(tiling.order, llvm::to_vector<6>(seq(rank))))
    return nest.emitOpError() << "expected a tile and an order of " << rank << " dimensions";
  // A recurrence has a dimension for each of its kinds of row, and no kernel spans them all.
  const double mostPoints = nest.getSequential() ? 0x1p60 : double(kMaxTileSide) * kMaxTileSide;
  double points = 1;
  for (auto [dim, side, size] : enumerate(tiling.tile, nest.getSizes())) {
    bool isWhole = nest.getWhole() && is_contained(*nest.getWhole(), int64_t(dim));
    points *= double(side);
    if (side < (isWhole ? size : 1) || side > size || points > mostPoints)
      return nest.emitOpError() << "cannot have a tile of " << side << " along d" << dim;
  }
  auto spreads = [&](int64_t dim, int64_t count, int64_t most) {
    return count >= 1 && count <= most && dim < rank &&
           (dim < 0 ? count == 1 : !contains(reduced, dim));
  };
  if (!spreads(tiling.rowDim, tiling.rows, xdna::kCoreRows) ||
      !spreads(tiling.columnDim, tiling.columns, xdna::kColumns))
    return nest.emitOpError() << "expected up to " << xdna::kCoreRows << " rows and "
                              << xdna::kColumns
                              << " columns, along dimensions that are not reduced";
  if (StripesAttr stripes = nest.getStripesAttr();
      stripes &&
      (tiling.columnDim != stripes.getAcross() || tiling.rowDim == tiling.columnDim ||
       tiling.columns != nest.getSizes()[tiling.columnDim] || tiling.tile[tiling.columnDim] != 1))
    return nest.emitOpError("expected one column for each stripe");
  if (tiling.scriptBytes < 0 || tiling.scriptBytes > xdna::kCoreTileLimits.memoryBytes)
    return nest.emitOpError("expected the script's room to lie within a core");
  return success();
}

LogicalResult NestOp::verify() {
  int64_t rank = std::ssize(getSizes());
  if (rank >= std::numeric_limits<DimSet>::digits ||
      any_of(getSizes(), [](int64_t size) { return size < 1; }))
    return emitOpError("expected fewer than 64 sizes, all positive");
  DimSet reduced = 0;
  for (std::optional<ArrayRef<int64_t>> dims : {getReduces(), getWhole()}) {
    for (int64_t dim : dims.value_or(ArrayRef<int64_t>())) {
      if (dim < 0 || dim >= rank)
        return emitOpError() << "expected a dimension below " << rank << ", found " << dim;
      reduced |= dimBit(dim);
    }
  }
  if (auto count = getCount() ? getCount().getDefiningOp<ScalarOp>() : nullptr;
      (getCount() || getCounted()) && (!count || getCounted().value_or(rank) >= uint64_t(rank) ||
                                       int64_t(count.getMost()) != getSizes()[*getCounted()]))
    return emitOpError("expected a tile.scalar that counts up to the size of a dimension");
  auto isParallel = [&](int64_t dim) { return dim >= 0 && dim < rank && !contains(reduced, dim); };
  if (StripesAttr stripes = getStripesAttr();
      stripes &&
      (!isParallel(stripes.getAcross()) || !isParallel(stripes.getAlong()) ||
       stripes.getOverlap() < 0 || stripes.getOverlap() >= getSizes()[stripes.getAlong()]))
    return emitOpError("expected stripes along dimensions that are not reduced, which overlap by "
                       "less than their length");
  constexpr int64_t kLeastRingBytes = fabric::kRingSlots * xdna::kWordBytes;
  if (StagingAttr staging = getStagingAttr();
      staging && std::min(staging.getRowBytes(), staging.getColumnBytes()) < kLeastRingBytes)
    return emitOpError() << "expected rings of at least " << kLeastRingBytes << " bytes";
  return getTiling() ? verifyTiling(*this, reduced) : success();
}

//===------------------------------------------------------------------------------------------===//
// The nest's body
//===------------------------------------------------------------------------------------------===//

static LogicalResult verifyLoop(NestOp nest, scf::ForOp loop) {
  int64_t dim = dimOf(loop);
  if (!nest.getTiling() || dim < 0 || getConstantIntValue(loop.getLowerBound()) != 0 ||
      getConstantIntValue(loop.getStep()) != 1 || loop.getNumResults() != 0)
    return loop.emitOpError("expected to count, from 0, the steps of a dimension of a tiled nest");
  for (auto outer = loop->getParentOfType<scf::ForOp>(); outer;
       outer = outer->getParentOfType<scf::ForOp>())
    if (dimOf(outer) == dim)
      return loop.emitOpError() << "lies in another loop along d" << dim;

  Tiling tiling = Tiling::from(nest.getTilingAttr());
  int64_t steps = tiling.stepsFor(nest.getSizes())[dim];
  auto scalar = loop.getUpperBound().getDefiningOp<ScalarOp>();
  if ((scalar ? int64_t(scalar.getMost()) : getConstantIntValue(loop.getUpperBound())) != steps)
    return loop.emitOpError() << "expected the " << steps << " steps that d" << dim << " has";
  if (scalar &&
      (loop->getParentOp() != nest || scalar.getLeast() < 1 || tiling.resident ||
       (nest.getReduces() && is_contained(*nest.getReduces(), dim) && nest.getCounted() != dim) ||
       nest.getSizes()[dim] != steps * tiling.tile[dim] * tiling.spread(dim)))
    return loop.emitOpError("has a run-time count, so it must be outermost, run at least once, and "
                            "take whole tiles of a dimension that is not resident, and is reduced "
                            "only if it is counted");
  return success();
}

/// An op names the counter of each loop around it along which its work changes, and no other value.
static LogicalResult verifyPosition(NestOp nest, Operation *op) {
  DimSet named = 0;
  for (auto [dim, step] : stepsOf(op)) {
    named |= dimBit(dim);
    if (dimOf(scf::getForInductionVarOwner(step)) != dim)
      return op->emitOpError() << "takes the counter of another dimension's loop for d" << dim;
  }
  if (nest.getOps<scf::ForOp>().empty())
    return success();
  Shape steps = Tiling::from(nest.getTilingAttr()).stepsFor(nest.getSizes());
  for (int64_t dim : toDims(dimsOfCopy(op) & ~named))
    if (steps[dim] > 1)
      return op->emitOpError() << "moves along d" << dim << ", so it needs that loop's counter";
  return success();
}

static LogicalResult verifyUses(AllocOp alloc, ArrayRef<Operation *> users) {
  bool isWritten = alloc.getAddresses() && alloc.getAddresses()->front() < kernel::kScriptAddress;
  bool isLoaded = false, isStored = false, isFreed = false;
  for (Operation *user : users) {
    auto call = dyn_cast<CallOp>(user);
    bool writes = call && (allocOf(call.getResult()) == alloc ||
                           is_contained(llvm::map_range(call.getUpdates(), allocOf), alloc));
    if (isFreed || (isStored && (writes || isa<StoreOp>(user))))
      return user->emitOpError("uses a buffer that has been stored or freed");
    if (isa<LoadOp>(user) &&
        (isWritten || user->getBlock() != alloc->getBlock() || alloc.getParts()))
      return user->emitOpError("expected to be the first use of a buffer of its own block");
    if (!isWritten && !writes && !isa<LoadOp>(user))
      return user->emitOpError("reads a buffer that nothing has written");
    if (isa<StoreOp>(user) &&
        (isLoaded || (!alloc.getParts() && user->getBlock() != alloc->getBlock())))
      return user->emitOpError("expected a buffer of its own block that a kernel wrote");
    if (isa<FreeOp>(user) && (!isLoaded || user->getBlock() != alloc->getBlock()))
      return user->emitOpError("expected a buffer that was loaded in its own block");
    isWritten = true;
    isLoaded |= isa<LoadOp>(user);
    isStored |= isa<StoreOp>(user);
    isFreed |= isa<FreeOp>(user);
  }
  if (alloc.getParts() && !all_of(alloc->getUsers(), IsaPred<PickOp>))
    return alloc.emitOpError("has parts, so only tile.pick may use it");
  return success();
}

LogicalResult NestOp::verifyRegions() {
  llvm::MapVector<Operation *, SmallVector<Operation *>> users;
  bool stores = false;
  WalkResult result = getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return verifyLoop(*this, loop);
    if (auto guard = dyn_cast<scf::IfOp>(op); guard && !loopEndedBy(guard))
      return op->emitOpError("expected only to pick out the last step of a loop");
    if (isa<scf::IfOp, scf::YieldOp, arith::CmpIOp, arith::ConstantOp, AllocOp, PickOp, WaitOp,
            FetchOp, SurroundOp>(op))
      return WalkResult::advance();
    if (!isa<LoadOp, StoreOp, CallOp, FreeOp>(op))
      return op->emitOpError("cannot stand in a tile.nest");
    stores |= isa<StoreOp>(op);
    for (Value operand : op->getOperands())
      if (AllocOp alloc = allocOf(operand); alloc && !is_contained(users[alloc], op))
        users[alloc].push_back(op);
    return verifyPosition(*this, op);
  });
  if (result.wasInterrupted())
    return failure();
  if (!stores)
    return emitOpError("expected at least one store");
  return success(all_of(users, [](auto &entry) {
    return succeeded(verifyUses(cast<AllocOp>(entry.first), entry.second));
  }));
}

//===------------------------------------------------------------------------------------------===//
// Preconditions
//===------------------------------------------------------------------------------------------===//

static bool isAwaitedAndFreed(LoadOp load) {
  DominanceInfo dominance;
  Value::user_range users = load.getBuffer().getUsers();
  return any_of(users, IsaPred<FreeOp>) && all_of(users, [&](Operation *user) {
           return !isa<CallOp>(user) || any_of(load->getUsers(), [&](Operation *wait) {
             return dominance.properlyDominates(wait, user);
           });
         });
}

/// The pass that an op needs first, or an empty string.
static StringRef missingPass(Operation *op, const Preconditions &needs) {
  if (isa<array::LayerOp, array::AttendOp, array::RecurOp, array::TensorOp>(op))
    return "tile-select-kernels";
  if (auto tensor = dyn_cast<TensorOp>(op); tensor && needs.addresses && !tensor.getAddress())
    return "tile-allocate-dram";
  if (auto shards = dyn_cast<ShardsOp>(op); shards && needs.staging && !shards.getAddress())
    return "tile-allocate-memory-tiles";
  if (auto alloc = dyn_cast<AllocOp>(op))
    return needs.copies && !alloc.getCopies()         ? "tile-multi-buffer"
           : needs.addresses && !alloc.getAddresses() ? "tile-allocate-cores"
                                                      : "";
  if (auto load = dyn_cast<LoadOp>(op))
    return needs.waits && !isAwaitedAndFreed(load) ? "tile-derive-waits"
           : needs.packed && isa<TensorType>(load.getTensor().getType()) && !load.getPacked()
               ? "tile-pack-constants"
               : "";
  auto nest = dyn_cast<NestOp>(op);
  return !nest                                                ? ""
         : (needs.tiling || needs.loops) && !nest.getTiling() ? "tile-choose-tilings"
         : needs.loops && !hasLoops(nest)                     ? "tile-build-loops"
         : needs.program && !nest.getProgram()                ? "tile-assign-programs"
         : needs.estimate && !nest.getCycles()                ? "tile-split-dispatches"
         : needs.staging && !nest.getStaging()                ? "tile-allocate-memory-tiles"
                                                              : "";
}

LogicalResult require(Operation *root, const Preconditions &needs) {
  WalkResult result = root->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (StringRef pass = missingPass(op, needs); !pass.empty())
      return op->emitOpError() << "needs --" << pass << " first";
    return isa<PhaseOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace deploy::tile
