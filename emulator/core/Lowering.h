// Turns an instruction into the actions that it takes in each cycle of the pipeline.
#pragma once

#include "emulator/core/Program.h"
#include "emulator/core/Undefined.h"

#include <functional>

namespace deploy::emulator {

/// Fills in a decoded bundle. Throws ProgramFault if an instruction has no semantics.
void lower(LoweredBundle &bundle, Program &program);

/// What the semantics of an instruction are written in. They say what is computed from what; the
/// cycles come from the instruction's form.
class Lowering {
public:
  Lowering(const xdna::isa::Instruction &instruction, LoweredBundle &bundle, Program &program);

  const xdna::isa::Form &form() const { return *instruction.form; }
  const xdna::isa::Register &reg(int operand) const { return instruction.reg(operand); }
  uint32_t immediate(int operand) const { return instruction.values[operand]; }
  /// The address of the bundle after the delay slots.
  uint32_t returnAddress() const;

  /// The indices of the ordinary operands, in the order of the assembly.
  const std::vector<int> &sources() const { return sourceOperands; }
  const std::vector<int> &results() const { return resultOperands; }
  Value source(size_t index) { return read(sourceOperand(index)); }
  Value result(size_t index = 0) { return write(resultOperand(index)); }
  int sourceOperand(size_t index) const;
  int resultOperand(size_t index) const;

  /// An operand by its index, or with `part` one of its register's parts.
  Value read(int operand, int part = -1);
  Value write(int operand, int part = -1);
  /// The operand that has this role, or is this register.
  int find(xdna::isa::Role role) const;
  int find(std::string_view registerName) const;

  Value constant(uint32_t value) { return {Value::Kind::Constant, program.addConstant(value)}; }
  /// The constant that has a bit for each bit of the register that an operand names.
  Value maskOf(int operand);
  /// A value that passes from one action of the instruction to another.
  Value latch(uint32_t bytes);

  /// Adds an action, in the first cycle from `earliest` on in which all of its inputs have been
  /// read.
  void emit(const Function &function, std::vector<Value> outputs, std::vector<Value> inputs,
            Spread spread, Action::Kind kind = Action::Kind::Compute, int earliest = 1);
  void emitCopy(Value to, Value from);
  /// Copies a word to an operand, and drops the bits that its register lacks.
  void emitMove(int operand, Value word);

  /// Counts an access toward the bundle's bank conflicts.
  void noteAccess(Value address) { accesses.push_back(address); }
  const std::vector<Value> &notedAccesses() const { return accesses; }

  /// Faults: the emulator has no semantics for this form, or for these operands.
  [[noreturn]] void refuse() const;

private:
  Value registerValue(int operand, int part, xdna::isa::Access access) const;
  int readyCycle(const Value &value) const;
  void append(Action::Kind kind, int cycle, const Function &function, Spread spread,
              std::vector<Value> outputs, const std::vector<Value> &inputs);

  const xdna::isa::Instruction &instruction;
  LoweredBundle &bundle;
  Program &program;
  std::vector<int> sourceOperands;
  std::vector<int> resultOperands;
  std::vector<Value> accesses;
};

/// The semantics of each operation, by Form::operation.
using Semantics = std::map<std::string, std::function<void(Lowering &)>, std::less<>>;

void addScalarSemantics(Semantics &semantics);
void addControlSemantics(Semantics &semantics);
void addMemorySemantics(Semantics &semantics);
void addFifoSemantics(Semantics &semantics);
void addLaneSemantics(Semantics &semantics);
void addPermuteSemantics(Semantics &semantics);
void addConvertSemantics(Semantics &semantics);
void addMultiplySemantics(Semantics &semantics);

/// What an s register means to a conversion of floats: six bits, with a sign.
constexpr int signedShift(uint32_t s) { return static_cast<int32_t>(s << 26) >> 26; }

/// The semantics that give all of an instruction's results and sources to one function.
std::function<void(Lowering &)> direct(Function (*function)(), Spread spread);

} // namespace deploy::emulator
