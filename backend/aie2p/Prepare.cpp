// Makes loop control explicit, and tidies a function.

#include "backend/aie2p/Prepare.h"

#include "backend/aie2p/Builder.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace deploy::aie2p {

bool isHardwareLoop(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  return loop && loop.getBody()->getOps<LoopOp>().empty() &&
         loop.getBody()->getOps<WhenOp>().empty();
}

static SmallVector<LoopOp> hardwareLoopsIn(Operation *root) {
  SmallVector<LoopOp> loops;
  root->walk([&](LoopOp loop) {
    if (isHardwareLoop(loop))
      loops.push_back(loop);
  });
  return loops;
}

std::string loopLabel(LoopOp loop, bool last) {
  auto function = loop->getParentOfType<FuncOp>();
  SmallVector<LoopOp> loops = hardwareLoopsIn(function);
  return llvm::formatv("{0}.loop{1}{2}", function.getSymName(),
                       llvm::find(loops, loop) - loops.begin(), last ? ".end" : "");
}

static void setUpHardwareLoop(LoopOp loop) {
  // The bounds stay in their registers, so a nest with one hardware loop sets them once.
  Operation *nest = loop;
  while (mlir::isa<LoopOp>(nest->getParentOp()) && hardwareLoopsIn(nest->getParentOp()).size() == 1)
    nest = nest->getParentOp();
  for (bool last : {false, true}) {
    Builder(nest).emit(last ? "movxm le, #i" : "movxm ls, #i");
    cast<InstOp>(nest->getPrevNode()).setSymbol(loopLabel(loop, last));
  }
  Builder(loop).emit("mov lc, r", {Value(loop.getCount())});
}

static void addCounter(LoopOp loop) {
  SmallVector<Value> inits(loop.getInits());
  inits.push_back(loop.getCount());
  auto counted = OpBuilder(loop).create<LoopOp>(loop.getLoc(), ValueRange(inits).getTypes(),
                                                loop.getCount(), inits, loop.getMaySkip());
  counted.getRegion().takeBody(loop.getRegion());
  loop->replaceAllUsesWith(counted.getResults().drop_back());
  loop.erase();

  Block *body = counted.getBody();
  Value counter = body->addArgument(inits.back().getType(), counted.getLoc());
  Value next = Builder(&body->front()).emit("add r, r, #i", {counter, -1});
  cast<YieldOp>(body->back()).getValuesMutable().append(next);
}

void materializeLoopControl(FuncOp function) {
  function.walk([](LoopOp loop) {
    if (isHardwareLoop(loop))
      setUpHardwareLoop(loop);
    else
      addCounter(loop);
  });
}

static void foldPart(PartOp part) {
  auto join = part.getWhole().getDefiningOp<JoinOp>();
  if (!join)
    return;
  int units = part.getType().getUnitCount(), first = int(part.getIndex()) * units;
  int joinedUnits = typeOf(join.getParts().front()).getUnitCount();
  ValueRange pieces = join.getParts().slice(first / joinedUnits, std::max(1, units / joinedUnits));
  Builder b(part);
  StringRef type = part.getType().getName();
  part.replaceAllUsesWith(units == joinedUnits ? pieces.front()
                          : units > joinedUnits
                              ? b.join(type, pieces)
                              : b.part(pieces.front(), type, first % joinedUnits / units));
}

/// Gives `user` its own copy of each op that only renames registers.
static void localizeRenamings(Operation *user) {
  for (OpOperand &use : user->getOpOperands()) {
    Operation *source = use.get().getDefiningOp();
    if (!isa_and_present<PartOp, JoinOp, UndefOp>(source))
      continue;
    Operation *copy = OpBuilder(user).clone(*source);
    use.set(copy->getResult(0));
    localizeRenamings(copy);
  }
}

void simplify(FuncOp function) {
  function.walk(foldPart);
  function.walk([](Operation *op) {
    if (!mlir::isa<PartOp, JoinOp>(op))
      localizeRenamings(op);
  });
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    auto inst = dyn_cast<InstOp>(op);
    bool isPure = inst ? !inst.getSignature().hasEffects() : mlir::isa<PartOp, JoinOp, UndefOp>(op);
    if (isPure && op->use_empty())
      op->erase();
  });
}

} // namespace deploy::aie2p
