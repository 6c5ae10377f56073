// Computes live ranges in one walk over a structured function.

#include "backend/aie2p/Liveness.h"

using namespace mlir;

namespace deploy::aie2p {

Liveness::Liveness(FuncOp function) {
  positions[function] = 0;
  ops.push_back(function);
  number(*function.getBody());
  define(function.getBody()->getArguments(), 0);
  analyze(*function.getBody());
}

void Liveness::number(Block &block) {
  for (Operation &op : block) {
    positions[&op] = size();
    ops.push_back(&op);
    for (Region &region : op.getRegions())
      number(region.front());
  }
}

void Liveness::define(ValueRange values, int position) {
  for (Value value : values) {
    for (int unit = 0; unit < typeOf(value).getUnitCount(); ++unit) {
      valueAtoms[value].push_back(int(allAtoms.size()));
      allAtoms.push_back({value, unit, {position, position + 1}});
    }
  }
}

int Liveness::endFor(int definition, Operation *user) const {
  int end = positionOf(user);
  for (auto loop = user->getParentOfType<LoopOp>(); loop && positionOf(loop) > definition;
       loop = loop->getParentOfType<LoopOp>())
    end = positionOf(&loop.getBody()->back());
  return end;
}

void Liveness::use(Value value, Operation *user) {
  for (int index : atomsOf(value)) {
    if (index == kUndefined)
      continue;
    Atom &atom = allAtoms[index];
    atom.range.end = std::max(atom.range.end, endFor(atom.range.begin, user));
    atom.uses.push_back(positionOf(user));
  }
}

void Liveness::analyze(Block &block) {
  for (Operation &op : block) {
    SmallVector<int, 4> renamed;
    if (auto part = dyn_cast<PartOp>(op)) {
      size_t units = part.getType().getUnitCount();
      llvm::append_range(renamed, atomsOf(part.getWhole()).slice(part.getIndex() * units, units));
    } else if (mlir::isa<JoinOp>(op)) {
      for (Value piece : op.getOperands())
        llvm::append_range(renamed, atomsOf(piece));
    } else if (auto undef = dyn_cast<UndefOp>(op)) {
      renamed.assign(undef.getType().getUnitCount(), kUndefined);
    }
    if (!renamed.empty()) {
      valueAtoms[op.getResult(0)] = renamed;
      continue;
    }

    for (Value operand : op.getOperands())
      use(operand, &op);
    int last = positionOf(&op);
    for (Region &region : op.getRegions()) {
      define(region.getArguments(), last);
      analyze(region.front());
      last = positionOf(&region.front().back());
    }
    define(op.getResults(), last);
  }
}

} // namespace deploy::aie2p
