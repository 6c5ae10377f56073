// Assembly text to bytes.
#include "support/Error.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Syntax.h"
#include "xdna/isa/Text.h"

#include <charconv>
#include <cmath>
#include <functional>

namespace deploy::xdna::isa {
namespace {

using LabelResolver = std::function<int64_t(std::string_view)>;

int64_t refuseLabel(std::string_view name) { throw InputError("\"{}\" is not a number", name); }

bool isLabelCharacter(char c) { return isNameCharacter(c) || c == '.' || c == '$'; }

/// Evaluates numbers and labels under + - * / and parentheses.
class Expression {
public:
  Expression(std::string_view text, const LabelResolver &resolve)
      : whole(text), rest(text), resolve(resolve) {}

  int64_t evaluate() {
    constexpr size_t kMaxLength = 1000; // Bounds the recursion.
    require(whole.size() <= kMaxLength);
    int64_t value = sum();
    require(trim(rest).empty());
    return value;
  }

private:
  int64_t sum() {
    int64_t value = product();
    for (bool adds = false; (adds = accept('+')) || accept('-');)
      value += adds ? product() : -product();
    return value;
  }

  int64_t product() {
    int64_t value = factor();
    for (bool multiplies = false; (multiplies = accept('*')) || accept('/');) {
      int64_t other = factor();
      require(multiplies ? std::abs(double(value) * double(other)) < 0x1p32 : other != 0);
      value = multiplies ? value * other : value / other;
    }
    return value;
  }

  int64_t factor() {
    if (accept('-'))
      return -factor();
    if (accept('(')) {
      int64_t value = sum();
      require(accept(')'));
      return value;
    }
    std::string_view word = takeWhile(rest, isLabelCharacter);
    require(!word.empty());
    if (std::isdigit(static_cast<unsigned char>(word[0])) == 0)
      return resolve(word);
    bool hexadecimal = word.starts_with("0x");
    word.remove_prefix(hexadecimal ? 2 : 0);
    uint32_t number = 0;
    auto [end, error] = std::from_chars(word.begin(), word.end(), number, hexadecimal ? 16 : 10);
    require(error == std::errc() && end == word.end());
    return number;
  }

  bool accept(char c) {
    rest = trim(rest);
    return take(rest, c);
  }

  void require(bool condition) const {
    if (!condition)
      throw InputError("\"{}\" is not a 32-bit expression", whole);
  }

  std::string_view whole;
  std::string_view rest;
  const LabelResolver &resolve;
};

/// Returns nothing if the text belongs to another form of the mnemonic.
std::optional<Instruction> parseAs(const Form &form, std::string_view text,
                                   const LabelResolver &resolve) {
  auto words = splitOperands(form, text);
  if (!words)
    return std::nullopt;
  std::vector<int64_t> values;
  for (size_t index = 0; index < words->size(); ++index) {
    const Operand &operand = form.operands[index];
    if (!operand.isRegister())
      values.push_back(Expression((*words)[index], resolve).evaluate());
    else if (const Register *reg = findMember(*operand.registerClass, (*words)[index]))
      values.push_back(reg->id);
    else
      return std::nullopt;
  }
  return makeInstruction(form, values);
}

Instruction parse(std::string_view text, const LabelResolver &resolve) {
  std::string_view operands = text;
  std::string_view mnemonic = takeWord(operands);
  if (formsOf(mnemonic).empty())
    throw InputError("there is no instruction \"{}\"", mnemonic);
  for (const Form *form : formsOf(mnemonic))
    if (std::optional<Instruction> instruction = parseAs(*form, operands, resolve))
      return *instruction;
  throw InputError("no form of {} takes the operands \"{}\"", mnemonic, operands);
}

/// No length depends on a label's value, so a first pass finds the labels and a second uses them.
class Assembler {
public:
  AssembledProgram run(std::string_view source) {
    runPass(source);
    labelsKnown = true;
    runPass(source);
    return std::move(program);
  }

private:
  void runPass(std::string_view source) {
    program.code.clear();
    int number = 0;
    for (std::string_view line : split(source, '\n')) {
      ++number;
      try {
        assembleLine(trim(withoutComment(line)));
      } catch (const InputError &error) {
        throw InputError("line {}: {}", number, error.what());
      }
    }
  }

  void assembleLine(std::string_view line) {
    std::string_view rest = line;
    if (std::string_view label = takeWhile(rest, isLabelCharacter); take(rest, ':')) {
      if (!labelsKnown && !program.labels.emplace(label, program.code.size()).second)
        throw InputError("the label \"{}\" is defined twice", label);
      line = trim(rest);
    }
    if (line.starts_with('.'))
      assembleDirective(line);
    else if (!line.empty())
      assembleBundle(line);
  }

  void assembleDirective(std::string_view line) {
    if (takeWord(line) != ".p2align")
      return;
    constexpr int64_t kMaxPower = 14; // The size of program memory.
    int64_t power = Expression(split(line, ',')[0], refuseLabel).evaluate();
    if (power < 0 || power > kMaxPower)
      throw InputError(".p2align takes a number from 0 to {}, not {}", kMaxPower, power);
    while (program.code.size() % (size_t(1) << power) != 0)
      encode(Bundle(), program.code);
  }

  void assembleBundle(std::string_view line) {
    Bundle bundle;
    for (std::string_view text : split(line, ';'))
      if (!text.empty())
        bundle.instructions.push_back(parse(text, resolver()));
    encode(bundle, program.code);
  }

  LabelResolver resolver() const {
    return [this](std::string_view name) -> int64_t {
      if (!labelsKnown)
        return 0;
      auto label = program.labels.find(name);
      if (label == program.labels.end())
        throw InputError("there is no label \"{}\"", name);
      return label->second;
    };
  }

  AssembledProgram program;
  bool labelsKnown = false;
};

} // namespace

AssembledProgram assemble(std::string_view source) { return Assembler().run(source); }

Instruction parseInstruction(std::string_view text) { return parse(text, refuseLabel); }

} // namespace deploy::xdna::isa
