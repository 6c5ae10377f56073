// Evicts the value that is cheapest to get back and needed last: makes it again, moves it out of a
// register with a fixed role, or stores it below sp.

#include "backend/aie2p/Spill.h"

#include "backend/aie2p/Builder.h"
#include "backend/aie2p/Prepare.h"

using namespace mlir;

namespace deploy::aie2p {
namespace {

/// An offset that suits every access, until the stack is laid out.
constexpr int kPendingOffset = -64;

/// On a store or a load that the spiller made: the number of its stack slot.
constexpr StringLiteral kSlotAttribute = "aie2p.slot";
/// On an op whose results live no longer than they must, so that evicting them gains nothing.
constexpr StringLiteral kEvictedAttribute = "aie2p.evicted";
/// On a move that takes a value away right after its definition.
constexpr StringLiteral kEvictsAttribute = "aie2p.evicts";

bool isRenaming(Operation *op) { return mlir::isa<PartOp, JoinOp>(op); }

/// Whether the value can be made again, from nothing or from what can be made again. A vector may
/// also come from any scalar, since those are plentiful.
bool isRepeatable(Value value, int depth = 0) {
  constexpr int kMaxDepth = 4;
  Operation *op = value.getDefiningOp();
  auto inst = dyn_cast_if_present<InstOp>(op);
  if (!op || depth > kMaxDepth || op->getNumRegions() != 0 ||
      (inst && !inst.getSignature().isRepeatable()))
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return (fileOf(operand) == File::Scalar && fileOf(value) != File::Scalar) ||
           isRepeatable(operand, depth + 1);
  });
}

/// Gives each op that uses the value one of its own.
void replacePerUser(Value value, function_ref<Value(Operation *)> makeBefore) {
  llvm::SmallSetVector<Operation *, 8> users(value.user_begin(), value.user_end());
  for (Operation *user : users)
    user->replaceUsesOfWith(value, makeBefore(user));
}

Operation *opAfterDefinition(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op->getNextNode() : &value.getParentBlock()->front();
}

void markEvicted(Value value) {
  if (Operation *op = value.getDefiningOp())
    op->setAttr(kEvictedAttribute, UnitAttr::get(op->getContext()));
}

/// Whether evicting the value would leave it live just as long.
bool isShortAlready(Value value) {
  Operation *op = value.getDefiningOp();
  if (op && op->hasAttr(kEvictedAttribute) && op->getNumResults() == 1)
    return true;
  return llvm::all_of(value.getUsers(), [](Operation *user) {
    Operation *real = isRenaming(user) && !user->use_empty() ? *user->user_begin() : user;
    return real->hasAttr(kEvictsAttribute) ||
           (real->hasAttr(kSlotAttribute) && real->getNumResults() == 0);
  });
}

/// The type in which a value goes to the stack, a piece at a time.
StringRef pieceType(RegisterType type) {
  return llvm::StringSwitch<StringRef>(type.getName())
      .Cases("cm", "dm", "bm")
      .Case("y", "x")
      .Case("l", "r")
      .Default(type.getName());
}

int loopDepth(Operation *op) {
  int depth = 0;
  while ((op = op->getParentOfType<LoopOp>()))
    ++depth;
  return depth;
}

void repeat(Value value) {
  replacePerUser(value, [&](Operation *user) {
    Value copy = OpBuilder(user).clone(*value.getDefiningOp())->getResult(0);
    markEvicted(copy);
    return copy;
  });
}

/// Keeps the value in any register of `type` between its definition and its uses.
void park(Value value, StringRef type) {
  Operation *next = opAfterDefinition(value), *previous = next->getPrevNode();
  llvm::SmallSetVector<Operation *, 8> users(value.user_begin(), value.user_end());
  Value parked = Builder(next).move(value, type);
  for (Operation *op = next->getPrevNode(); op != previous; op = op->getPrevNode())
    op->setAttr(kEvictsAttribute, UnitAttr::get(op->getContext()));
  for (Operation *user : users) {
    Value copy = Builder(user).move(parked, typeOf(value).getName());
    markEvicted(copy);
    user->replaceUsesOfWith(value, copy);
  }
}

/// The accesses to each slot of the stack, the store first.
llvm::MapVector<int64_t, SmallVector<InstOp>> findSlots(FuncOp function) {
  llvm::MapVector<int64_t, SmallVector<InstOp>> slots;
  function.walk([&](InstOp inst) {
    if (auto number = inst->getAttrOfType<IntegerAttr>(kSlotAttribute))
      slots[number.getInt()].push_back(inst);
  });
  return slots;
}

int slotBytes(ArrayRef<InstOp> accesses) {
  return InstOp(accesses.front()).getSignature().form->memoryBytes;
}

void store(Value value) {
  RegisterType type = typeOf(value);
  auto piece = RegisterType::get(value.getContext(), pieceType(type));
  int pieces = type.getUnitCount() / piece.getUnitCount(), firstSlot = 0;
  for (const auto &[number, accesses] :
       findSlots(value.getParentRegion()->getParentOfType<FuncOp>()))
    firstSlot = std::max(firstSlot, int(number) + 1);
  StringRef prefix = piece.getBits() > 32 ? "v" : "";
  auto access = [&](Operation *before, StringRef mnemonic, ArrayRef<Input> inputs, int index) {
    Value loaded = Builder(before).emit(
        llvm::formatv("{0}{1} {2}, [sp, #i]", prefix, mnemonic, piece.getName()).str(), inputs);
    before->getPrevNode()->setAttr(kSlotAttribute,
                                   OpBuilder(before).getI32IntegerAttr(firstSlot + index));
    return loaded;
  };

  replacePerUser(value, [&](Operation *user) {
    SmallVector<Value> loaded;
    for (int index = 0; index < pieces; ++index) {
      loaded.push_back(access(user, "lda", {kPendingOffset}, index));
      markEvicted(loaded.back());
    }
    return pieces == 1 ? loaded.front() : Builder(user).join(type.getName(), loaded);
  });
  Operation *next = opAfterDefinition(value);
  for (int index = 0; index < pieces; ++index) {
    Value stored = pieces == 1 ? value : Builder(next).part(value, piece.getName(), index);
    access(next, "st", {stored, kPendingOffset}, index);
  }
}

Value chooseVictim(const Coalescing &coalescing, const PressureSets &pressure, int position,
                   int set) {
  const Liveness &liveness = coalescing.liveness;
  int depthHere = loopDepth(liveness.opAt(position));
  Value victim;
  double lowestCost = 0;
  for (const Atom &atom : liveness.atoms()) {
    if (!atom.range.contains(position) || atom.range.begin == position ||
        !llvm::is_contained(pressure.ofUnit[coalescing.unitOf(atom)], set))
      continue;
    bool repeats = canEvict(atom.value, Eviction::Repeat);
    if (!repeats && !canEvict(atom.value, Eviction::Store))
      continue;

    // Each use in the same loop, or in a deeper one, pays for getting the value back.
    constexpr double kReloadCost = 4, kOuterUseWeight = 0.02;
    double uses = 0;
    for (int use : atom.uses)
      uses += loopDepth(liveness.opAt(use)) >= depthHere ? 1 : kOuterUseWeight;
    auto nextUse = llvm::upper_bound(atom.uses, position);
    int distance = (nextUse == atom.uses.end() ? atom.range.end : *nextUse) - position;
    bool isInvariant = atom.range.end > atom.uses.back();
    double cost = uses * (repeats ? 1 : kReloadCost) / (isInvariant ? liveness.size() : distance);
    if (!victim || cost < lowestCost) {
      victim = atom.value;
      lowestCost = cost;
    }
  }
  return victim;
}

bool evictOne(const Coalescing &coalescing, const PressureSets &pressure) {
  const Liveness &liveness = coalescing.liveness;
  std::vector<std::vector<int>> live(pressure.sets.size(), std::vector<int>(liveness.size()));
  for (const Atom &atom : liveness.atoms())
    for (int set : pressure.ofUnit[coalescing.unitOf(atom)])
      for (int position = atom.range.begin; position < atom.range.end; ++position)
        ++live[set][position];

  for (int position = 1; position < liveness.size(); ++position) {
    for (auto [index, set] : llvm::enumerate(pressure.sets)) {
      if (live[index][position] <= set.limit)
        continue;
      Value victim = chooseVictim(coalescing, pressure, position, int(index));
      if (!victim)
        continue;
      if (canEvict(victim, Eviction::Repeat))
        repeat(victim);
      else if (set.file == File::Shift) // It has no load or store of its own.
        park(victim, "r");
      else if (set.isFixedRole)
        park(victim, typeOf(victim).getName());
      else
        store(victim);
      return true;
    }
  }
  return false;
}

} // namespace

bool canEvict(Value value, Eviction eviction) {
  if (isShortAlready(value))
    return false;
  if (eviction == Eviction::Repeat)
    return isRepeatable(value);
  return !llvm::is_contained({"e", "ex", "lf", "sf"}, typeOf(value).getName());
}

void evict(Value value, Eviction eviction) {
  if (eviction == Eviction::Repeat)
    repeat(value);
  else
    store(value);
}

int spilledBytes(FuncOp function) {
  int bytes = 0;
  for (const auto &[number, accesses] : findSlots(function))
    bytes += slotBytes(accesses);
  return bytes;
}

FailureOr<Coalescing> fitRegisters(FuncOp function, const PerFile<int> &withheld) {
  // No value is evicted twice, but the copies that coalescing adds are new values. The bound
  // turns a chase between the two into a failure to allocate.
  int budget = 0;
  function.walk([&](Operation *) { budget += 2; });
  function.walk([&](InstOp inst) { budget = inst.getNotBefore() ? 0 : budget; });
  for (;; --budget) {
    simplify(function);
    FailureOr<Coalescing> coalescing = coalesce(function);
    if (failed(coalescing) || budget <= 0 ||
        !evictOne(*coalescing, PressureSets(coalescing->webs, withheld)))
      return coalescing;
  }
}

// First fit, from sp downwards. Slots that are never live together share their bytes.
bool layOutStack(FuncOp function, const Liveness &liveness, int stackBytes) {
  struct Slot {
    LiveRange range;
    LiveRange bytes; ///< Below sp.
  };
  std::vector<Slot> placed;
  for (const auto &[number, accesses] : findSlots(function)) {
    int first = liveness.positionOf(accesses.front()), size = slotBytes(accesses);
    Slot slot{{first, first}, {0, size}};
    for (InstOp inst : accesses)
      slot.range.end = std::max(slot.range.end, liveness.endFor(first, inst) + 1);
    while (llvm::any_of(placed, [&](Slot other) {
      return other.range.overlaps(slot.range) && other.bytes.overlaps(slot.bytes);
    }))
      slot.bytes = {slot.bytes.end, slot.bytes.end + size};
    if (slot.bytes.end > stackBytes)
      return false;
    for (InstOp inst : accesses)
      inst.setImmediates(ArrayRef(-slot.bytes.end));
    placed.push_back(slot);
  }
  return true;
}

} // namespace deploy::aie2p
