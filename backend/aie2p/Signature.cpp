// Derives the inputs and results of an aie2p.inst from the instruction table.

#include "backend/aie2p/Signature.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <mutex>

using llvm::StringRef;

namespace deploy::aie2p {
namespace {

constexpr StringRef kTypeNames[] = {"r", "l", "p", "m",  "dn", "dj", "dc", "s",  "w",
                                    "x", "y", "e", "ex", "bm", "cm", "dm", "lf", "sf"};

/// The inputs that stand for a walk, by their unit in ds. Its second m has no use.
constexpr std::pair<StringRef, int> kWalkInputs[] = {{"m", 0},  {"dn", 1}, {"dj", 2}, {"dc", 3},
                                                     {"dn", 5}, {"dj", 6}, {"dc", 7}};

StringRef typeCovering(const isa::RegisterClass &registers) {
  for (StringRef name : kTypeNames)
    if (isa::getRegisterClass(name).contains(registers))
      return name;
  return {};
}

/// The words of the pattern that stand where the form's syntax has operands.
llvm::SmallVector<StringRef> splitOperands(StringRef pattern, const isa::Form &form) {
  llvm::SmallVector<StringRef> words;
  StringRef rest = pattern.split(' ').second;
  for (char expected : form.syntax) {
    rest = rest.ltrim();
    if (expected == '$') {
      words.push_back(rest.take_while(
          [](char c) { return llvm::isAlnum(c) || c == '_' || c == '#' || c == ':'; }));
      rest = rest.substr(words.back().size());
    } else if (rest.starts_with(StringRef(&expected, 1))) {
      rest = rest.drop_front();
    }
  }
  return words;
}

const isa::RegisterClass *classNamed(StringRef word) {
  if (const isa::RegisterClass *registers = isa::findRegisterClass(word))
    return registers;
  const isa::Register *spelled = isa::findRegister(word);
  return spelled ? isa::findRegisterClass(spelled->name) : nullptr;
}

void addWalk(Signature &signature, int operand) {
  int units = signature.form->addressing == isa::Addressing::Walk3D ? 8 : 4;
  int counter = signature.form->find(isa::Role::Counter);
  for (auto [type, unit] : kWalkInputs) {
    if (unit >= units)
      break;
    if (type == "dc")
      signature.results.push_back({counter++, type, 0, int(signature.inputs.size()), true});
    signature.inputs.push_back({operand, type, unit});
  }
}

/// Finds the ties that the assembly writes as two operands, such as that of mac.
void addTies(Signature &signature) {
  const auto &operands = signature.form->operands;
  for (Signature::Value &result : signature.results)
    for (auto [index, input] : llvm::enumerate(signature.inputs))
      if (input.type == result.type && (operands[input.operand].follows == result.operand ||
                                        operands[result.operand].follows == input.operand))
        result.tiedInput = result.inPlace ? result.tiedInput : int(index);
}

std::optional<Signature> deriveSignature(StringRef pattern) {
  const isa::Form *form = isa::findForm(pattern);
  if (!form)
    return std::nullopt;
  Signature signature{form};
  llvm::SmallVector<StringRef> words = splitOperands(pattern, *form);
  for (auto [position, operand] : llvm::enumerate(form->operands)) {
    int index = int(position);
    const isa::RegisterClass *registers = operand.registerClass;
    if (registers && index < form->explicitCount)
      registers = classNamed(words[index]);
    if (operand.isRegister() && !registers)
      return std::nullopt;
    signature.classes.push_back(registers);

    if (!registers) {
      signature.immediates.push_back(index);
    } else if (signature.isWalk(index)) {
      addWalk(signature, index);
    } else if (operand.role == isa::Role::Counter) {
      continue;
    } else if (StringRef type = typeCovering(*registers); !type.empty()) {
      bool inPlace = operand.isRead() && operand.isWritten();
      if (operand.isWritten())
        signature.results.push_back(
            {index, type, 0, inPlace ? int(signature.inputs.size()) : -1, inPlace});
      if (operand.isRead())
        signature.inputs.push_back({index, type});
    } else if (registers->members.size() == 1) {
      signature.stateOperands.push_back(index);
    } else {
      return std::nullopt;
    }
  }
  addTies(signature);
  return signature;
}

} // namespace

bool Signature::hasEffects() const {
  bool setsState = llvm::any_of(stateOperands, [&](int operand) {
    return operand < form->explicitCount && form->operands[operand].isWritten();
  });
  return setsState || form->hasSideEffects || form->control != isa::Control::None ||
         form->memory == isa::MemoryAccess::Store ||
         form->memory == isa::MemoryAccess::ReadModifyWrite;
}

bool Signature::isRepeatable() const {
  // Only the flags that no handler reads and the masks that none writes may be involved.
  bool readsMode = llvm::any_of(stateOperands, [&](int operand) {
    return form->operands[operand].isRead() && !classes[operand]->name.ends_with("mask");
  });
  return results.size() == 1 && results.front().tiedInput < 0 && !readsMode && !hasEffects() &&
         form->memory == isa::MemoryAccess::None;
}

bool Signature::isWalk(int operand) const {
  return form->operands[operand].role == isa::Role::Offset && form->find(isa::Role::Counter) >= 0;
}

const Signature *findSignature(StringRef pattern) {
  static std::mutex mutex;
  static llvm::StringMap<std::optional<Signature>> cache;
  std::lock_guard lock(mutex);
  auto [entry, isNew] = cache.try_emplace(pattern);
  if (isNew)
    entry->second = deriveSignature(pattern);
  return entry->second ? &*entry->second : nullptr;
}

bool isRegisterTypeName(StringRef name) { return llvm::is_contained(kTypeNames, name); }

} // namespace deploy::aie2p
