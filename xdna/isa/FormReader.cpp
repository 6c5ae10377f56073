// Reads one form from a line of the table: "opcode mnemonic operands ; further words".
#include "support/Error.h"
#include "xdna/isa/Table.h"
#include "xdna/isa/Text.h"

#include <algorithm>
#include <bit>

namespace deploy::xdna::isa {
namespace {

/// A sum of products of hexadecimal numbers.
uint64_t evaluate(std::string_view expression) {
  uint64_t sum = 0;
  for (std::string_view term : split(expression, '+')) {
    uint64_t product = 1;
    for (std::string_view factor : split(term, '*'))
      product *= takeNumber(factor, 16);
    sum += product;
  }
  return sum;
}

/// i4 is signed, u6 unsigned and n9 negative.
bool isImmediate(std::string_view name) {
  return name.size() > 1 && std::string_view("iun").find(name[0]) != std::string_view::npos &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

ImmediateRange rangeOf(char kind, int bits) {
  int64_t count = int64_t(1) << bits;
  if (kind == 'u')
    return {0, count - 1};
  if (kind == 'n')
    return {-count, -1};
  // A whole word may be written signed or unsigned.
  return {-count / 2, bits == 32 ? count - 1 : count / 2 - 1};
}

class FormReader {
public:
  FormReader(const Table &table, Slot slot) : table(table) { form.slot = slot; }

  Form read(std::string_view line) {
    form.opcode = evaluate(takeWord(line));
    readMnemonic(takeWord(line));
    std::vector<std::string_view> sections = split(line, ';');
    readSyntax(sections[0]);
    form.explicitCount = static_cast<int>(form.operands.size());
    for (std::string_view words : std::span(sections).subspan(1))
      while (!words.empty())
        readAttribute(takeWord(words));
    linkFollowers();
    assignRoles();
    classifyAddressing();
    form.opcodeMask = ((uint64_t(1) << table.slotBits[int(form.slot)]) - 1) & ~fieldBits;
    if ((form.opcode & ~form.opcodeMask) != 0)
      throw InputError("the opcode of \"{}\" reaches into a field", form.name);
    return std::move(form);
  }

private:
  void readMnemonic(std::string_view mnemonic) {
    form.name = form.operation = form.mnemonic = mnemonic;
    for (std::string_view walk : {".2d", ".3d"})
      if (size_t at = form.operation.find(walk); at != std::string::npos)
        form.operation.erase(at, walk.size());
  }

  void readSyntax(std::string_view text) {
    if (!text.empty())
      form.name += ' ';
    while (!text.empty()) {
      std::string_view name = takeName(text);
      if (isImmediate(name) || table.classes.contains(name)) {
        readOperand(name, text);
        form.syntax += '$';
        form.name += isImmediate(name) ? "i" : name;
        continue;
      }
      if (name.empty()) {
        name = text.substr(0, 1);
        text = name == " " ? trim(text) : text.substr(1);
      }
      form.syntax += name;
      form.name += name;
    }
  }

  /// Takes the marks that follow an operand's class: @field <read >write ~bypass =leader /port.
  void readOperand(std::string_view name, std::string_view &text) {
    Operand operand;
    int bits = 0;
    if (isImmediate(name)) {
      std::string_view digits = name.substr(1);
      bits = takeInt(digits);
      operand.range = rangeOf(name[0], bits);
    } else {
      operand.registerClass = &classNamed(table, name);
      bits = std::bit_width(unsigned(std::ranges::max(operand.registerClass->codeOf)));
    }
    if (take(text, '@'))
      operand.fieldMask = claimField(takeInt(text), bits);
    leaders.push_back(take(text, '=') ? &classNamed(table, takeName(text)) : nullptr);
    if (take(text, '<'))
      operand.readCycle = takeInt(text);
    if (take(text, '>'))
      operand.writeCycle = takeInt(text);
    else if (operand.isRegister() && !operand.isRead())
      operand.readCycle = 1;
    if (take(text, '~'))
      operand.bypass = takeName(text) == "m" ? Bypass::Move : Bypass::Vector;
    if (take(text, '?'))
      operand.bypassOnlyFor = &classNamed(table, takeName(text));
    form.operands.push_back(operand);
    while (take(text, '/'))
      addRoute(takeName(text));
  }

  /// A field flows around those of earlier operands, as the immediates of movx and movxm do.
  uint64_t claimField(int lowestBit, int bits) {
    uint64_t mask = 0;
    for (uint64_t bit = uint64_t(1) << lowestBit; std::popcount(mask) < bits; bit <<= 1)
      mask |= bit & ~fieldBits;
    fieldBits |= mask;
    return mask;
  }

  /// The latest operand takes a port, or the ports of a route, in the cycle of its access.
  void addRoute(std::string_view name) {
    const Operand &operand = form.operands.back();
    int cycle = std::max(operand.readCycle, operand.writeCycle);
    auto route = table.routes.find(name);
    if (route == table.routes.end()) {
      form.ports.push_back({.port = portNumber(table, name), .cycle = cycle});
      return;
    }
    for (PortUse use : route->second) {
      use.cycle = cycle;
      use.operand = static_cast<int>(form.operands.size()) - 1;
      form.ports.push_back(use);
    }
  }

  void readAttribute(std::string_view word) {
    static const ByName<Control> kControls = {{"jump", Control::Jump},
                                              {"branch", Control::ConditionalJump},
                                              {"call", Control::Call},
                                              {"return", Control::Return}};
    static const ByName<MemoryAccess> kAccesses = {{"load", MemoryAccess::Load},
                                                   {"store", MemoryAccess::Store},
                                                   {"modify", MemoryAccess::ReadModifyWrite}};
    std::string_view name = takeName(word);
    if (table.classes.contains(name)) {
      readOperand(name, word);
    } else if (auto control = kControls.find(name); control != kControls.end()) {
      form.control = control->second;
    } else if (auto access = kAccesses.find(name); access != kAccesses.end() && take(word, '=')) {
      form.memory = access->second;
      form.memoryBytes = offsetStep = takeInt(word);
      std::tie(form.firstMemoryCycle, form.lastMemoryCycle) = takeCycles(word);
    } else if (name == "step" && take(word, '=')) {
      offsetStep = takeInt(word);
    } else if (name == "effects") {
      form.hasSideEffects = true;
    } else {
      auto [first, last] = takeCycles(word);
      bool shared = take(word, '?');
      for (int cycle = first; cycle <= last; ++cycle)
        form.ports.push_back({portNumber(table, name), cycle, shared});
    }
    if (!word.empty())
      throw InputError("cannot read \"{}\" after \"{}\"", word, name);
  }

  /// "@5" or "@5-11".
  static std::pair<int, int> takeCycles(std::string_view &text) {
    take(text, '@');
    int first = takeInt(text);
    return {first, take(text, '-') ? takeInt(text) : first};
  }

  void linkFollowers() {
    for (size_t follower = 0; follower < leaders.size(); ++follower) {
      if (!leaders[follower])
        continue;
      auto leader = std::ranges::find_if(form.operands, [&](const Operand &operand) {
        return operand.registerClass == leaders[follower] && operand.fieldMask != 0;
      });
      if (leader == form.operands.end())
        throw InputError("\"{}\" has no field of class {}", form.name, leaders[follower]->name);
      form.operands[follower].follows = static_cast<int>(leader - form.operands.begin());
    }
  }

  /// An address is the last part of the syntax, and begins with a "[" that follows no name.
  int firstAddressOperand() const {
    size_t bracket = form.syntax.starts_with('[') ? 0 : form.syntax.find(" [");
    return static_cast<int>(std::ranges::count(form.syntax.substr(0, bracket), '$'));
  }

  void assignRoles() {
    int pointer = firstAddressOperand();
    for (int index = 0; index < int(form.operands.size()); ++index) {
      Operand &operand = form.operands[index];
      std::string name = operand.isRegister() ? operand.registerClass->name : "";
      if (index >= form.explicitCount)
        operand.role = operand.follows >= 0 ? Role::Counter : Role::State;
      else if (index < pointer)
        operand.role = name.find("sign") != std::string::npos ? Role::Sign : Role::Data;
      else if (index == pointer)
        operand.role = Role::Pointer;
      else if (name == "lf" || name == "sf")
        operand.role = Role::Fifo;
      else
        operand.role = form.operands[index - 1].role == Role::Fifo ? Role::FifoLevel : Role::Offset;
    }
  }

  void classifyAddressing() {
    int index = form.find(Role::Offset);
    if (index < 0)
      return;
    Operand &offset = form.operands[index];
    if (!offset.isRegister())
      offset.range = {offset.range.min * offsetStep, offset.range.max * offsetStep, offsetStep};
    if (offset.registerClass == &classNamed(table, "d"))
      form.addressing = Addressing::Walk2D;
    else if (offset.registerClass == &classNamed(table, "ds"))
      form.addressing = Addressing::Walk3D;
    else if (form.operands[form.find(Role::Pointer)].isWritten())
      form.addressing = Addressing::PostIncrement;
    else
      form.addressing = Addressing::Indexed;
  }

  const Table &table;
  Form form;
  std::vector<const RegisterClass *> leaders; ///< For each operand, the class that it follows.
  uint64_t fieldBits = 0;
  int offsetStep = 1; ///< An immediate offset counts accesses, not bytes.
};

} // namespace

Form readForm(const Table &table, Slot slot, std::string_view line) {
  return FormReader(table, slot).read(line);
}

} // namespace deploy::xdna::isa
