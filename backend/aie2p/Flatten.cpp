// Lays a function's regions out as blocks, and its values as places in webs.

#include "backend/aie2p/Flatten.h"

#include "backend/aie2p/Prepare.h"

using namespace mlir;

namespace deploy::aie2p {
namespace {

class Flattener {
public:
  explicit Flattener(const Coalescing &coalescing) : coalescing(coalescing) {
    machine.webs = coalescing.webs;
    machine.blocks.emplace_back();
  }

  MachineFunction run(FuncOp function) &&;

private:
  OperandSpec specOf(Value value) const;
  Place placeOfState(const isa::RegisterClass &single);
  Instr convert(InstOp inst);
  HardwareLoop describe(LoopOp loop) const;
  void addBranch(StringRef pattern, Value operand, int target);
  void addRegion(Operation *op);
  void addOps(Block &block);

  int lastBlock() const { return int(machine.blocks.size()) - 1; }

  const Coalescing &coalescing;
  MachineFunction machine;
  DenseMap<const isa::RegisterClass *, int> stateWebs;
  DenseSet<const isa::RegisterClass *> readState;
};

OperandSpec Flattener::specOf(Value value) const {
  OperandSpec spec{.place = coalescing.places.at(value)};
  for (auto [unit, atom] : llvm::enumerate(coalescing.liveness.atomsOf(value)))
    spec.undefinedUnits |= unsigned(atom == Liveness::kUndefined) << unit;
  return spec;
}

Place Flattener::placeOfState(const isa::RegisterClass &single) {
  // Status flags that nothing reads may be written in any order.
  if (single.name.starts_with("sr") && !single.name.starts_with("srssign") &&
      !readState.contains(&single))
    return {};
  auto [entry, isNew] = stateWebs.try_emplace(&single);
  if (isNew)
    entry->second = addWeb(machine.webs, single.members);
  return {entry->second, 0, 1};
}

Instr Flattener::convert(InstOp inst) {
  const Signature &signature = inst.getSignature();
  SmallVector<OperandSpec> operands(signature.classes.size());
  for (auto [value, result] : llvm::zip(inst.getOutputs(), signature.results))
    operands[result.operand] = specOf(value);
  for (auto [value, input] : llvm::zip(inst.getInputs(), signature.inputs)) {
    if (input.unit != 0)
      continue;
    OperandSpec &spec = operands[input.operand] = specOf(value);
    if (signature.isWalk(input.operand)) {
      constexpr unsigned kUnusedModifier = 1 << 4;
      spec.place.unitCount = signature.form->addressing == isa::Addressing::Walk3D ? 8 : 4;
      spec.undefinedUnits = kUnusedModifier;
    }
  }
  for (auto [value, operand] : llvm::zip(inst.getImmediateValues(), signature.immediates))
    operands[operand].immediate = value;
  for (int operand : signature.stateOperands)
    operands[operand].place = placeOfState(*signature.classes[operand]);

  Instr instr = makeInstr(inst.getForm(), operands, machine.webs, inst.getBank());
  instr.symbol = inst.getSymbol().value_or("");
  instr.isPaced = inst.getNotBefore().has_value();
  if (instr.isPaced)
    llvm::erase_if(instr.variants,
                   [&](const Variant &other) { return other.form != signature.form; });
  instr.notBefore = int(inst.getNotBefore().value_or(0));
  if (inst.getForm().contains("[sp"))
    instr.alias = Instr::Alias::Stack;
  else if (inst.getUnordered())
    instr.alias = Instr::Alias::Unordered;
  return instr;
}

HardwareLoop Flattener::describe(LoopOp loop) const {
  const Liveness &liveness = coalescing.liveness;
  HardwareLoop result{loopLabel(loop, false), loopLabel(loop, true), int(loop.getMaxStages())};
  int first = liveness.positionOf(loop);
  for (const Atom &atom : liveness.atoms()) {
    if (atom.range.begin < first && atom.range.contains(first))
      result.liveThrough.push_back(coalescing.unitOf(atom));
    else if (atom.value.getDefiningOp() == loop && !atom.uses.empty())
      result.liveOut.push_back(coalescing.unitOf(atom));
  }
  return result;
}

void Flattener::addBranch(StringRef pattern, Value operand, int target) {
  SmallVector<OperandSpec> operands(findSignature(pattern)->classes.size());
  operands.front() = specOf(operand);
  machine.blocks.back().branch = makeInstr(pattern, operands, machine.webs);
  machine.blocks.back().target = target;
}

void Flattener::addRegion(Operation *op) {
  auto loop = dyn_cast<LoopOp>(op);
  Block &body = op->getRegion(0).front();
  int before = lastBlock();
  bool maySkip = !loop || loop.getMaySkip();
  if (maySkip)
    addBranch("jz r, #i", op->getOperand(0), -1);

  machine.blocks.emplace_back();
  addOps(body);
  if (isHardwareLoop(op))
    machine.blocks.back().loop = describe(loop);
  else if (loop)
    addBranch("jnz r, #i", body.back().getOperands().back(), before + 1);

  machine.blocks.emplace_back();
  if (maySkip)
    machine.blocks[before].target = lastBlock();
}

void Flattener::addOps(Block &block) {
  for (Operation &op : block) {
    if (auto inst = dyn_cast<InstOp>(op)) {
      machine.blocks.back().instrs.push_back(convert(inst));
    } else if (auto jump = dyn_cast<JumpOp>(op)) {
      addBranch("j p", jump.getTarget(), -1);
      Place script = coalescing.places.at(jump.getScript());
      machine.exitUnit = machine.webs[script.web].firstUnit;
    } else if (op.getNumRegions() != 0) {
      addRegion(&op);
    }
  }
}

MachineFunction Flattener::run(FuncOp function) && {
  function.walk([&](InstOp inst) {
    const Signature &signature = inst.getSignature();
    for (int operand : signature.stateOperands)
      if (signature.form->operands[operand].isRead())
        readState.insert(signature.classes[operand]);
  });
  machine.entryUnit = coalescing.unitOf(coalescing.liveness.atoms().front());
  addOps(*function.getBody());
  for (MachineBlock &block : machine.blocks)
    preferIdleSlots(block.instrs);
  return std::move(machine);
}

} // namespace

MachineFunction flatten(FuncOp function, const Coalescing &coalescing) {
  return Flattener(coalescing).run(function);
}

} // namespace deploy::aie2p
