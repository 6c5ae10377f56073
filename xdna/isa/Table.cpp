// Reads the statements of the instruction table.
#include "xdna/isa/Table.h"

#include "support/Error.h"
#include "xdna/isa/Choices.h"
#include "xdna/isa/Text.h"

#include <algorithm>
#include <charconv>

namespace deploy::xdna::isa {

uint64_t takeNumber(std::string_view &text, int base) {
  uint64_t number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc())
    throw InputError("expected a number at \"{}\"", text);
  text.remove_prefix(end - text.data());
  return number;
}

const RegisterClass &classNamed(const Table &table, std::string_view name) {
  auto entry = table.classes.find(name);
  if (entry == table.classes.end())
    throw InputError("there is no class \"{}\"", name);
  return entry->second;
}

int portNumber(const Table &table, std::string_view name) {
  auto port = std::ranges::find(table.ports, name);
  if (port == table.ports.end())
    throw InputError("there is no port \"{}\"", name);
  return static_cast<int>(port - table.ports.begin());
}

namespace {

/// ":first+step", where either part may be missing.
struct Progression {
  int first = 0;
  int step = 1;

  explicit Progression(std::string_view text) {
    if (take(text, ':'))
      first = takeInt(text);
    if (take(text, '+'))
      step = takeInt(text);
  }
  int at(int n) const { return first + step * n; }
};

Slot slotNamed(std::string_view name) {
  for (int slot = 0; slot < kSlotCount; ++slot)
    if (slotName(Slot(slot)) == name)
      return Slot(slot);
  throw InputError("there is no slot \"{}\"", name);
}

class TableReader {
public:
  Table read(std::string_view text) {
    for (int slot = 0; slot <= int(Slot::Vec); ++slot)
      table.ports.emplace_back(std::format("slot {}", slotName(Slot(slot))));
    std::string statement;
    while (!text.empty()) {
      statement += withoutComment(takeWhile(text, [](char c) { return c != '\n'; }));
      take(text, '\n');
      if (statement.ends_with('\\')) {
        statement.pop_back();
        continue;
      }
      try {
        readStatement(statement);
      } catch (const InputError &error) {
        throw InputError("instruction table: {}, in: {}", error.what(), statement);
      }
      statement.clear();
    }
    indexClasses();
    indexForms();
    return std::move(table);
  }

private:
  void readStatement(std::string_view line) {
    if (trim(line).empty())
      return;
    if (line.starts_with(' '))
      return choices.addRow(line);
    std::string_view rest = line;
    std::string_view keyword = takeWord(rest);
    if (keyword == "units")
      return readUnits(rest);
    if (keyword == "join")
      return readJoin(rest);
    if (keyword == "class")
      return readClass(rest);
    if (keyword == "ports")
      return readPorts(rest);
    if (keyword == "route")
      return readRoute(rest);
    if (keyword == "choice")
      return readChoice(rest);
    if (keyword == "define")
      return readDefinition(rest);
    if (keyword == "slot")
      return readSlot(rest);
    if (keyword == "bundle")
      return readFormat(rest);
    if (keyword == "common")
      common = rest;
    else
      readForms(line);
  }

  /// Declares "name" or "name*count", and lets `describe` fill in each register.
  template <typename Describe>
  void addFamily(std::string_view word, Describe describe) {
    std::string family(takeName(word));
    bool numbered = take(word, '*');
    int count = numbered ? takeInt(word) : 1;
    for (int index = 0; index < count; ++index) {
      Register reg;
      reg.id = static_cast<RegisterId>(table.registers.size());
      reg.name = reg.spelling = numbered ? family + std::to_string(index) : family;
      reg.family = family;
      reg.index = index;
      describe(reg);
      for (UnitId unit : reg.units)
        reg.unitSet.set(unit);
      if (numbered)
        addMember(family, reg.id, index);
      addMember(reg.name, reg.id, 0);
      table.registerIds.emplace(reg.name, reg.id);
      table.registerIds.emplace(reg.spelling, reg.id);
      table.registers.push_back(std::move(reg));
    }
  }

  void readUnits(std::string_view text) {
    int bits = takeInt(text);
    while (!text.empty())
      addFamily(takeWord(text), [&](Register &reg) {
        reg.bits = bits;
        reg.units = {reg.id};
      });
  }

  void readJoin(std::string_view text) {
    std::string_view family = takeWord(text);
    addFamily(family, [&](Register &reg) {
      for (std::string_view rest = text; !rest.empty();) {
        std::string_view word = takeWord(rest);
        const RegisterClass &parts = classNamed(table, takeName(word));
        const Register &part = table.registers[parts.members.at(Progression(word).at(reg.index))];
        reg.bits += part.bits;
        reg.parts.push_back(part.id);
        reg.units.insert(reg.units.end(), part.units.begin(), part.units.end());
      }
      const std::string &low = table.registers[reg.parts[0]].name;
      if (reg.family == "l")
        reg.spelling = table.registers[reg.parts[1]].name + ":" + low;
      else if (reg.family == "ds")
        reg.spelling = low;
    });
  }

  void addMember(const std::string &name, RegisterId id, int code) {
    RegisterClass &registerClass = table.classes[name];
    registerClass.name = name;
    registerClass.members.push_back(id);
    registerClass.codeOf.resize(std::max<size_t>(registerClass.codeOf.size(), id + 1), -1);
    registerClass.codeOf[id] = static_cast<int16_t>(code);
  }

  /// Each word is a class, or a range such as "r16-31", and a progression that maps its codes.
  void readClass(std::string_view text) {
    std::string name(takeWord(text));
    while (!text.empty()) {
      std::string_view word = takeWord(text);
      const RegisterClass &source = classNamed(table, takeName(word));
      if (take(word, '-')) {
        const Register &first = table.registers[source.members[0]];
        int count = takeInt(word) - first.index + 1;
        for (int n = 0; n < count; ++n)
          addMember(name, first.id + n, Progression(word).at(n));
      } else {
        for (RegisterId id : source.members)
          addMember(name, id, Progression(word).at(source.codeOf[id]));
      }
    }
  }

  void readPorts(std::string_view text) {
    while (!text.empty())
      table.ports.emplace_back(takeWord(text));
  }

  /// Each word is another route, or "class,class=port".
  void readRoute(std::string_view text) {
    std::vector<PortUse> &route = table.routes[std::string(takeWord(text))];
    while (!text.empty()) {
      std::vector<std::string_view> sides = split(takeWord(text), '=');
      if (sides.size() == 1) {
        const std::vector<PortUse> &other = table.routes.at(std::string(sides[0]));
        route.insert(route.end(), other.begin(), other.end());
        continue;
      }
      for (std::string_view name : split(sides[0], ','))
        route.push_back({.port = portNumber(table, sides[1]), .onlyFor = &classNamed(table, name)});
    }
  }

  void readChoice(std::string_view text) {
    std::string_view name = takeWord(text);
    choices.declare(name, text);
  }

  void readDefinition(std::string_view text) {
    choices.declare(takeWord(text), "text");
    choices.addRow(text);
  }

  void readSlot(std::string_view text) {
    slot = slotNamed(takeWord(text));
    table.slotBits[int(slot)] = takeInt(text);
    common.clear();
  }

  void readForms(std::string_view line) {
    // The common words come last, so that a walk's counters are the first implicit operands.
    for (const std::string &expanded : choices.expand(std::format("{} ; {}", line, common))) {
      table.forms.push_back(readForm(table, slot, expanded));
      table.forms.back().id = static_cast<int>(table.forms.size()) - 1;
    }
  }

  void readFormat(std::string_view text) {
    BundleFormat &format = table.formats.emplace_back();
    format.bytes = takeInt(text);
    std::string_view tag = takeWord(text);
    format.tag = takeNumber(tag, 16);
    while (!text.empty()) {
      std::vector<std::string_view> field = split(takeWord(text), '@');
      format.fields.push_back({slotNamed(field[0]), takeInt(field.at(1))});
    }
    std::ranges::sort(format.fields, {}, &BundleFormat::Field::slot);
  }

  void indexClasses() {
    for (auto &[name, registerClass] : table.classes) {
      registerClass.codeOf.resize(table.registers.size(), -1);
      registerClass.byCode.assign(std::ranges::max(registerClass.codeOf) + 1, -1);
      for (RegisterId id : registerClass.members)
        registerClass.byCode[registerClass.codeOf[id]] = static_cast<int16_t>(id);
    }
  }

  void indexForms() {
    for (const Form &form : table.forms) {
      table.formsByMnemonic[form.mnemonic].push_back(&form);
      table.formsBySlot[int(form.slot)].push_back(&form);
      if (form.isNop())
        table.nops[int(form.slot)] = &form;
    }
  }

  Table table;
  Choices choices;
  Slot slot = Slot::Nop;
  std::string common; ///< Words that belong to every form until the next "common" or "slot".
};

} // namespace

const Table &table() {
  static const Table kTable = TableReader().read(kTableText);
  return kTable;
}

} // namespace deploy::xdna::isa
