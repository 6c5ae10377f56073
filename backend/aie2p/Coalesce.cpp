// Aggressive coalescing with a union-find whose links carry the offset of a part in its whole.

#include "backend/aie2p/Coalesce.h"

#include "backend/aie2p/Builder.h"
#include "backend/aie2p/Prepare.h"

using namespace mlir;

namespace deploy::aie2p {
namespace {

/// What one use asks of its value: to lie at an offset in a node, in a class, or both.
struct Demand {
  /// Those that cost most to break come first.
  enum class Kind { Tie, Yield, Tuple, Init, Class };

  Kind kind;
  OpOperand *use;
  int node = -1;
  int offset = 0;
  const isa::RegisterClass *registers = nullptr;
};

class Coalescer {
public:
  explicit Coalescer(FuncOp function) : liveness(function) {
    Value script = function.getBody()->getArgument(0);
    confine(nodeOf(script), isa::getRegisterClass("p7"));
    function.getBody()->walk([&](Operation *op) { collect(op); });
  }

  /// Returns the demands that cannot be met, each on the root of its node. Those in `urgent` are
  /// tried first.
  SmallVector<Demand> run(const DenseSet<Value> &urgent);
  Coalescing finish() &&;

private:
  struct Node {
    int parent = -1;
    int offset = 0; ///< In the parent.
    int unitCount = 0;
    // These two describe the whole tree, and are kept at its root.
    SmallVector<isa::RegisterId, 12> allowed;
    SmallVector<SmallVector<int>> atomsByUnit;
  };

  int addNode(const isa::RegisterClass &registers);
  int nodeOf(Value value);
  std::pair<int, int> findRoot(int node) const;
  bool interfere(ArrayRef<int> first, ArrayRef<int> second) const;
  bool merge(int part, int whole, int offset);
  bool confine(int node, const isa::RegisterClass &registers);
  void mergeFixedPointers();
  void collect(Operation *op);
  void collect(InstOp inst);

  Liveness liveness;
  std::vector<Node> nodes;
  llvm::MapVector<Value, int> valueNodes;
  std::vector<Demand> demands;
};

int Coalescer::addNode(const isa::RegisterClass &registers) {
  Node &node = nodes.emplace_back();
  node.allowed.assign(registers.members.begin(), registers.members.end());
  node.unitCount = int(isa::registers()[node.allowed.front()].units.size());
  node.atomsByUnit.resize(node.unitCount);
  return int(nodes.size()) - 1;
}

int Coalescer::nodeOf(Value value) {
  auto [entry, isNew] = valueNodes.try_emplace(value);
  if (isNew) {
    entry->second = addNode(typeOf(value).getRegisterClass());
    for (auto [atoms, atom] : llvm::zip(nodes.back().atomsByUnit, liveness.atomsOf(value)))
      if (atom != Liveness::kUndefined && liveness.atoms()[atom].value == value)
        atoms.push_back(atom);
  }
  return entry->second;
}

std::pair<int, int> Coalescer::findRoot(int node) const {
  int offset = 0;
  for (; nodes[node].parent >= 0; node = nodes[node].parent)
    offset += nodes[node].offset;
  return {node, offset};
}

bool Coalescer::interfere(ArrayRef<int> first, ArrayRef<int> second) const {
  for (int a : first)
    for (int b : second)
      if (liveness.atoms()[a].range.overlaps(liveness.atoms()[b].range))
        return true;
  return false;
}

bool Coalescer::merge(int part, int whole, int offset) {
  auto [small, smallOffset] = findRoot(part);
  auto [large, largeOffset] = findRoot(whole);
  int start = largeOffset + offset - smallOffset;
  if (small == large)
    return start == 0;
  if (nodes[small].unitCount > nodes[large].unitCount) {
    std::swap(small, large);
    start = -start;
  }

  Node &inner = nodes[small], &outer = nodes[large];
  auto allowed = llvm::filter_to_vector<12>(outer.allowed, [&](isa::RegisterId id) {
    std::optional<isa::RegisterId> sub = subRegister(id, start, inner.unitCount);
    return sub && llvm::is_contained(inner.allowed, *sub);
  });
  if (allowed.empty())
    return false;
  for (int unit = 0; unit < inner.unitCount; ++unit)
    if (interfere(inner.atomsByUnit[unit], outer.atomsByUnit[start + unit]))
      return false;

  for (int unit = 0; unit < inner.unitCount; ++unit)
    outer.atomsByUnit[start + unit].append(inner.atomsByUnit[unit]);
  outer.allowed = allowed;
  inner.parent = large;
  inner.offset = start;
  return true;
}

bool Coalescer::confine(int node, const isa::RegisterClass &registers) {
  auto [root, offset] = findRoot(node);
  auto allowed = llvm::filter_to_vector<12>(nodes[root].allowed, [&](isa::RegisterId id) {
    return registers.contains(*subRegister(id, offset, nodes[node].unitCount));
  });
  if (!allowed.empty())
    nodes[root].allowed = allowed;
  return !allowed.empty();
}

void Coalescer::collect(InstOp inst) {
  const Signature &signature = inst.getSignature();
  int walk = -1;
  SmallVector<Demand> inputs;
  for (auto [use, input] : llvm::zip(inst->getOpOperands(), signature.inputs)) {
    const isa::RegisterClass &registers = *signature.classes[input.operand];
    if (!signature.isWalk(input.operand)) {
      inputs.push_back({Demand::Kind::Class, &use, -1, 0, &registers});
      continue;
    }
    walk = walk < 0 ? addNode(registers) : walk;
    inputs.push_back({Demand::Kind::Tuple, &use, walk, input.unit});
  }
  for (auto [value, result] : llvm::zip(inst.getOutputs(), signature.results)) {
    int node = nodeOf(value);
    confine(node, *signature.classes[result.operand]);
    if (result.tiedInput < 0)
      continue;
    Demand &tied = inputs[result.tiedInput];
    tied.kind = Demand::Kind::Tie;
    if (tied.node >= 0)
      merge(node, tied.node, tied.offset);
    else
      tied.node = node;
  }
  llvm::append_range(demands, inputs);
}

void Coalescer::collect(Operation *op) {
  if (auto inst = dyn_cast<InstOp>(op)) {
    collect(inst);
  } else if (auto part = dyn_cast<PartOp>(op)) {
    merge(nodeOf(part), nodeOf(part.getWhole()),
          int(part.getIndex()) * part.getType().getUnitCount());
  } else if (auto join = dyn_cast<JoinOp>(op)) {
    for (OpOperand &use : op->getOpOperands())
      demands.push_back({Demand::Kind::Tuple, &use, nodeOf(join),
                         int(use.getOperandNumber()) * typeOf(use.get()).getUnitCount()});
  } else if (auto jump = dyn_cast<JumpOp>(op)) {
    demands.push_back(
        {Demand::Kind::Class, &jump.getScriptMutable(), -1, 0, &isa::getRegisterClass("p7")});
  } else if (op->getNumRegions() != 0) {
    Block &body = op->getRegion(0).front();
    for (BlockArgument argument : body.getArguments()) {
      unsigned index = argument.getArgNumber();
      int node = nodeOf(argument);
      merge(nodeOf(op->getResult(index)), node, 0);
      demands.push_back({Demand::Kind::Yield, &body.back().getOpOperand(index), node});
      demands.push_back({Demand::Kind::Init, &op->getOpOperand(index + 1), node});
    }
  }
  for (Value result : op->getResults())
    nodeOf(result);
}

SmallVector<Demand> Coalescer::run(const DenseSet<Value> &urgent) {
  std::ranges::stable_sort(demands, {}, [&](const Demand &demand) {
    return std::pair(!urgent.contains(demand.use->get()), demand.kind);
  });
  SmallVector<Demand> unmet;
  for (const Demand &demand : demands) {
    int node = nodeOf(demand.use->get());
    if ((demand.node >= 0 && !merge(node, demand.node, demand.offset)) ||
        (demand.registers && !confine(node, *demand.registers)))
      unmet.push_back(demand);
  }
  for (Demand &demand : unmet) {
    if (demand.node < 0)
      continue;
    auto [root, offset] = findRoot(demand.node);
    demand.node = root;
    demand.offset += offset;
  }
  return unmet;
}

/// The scheduler keeps only the values of one web apart. Those that take turns in a fixed pointer
/// have nowhere else to go, so they become one web too.
void Coalescer::mergeFixedPointers() {
  DenseMap<int, int> holders;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    isa::RegisterId first = nodes[node].allowed.front();
    if (nodes[node].parent < 0 && nodes[node].allowed.size() == 1 && fileOf(first) == File::Pointer)
      merge(node, holders.try_emplace(first, node).first->second, 0);
  }
}

Coalescing Coalescer::finish() && {
  mergeFixedPointers();
  Coalescing result{std::move(liveness), {}, DenseMap<Value, Place>()};
  const isa::RegisterClass &lowHalves = isa::getRegisterClass("wl");
  DenseMap<int, int> webOfRoot;
  for (auto [value, node] : valueNodes) {
    auto [root, offset] = findRoot(node);
    auto [entry, isNew] = webOfRoot.try_emplace(root);
    if (isNew) {
      // The timing of some instructions differs between wl and wh, and must be known early.
      if (isRegister(value.getType(), "w") && nodes[root].unitCount == 1)
        confine(root, lowHalves);
      entry->second = addWeb(result.webs, nodes[root].allowed);
    }
    result.places[value] = {entry->second, offset, nodes[node].unitCount};
  }
  return result;
}

/// A part of a tuple that no iteration changes is copied once, before the loop.
Operation *placeForCopy(const Demand &demand, bool triedBefore) {
  Operation *place = demand.use->getOwner();
  if (demand.kind != Demand::Kind::Tuple || triedBefore)
    return place;
  while (place->getBlock() != demand.use->get().getParentBlock())
    place = place->getParentOp();
  return place;
}

} // namespace

Value copyBefore(Operation *op, Value value) {
  auto inst = value.getDefiningOp<InstOp>();
  if (inst && inst.getInputs().empty() && inst.getSignature().isRepeatable())
    return OpBuilder(op).clone(*inst)->getResult(0);
  return Builder(op).move(value, typeOf(value).getName());
}

FailureOr<Coalescing> coalesce(FuncOp function) {
  // A copy serves one demand, which goes first from then on. So each round makes progress, and
  // only a cycle of copies among the values that a loop carries needs a second copy.
  constexpr int kMaxRounds = 64;
  DenseSet<Value> copies;
  for (int round = 0; round < kMaxRounds; ++round) {
    Coalescer coalescer(function);
    SmallVector<Demand> unmet = coalescer.run(copies);
    if (unmet.empty())
      return std::move(coalescer).finish();
    DenseMap<std::tuple<Value, Operation *, int, int>, Value> shared;
    for (const Demand &demand : unmet) {
      Value value = demand.use->get();
      if (fileOf(value) == File::Fifo)
        return demand.use->getOwner()->emitError("uses a FIFO's state that has been replaced");
      Operation *place = placeForCopy(demand, copies.contains(value));
      Value &copy = shared[{value, place, demand.node, demand.offset}];
      if (!copy)
        copy = copyBefore(place, value);
      demand.use->set(copy);
      copies.insert(copy);
    }
  }
  return function.emitError("asks for registers that contradict each other");
}

} // namespace deploy::aie2p
