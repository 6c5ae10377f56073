// How the operands of an instruction form appear as the inputs and results of an aie2p.inst.
#pragma once

#include "xdna/isa/Form.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace deploy::aie2p {

namespace isa = xdna::isa;

struct Signature {
  /// An input or a result.
  struct Value {
    int operand = 0;      ///< Of the form.
    llvm::StringRef type; ///< The name of its RegisterType.
    int unit = 0;         ///< Where it lies in the operand's register; not 0 only in a walk.
    int tiedInput = -1;   ///< The input that a result replaces in its register.
    bool inPlace =
        false; ///< The assembly names input and result as one: a pointer, FIFO or counter.
  };

  const isa::Form *form = nullptr;
  /// For each operand of the form, the registers that the pattern allows. Null for an immediate.
  llvm::SmallVector<const isa::RegisterClass *> classes;
  llvm::SmallVector<Value> inputs;
  llvm::SmallVector<Value> results;
  llvm::SmallVector<int> immediates; ///< Operands of the form.
  /// The operands that name a register which holds no value: control and status registers, sp.
  llvm::SmallVector<int> stateOperands;

  /// Whether the instruction does more than compute its results.
  bool hasEffects() const;
  /// Whether its one result follows from its inputs alone, wherever it stands.
  bool isRepeatable() const;
  /// Whether the operand is the d or ds of a walk.
  bool isWalk(int operand) const;
};

/// Takes a pattern as isa::findForm does. Returns null unless it names a form and gives each
/// operand a class that one RegisterType covers.
const Signature *findSignature(llvm::StringRef pattern);

/// Whether there is a RegisterType of this name.
bool isRegisterTypeName(llvm::StringRef name);

} // namespace deploy::aie2p
