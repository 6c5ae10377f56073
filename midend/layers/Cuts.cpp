// Cuts a layer's body into the pieces that become map kernels.

#include "midend/layers/Cuts.h"

#include "midend/layers/Attention.h"

using namespace mlir;
using namespace deploy::array;

namespace {

/// Storing a value and loading it again costs about as much as this many simple ops.
constexpr int kOpsWorthKeeping = 2;

bool isInMemory(Operation *op) { return isa<LoadOp, ContractOp, ReduceOp>(op); }

/// Whether more than constants lead to a value.
bool isLoaded(Value value) { return any_of(opsLeadingTo(value), isInMemory); }

class Cutter {
public:
  Cutter(LayerOp layer, const Roles &roles)
      : layer(layer), roles(roles), dims(analyseDims(layer)) {}

  SmallVector<Cut> run();

private:
  int costOf(Value value, DimSet within) const;
  bool shouldKeep(Value value, const SetVector<size_t> &users) const;
  void collect(Cut &cut, Value value) const;

  LayerOp layer;
  const Roles &roles;
  DenseMap<Value, DimSet> dims;
  DenseSet<Value> kept;
  SmallVector<Cut> cuts;
};

/// Counts no further than it takes to exceed kOpsWorthKeeping.
int Cutter::costOf(Value value, DimSet within) const {
  Operation *op = value.getDefiningOp();
  if (isInMemory(op) || isa<arith::ConstantOp>(op) || dims.at(value) != within)
    return 0;
  if (!isa<arith::ArithDialect>(op->getDialect()) || isa<arith::DivFOp>(op))
    return kOpsWorthKeeping + 1;
  int cost = 1;
  for (Value operand : op->getOperands())
    if (cost <= kOpsWorthKeeping)
      cost += costOf(operand, within);
  return cost;
}

bool Cutter::shouldKeep(Value value, const SetVector<size_t> &users) const {
  // Within a block only a single number can be broadcast, and a truth value has no storage type.
  DimSet own = dims.at(value);
  if (value.getType().isInteger(1) ||
      (own == 0 ? !isLoaded(value) : roles.kind != Roles::Kind::Rows))
    return false;
  return any_of(users, [&](size_t cut) { return cuts[cut].dims != own; }) ||
         (users.size() > 1 && costOf(value, own) > kOpsWorthKeeping);
}

void Cutter::collect(Cut &cut, Value value) const {
  Operation *op = value.getDefiningOp();
  if (is_contained(cut.inputs, value) || is_contained(cut.ops, op))
    return;
  if (kept.contains(value) && (value != cut.root || cut.isFinal))
    return cut.inputs.push_back(value);
  for (Value operand : op->getOperands())
    collect(cut, operand);
  if (!isInMemory(op))
    cut.ops.push_back(op);
}

SmallVector<Cut> Cutter::run() {
  StoreOp store = layer.getStore();
  cuts.push_back({.root = store.getValue(), .isFinal = true, .dims = accessDims(store)});
  DenseMap<Value, SetVector<size_t>> users;
  users[store.getValue()].insert(0);
  for (Operation &op : reverse(layer.getBody()->without_terminator())) {
    Value value = op.getResult(0);
    SetVector<size_t> owners = users.lookup(value);
    if (isInMemory(&op) || shouldKeep(value, owners)) {
      kept.insert(value);
      if (isa<LoadOp, ContractOp>(op))
        continue;
      owners.clear();
      owners.insert(cuts.size());
      cuts.push_back({.root = value, .dims = dims.at(value) | reducedDims(&op)});
    }
    for (Value operand : op.getOperands())
      users[operand].set_union(owners);
  }
  for (Cut &cut : cuts)
    collect(cut, cut.root);
  std::ranges::reverse(cuts);
  return std::move(cuts);
}

} // namespace

SmallVector<Cut> deploy::array::cutBody(LayerOp layer, const Roles &roles) {
  return Cutter(layer, roles).run();
}
