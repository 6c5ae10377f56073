// Evicts the value that is cheapest to get back and needed last: makes it again, moves it out of a
// register with a fixed role, or stores it below sp.

#include "backend/aie2p/Spill.h"

#include "backend/aie2p/Builder.h"
#include "backend/aie2p/Prepare.h"

using namespace mlir;

namespace deploy::aie2p {
namespace {

/// On a store or a load that the spiller made: the number of its stack slot.
constexpr StringLiteral kSlotAttribute = "aie2p.slot";
/// On an op whose results live no longer than they must, so that evicting them gains nothing.
constexpr StringLiteral kEvictedAttribute = "aie2p.evicted";
/// On a move that takes a value away right after its definition.
constexpr StringLiteral kEvictsAttribute = "aie2p.evicts";

File fileOf(Value value) { return aie2p::fileOf(typeOf(value).getRegisterClass().members.front()); }

bool isRenaming(Operation *op) { return mlir::isa<PartOp, JoinOp>(op); }

/// How many instructions make the value again from nothing or from scalars that stay live anyway.
/// Nothing if it cannot be made again.
std::optional<int> costToRepeat(Value value, int depth = 0) {
  constexpr int kMaxDepth = 4;
  Operation *op = value.getDefiningOp();
  auto inst = dyn_cast_if_present<InstOp>(op);
  if (!op || depth > kMaxDepth || op->getNumRegions() != 0 ||
      (inst && !inst.getSignature().isRepeatable()))
    return std::nullopt;
  int cost = inst ? 1 : 0;
  for (Value operand : op->getOperands()) {
    if (fileOf(operand) == File::Scalar && fileOf(value) != File::Scalar)
      continue;
    std::optional<int> operandCost = costToRepeat(operand, depth + 1);
    if (!operandCost)
      return std::nullopt;
    cost += *operandCost;
  }
  return cost;
}

/// Whether all that the value is made from is constant.
bool isConstant(Value value) {
  Operation *op = value.getDefiningOp();
  return costToRepeat(value) && llvm::all_of(op->getOperands(), isConstant);
}

Value repeatBefore(Operation *user, Value value, IRMapping &repeated) {
  if (Value known = repeated.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands())
    if (fileOf(operand) != File::Scalar || fileOf(value) == File::Scalar)
      repeatBefore(user, operand, repeated);
  OpBuilder(user).clone(*op, repeated)->setAttr(kEvictedAttribute, UnitAttr::get(op->getContext()));
  return repeated.lookup(value);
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

bool canSpill(Value value) {
  return !llvm::is_contained({"e", "ex", "lf", "sf"}, typeOf(value).getName());
}

int loopDepth(Operation *op) {
  int depth = 0;
  while ((op = op->getParentOfType<LoopOp>()))
    ++depth;
  return depth;
}

void rematerialize(Value value) {
  replacePerUser(value, [&](Operation *user) {
    IRMapping repeated;
    return repeatBefore(user, value, repeated);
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

} // namespace

void Spiller::spill(Value value) {
  RegisterType type = typeOf(value);
  auto piece = RegisterType::get(value.getContext(), pieceType(type));
  int pieces = type.getUnitCount() / piece.getUnitCount(), firstSlot = slotCount;
  slotCount += pieces;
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
      loaded.push_back(access(user, "lda", {0}, index));
      markEvicted(loaded.back());
    }
    return pieces == 1 ? loaded.front() : Builder(user).join(type.getName(), loaded);
  });
  Operation *next = opAfterDefinition(value);
  for (int index = 0; index < pieces; ++index) {
    Value stored = pieces == 1 ? value : Builder(next).part(value, piece.getName(), index);
    access(next, "st", {stored, 0}, index);
  }
}

Value Spiller::chooseVictim(const Coalescing &coalescing, const PressureSets &pressure,
                            Excess excess) const {
  const Liveness &liveness = coalescing.liveness;
  int depthHere = loopDepth(liveness.opAt(excess.position));
  Value victim;
  double lowestCost = 0;
  for (const Atom &atom : liveness.atoms()) {
    if (!atom.range.contains(excess.position) || atom.range.begin == excess.position ||
        !llvm::is_contained(pressure.ofUnit[coalescing.unitOf(atom)], excess.set) ||
        isShortAlready(atom.value))
      continue;
    std::optional<int> repeatCost = costToRepeat(atom.value);
    if (!repeatCost && !canSpill(atom.value))
      continue;

    // Each use in the same loop, or in a deeper one, pays for getting the value back.
    constexpr double kReloadCost = 4, kOuterUseWeight = 0.02;
    double uses = 0;
    for (int position : atom.uses)
      uses += loopDepth(liveness.opAt(position)) >= depthHere ? 1 : kOuterUseWeight;
    auto nextUse = llvm::upper_bound(atom.uses, excess.position);
    int distance = (nextUse == atom.uses.end() ? atom.range.end : *nextUse) - excess.position;
    bool isInvariant = atom.range.end > atom.uses.back();
    double cost = uses * (repeatCost ? *repeatCost : kReloadCost) /
                  (isInvariant ? liveness.size() : distance);
    if (!victim || cost < lowestCost) {
      victim = atom.value;
      lowestCost = cost;
    }
  }
  return victim;
}

bool Spiller::evictOne(const Coalescing &coalescing, const PressureSets &pressure) {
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
      Value victim = chooseVictim(coalescing, pressure, {position, int(index)});
      if (!victim)
        continue;
      if (set.file <= File::Walk ? isConstant(victim) : costToRepeat(victim).has_value())
        rematerialize(victim);
      else if (set.file == File::Shift) // It has no load or store of its own.
        park(victim, "r");
      else if (set.isFixedRole)
        park(victim, typeOf(victim).getName());
      else
        spill(victim);
      return true;
    }
  }
  return false;
}

/// First fit, from sp downwards. Slots that are never live together share their bytes.
LogicalResult Spiller::assignSlots(const Liveness &liveness) {
  struct Slot {
    SmallVector<InstOp> accesses;
    LiveRange range;
    LiveRange bytes; ///< Below sp.
  };
  llvm::MapVector<int64_t, Slot> slots;
  function.walk([&](InstOp inst) {
    auto number = inst->getAttrOfType<IntegerAttr>(kSlotAttribute);
    if (!number)
      return;
    Slot &slot = slots[number.getInt()];
    if (slot.accesses.empty())
      slot.range.begin = liveness.positionOf(inst);
    slot.range.end = std::max(slot.range.end, liveness.endFor(slot.range.begin, inst) + 1);
    slot.accesses.push_back(inst);
  });

  for (Slot &slot : llvm::make_second_range(slots)) {
    int size = slot.accesses.front().getSignature().form->memoryBytes;
    auto isTaken = [&](const Slot &other) {
      return &other != &slot && other.range.overlaps(slot.range) &&
             other.bytes.overlaps(slot.bytes);
    };
    for (slot.bytes = {0, size}; llvm::any_of(llvm::make_second_range(slots), isTaken);)
      slot.bytes = {slot.bytes.end, slot.bytes.end + size};
    if (slot.bytes.end > stackBytes)
      return function.emitError() << "keeps too many values at once: they fit neither the "
                                  << "registers nor the " << stackBytes << " bytes for spills";
    for (InstOp inst : slot.accesses)
      inst.setImmediates(ArrayRef(-slot.bytes.end));
  }
  return success();
}

FailureOr<Coalescing> Spiller::run(const PerFile<int> &withheld) {
  // No value is evicted twice, but the copies that coalescing adds are new values. The bound
  // turns a chase between the two into a failure to allocate.
  int budget = 0;
  function.walk([&](Operation *) { budget += 2; });
  function.walk([&](InstOp inst) { budget = inst.getNotBefore() ? 0 : budget; });
  for (;; --budget) {
    simplify(function);
    FailureOr<Coalescing> coalescing = coalesce(function);
    if (failed(coalescing))
      return failure();
    if (budget > 0 && evictOne(*coalescing, PressureSets(coalescing->webs, withheld)))
      continue;
    if (failed(assignSlots(coalescing->liveness)))
      return failure();
    return coalescing;
  }
}

} // namespace deploy::aie2p
