// Turns an instruction into the actions that it takes in each cycle of the pipeline.
#include "emulator/core/Lowering.h"

#include "xdna/isa/Assembly.h"

#include <algorithm>
#include <bit>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;
using Kind = Action::Kind;

const Semantics &allSemantics() {
  static const Semantics all = [] {
    Semantics semantics;
    for (const auto add :
         {addScalarSemantics, addControlSemantics, addMemorySemantics, addFifoSemantics,
          addLaneSemantics, addPermuteSemantics, addConvertSemantics, addMultiplySemantics})
      add(semantics);
    return semantics;
  }();
  return all;
}

/// Registers that only the hardware around the core, or flags that are not modelled, would fill.
bool hasNoValue(const isa::Register &reg) {
  return reg.name == "core_id" ||
         (reg.name.starts_with("sr") && !reg.name.starts_with("srssign") && reg.name != "srcarry");
}

// A bundle takes as many cycles as its busiest bank has accesses (Guppy16/strix-halo-maxx,
// common/MACHINE.md, M4.2).
bool sameBank(uint32_t a, uint32_t b) { return (a ^ b) < DataMemory::kBankBytes; }

void stallForTwo(Context context, uint32_t a, uint32_t b) {
  context.machine.counters.bankStalls += sameBank(a, b);
}

void stallForThree(Context context, uint32_t a, uint32_t b, uint32_t c) {
  context.machine.counters.bankStalls += sameBank(a, b) + (sameBank(a, c) || sameBank(b, c));
}

void keepBits(uint32_t &result, uint32_t word, uint32_t mask) { result = word & mask; }

/// The last cycle in which the instruction matters to those after it, its actions aside.
int lastBusyCycle(const isa::Instruction &instruction) {
  int last = instruction.form->hasSideEffects ? isa::kPipelineCycles : 1;
  last = std::max(last, instruction.form->delaySlots() + 1);
  // The checks must see a call from the first bundle of its callee.
  if (instruction.form->control == isa::Control::Call)
    ++last;
  const isa::Reservation ports = isa::reservationOf(instruction);
  for (int i = 0; i < isa::kPipelineCycles; ++i)
    if ((ports[i].exclusive | ports[i].shared) != 0)
      last = std::max(last, i + 1);
  return last;
}

} // namespace

void lower(LoweredBundle &bundle, Program &program) {
  std::vector<Value> accesses;
  for (const isa::Instruction &instruction : bundle.bundle.instructions) {
    Lowering lowering(instruction, bundle, program);
    const auto semantics = allSemantics().find(instruction.form->operation);
    if (semantics == allSemantics().end())
      lowering.refuse();
    semantics->second(lowering);

    bundle.cycles = std::max(bundle.cycles, lastBusyCycle(instruction));
    bundle.branches |= instruction.form->control != isa::Control::None;
    bundle.halts |= instruction.form->mnemonic == "done";
    std::ranges::copy(lowering.notedAccesses(), std::back_inserter(accesses));
    if (&instruction == &bundle.bundle.instructions.back() && accesses.size() > 1)
      lowering.emit(accesses.size() == 2 ? scalar<stallForTwo>() : scalar<stallForThree>(), {},
                    accesses, spreadToAll());
  }
}

Lowering::Lowering(const isa::Instruction &instruction, LoweredBundle &bundle, Program &program)
    : instruction(instruction), bundle(bundle), program(program) {
  for (int i = 0; i < form().explicitCount; ++i) {
    const isa::Operand &operand = form().operands[i];
    if (operand.role != isa::Role::Data)
      continue;
    if (operand.isRead() || !operand.isRegister())
      sourceOperands.push_back(i);
    if (operand.isWritten())
      resultOperands.push_back(i);
  }
}

uint32_t Lowering::returnAddress() const {
  return program.skipBundles(bundle.address, isa::kDelaySlots + 1);
}

int Lowering::sourceOperand(size_t index) const {
  if (index >= sourceOperands.size())
    refuse();
  return sourceOperands[index];
}

int Lowering::resultOperand(size_t index) const {
  if (index >= resultOperands.size())
    refuse();
  return resultOperands[index];
}

Value Lowering::read(int operand, int part) {
  if (!form().operands[operand].isRegister())
    return constant(immediate(operand));
  if (hasNoValue(reg(operand)))
    refuse();
  return registerValue(operand, part, isa::readOf(instruction, operand));
}

Value Lowering::write(int operand, int part) {
  return registerValue(operand, part, isa::writeOf(instruction, operand));
}

Value Lowering::registerValue(int operand, int part, isa::Access access) const {
  const isa::Register &whole = reg(operand);
  const std::optional<Extent> extent =
      extentOf(part < 0 ? whole : isa::registers()[whole.parts.at(part)]);
  if (!extent || access.cycle == 0)
    refuse();
  return {Value::Kind::Register, *extent, access};
}

int Lowering::find(isa::Role role) const {
  const int operand = form().find(role);
  if (operand < 0)
    refuse();
  return operand;
}

int Lowering::find(std::string_view registerName) const {
  for (int i = 0; i < std::ssize(form().operands); ++i)
    if (form().operands[i].isFixed() && reg(i).name == registerName)
      return i;
  refuse();
}

Value Lowering::maskOf(int operand) {
  return constant(~uint32_t{0} >> (32 - std::min(reg(operand).bits, 32)));
}

Value Lowering::latch(uint32_t bytes) {
  const uint32_t alignment = std::min(std::bit_ceil(bytes), 64U);
  const uint32_t offset = (bundle.latchBytes + alignment - 1) / alignment * alignment;
  bundle.latchBytes = offset + bytes;
  if (bundle.latchBytes > Machine::kFrameBytes)
    refuse();
  return {Value::Kind::Latch, {offset, bytes}};
}

int Lowering::readyCycle(const Value &value) const {
  if (value.kind != Value::Kind::Latch)
    return value.access.cycle;
  int ready = 0;
  for (const Action &action : bundle.actions)
    for (const Value &output : std::span(action.operands).first(action.outputCount))
      if (output.kind == Value::Kind::Latch && output.extent.overlaps(value.extent))
        ready = std::max(ready, action.cycle);
  return ready;
}

void Lowering::emit(const Function &function, std::vector<Value> outputs, std::vector<Value> inputs,
                    Spread spread, Kind kind, int earliest) {
  int cycle = earliest;
  for (const Value &input : inputs)
    cycle = std::max(cycle, readyCycle(input));

  for (Value &input : inputs) {
    if (input.kind != Value::Kind::Register || input.access.cycle == cycle)
      continue;
    const Value reg = std::exchange(input, latch(input.extent.bytes));
    append(Kind::Capture, reg.access.cycle, copyFunction(reg.extent.bytes), spreadByMoving(1),
           {input}, {reg});
  }

  std::vector<std::pair<Value, Value>> commits;
  for (Value &output : outputs) {
    if (output.kind != Value::Kind::Register)
      continue;
    if (output.access.cycle < cycle)
      refuse();
    const Value reg = std::exchange(output, latch(output.extent.bytes));
    commits.emplace_back(reg, output);
  }

  append(kind, cycle, function, spread, std::move(outputs), inputs);
  for (const auto &[reg, from] : commits)
    append(Kind::Commit, reg.access.cycle, copyFunction(reg.extent.bytes), spreadByMoving(1), {reg},
           {from});
}

void Lowering::emitCopy(Value to, Value from) {
  if (to.extent.bytes != from.extent.bytes)
    refuse();
  emit(copyFunction(to.extent.bytes), {to}, {from}, spreadByMoving(1));
}

void Lowering::emitMove(int operand, Value word) {
  if (reg(operand).bits >= 32)
    emitCopy(write(operand), word);
  else
    emit(scalar<keepBits>(), {write(operand)}, {word, maskOf(operand)}, spreadByMoving(1));
}

void Lowering::append(Kind kind, int cycle, const Function &function, Spread spread,
                      std::vector<Value> outputs, const std::vector<Value> &inputs) {
  Action action{.kind = kind,
                .cycle = cycle,
                .run = function.run,
                .spread = spread,
                .outputCount = static_cast<int>(outputs.size()),
                .operands = std::move(outputs),
                .address = bundle.address,
                .instruction = &instruction};
  std::ranges::copy(inputs, std::back_inserter(action.operands));
  // A form that shares its mnemonic with a modelled one may have other operands.
  if (!std::ranges::equal(action.operands, function.operandBytes, {},
                          [](const Value &value) { return value.extent.bytes; }))
    refuse();
  bundle.cycles = std::max(bundle.cycles, cycle);
  bundle.actions.push_back(std::move(action));
}

void Lowering::refuse() const {
  failAt(bundle.address, R"(the emulator has no semantics for "{}" (the form "{}"))",
         isa::toString(instruction), form().name);
}

std::function<void(Lowering &)> direct(Function (*function)(), Spread spread) {
  return [=](Lowering &lowering) {
    std::vector<Value> outputs;
    std::vector<Value> inputs;
    for (const int operand : lowering.results())
      outputs.push_back(lowering.write(operand));
    for (const int operand : lowering.sources())
      inputs.push_back(lowering.read(operand));
    if (const int sign = lowering.form().find(isa::Role::Sign); sign >= 0)
      inputs.push_back(lowering.read(sign));
    lowering.emit(function(), outputs, inputs, spread);
  };
}

} // namespace deploy::emulator
