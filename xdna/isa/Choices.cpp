// Expands the lines of the table that mention choices.
#include "xdna/isa/Choices.h"

#include "support/Error.h"
#include "xdna/isa/Text.h"

#include <algorithm>

namespace deploy::xdna::isa {

static std::vector<std::string> cellsOf(std::string_view row) {
  std::vector<std::string_view> cells = split(row, '|');
  return {cells.begin(), cells.end()};
}

void Choices::declare(std::string_view name, std::string_view columns) {
  auto [entry, isNew] = choices.emplace(name, Choice{cellsOf(columns), {}});
  if (!isNew)
    throw InputError("the choice \"{}\" is declared twice", name);
  latest = &entry->second;
}

void Choices::addRow(std::string_view cells) {
  std::vector<std::string> row = cellsOf(cells);
  if (!latest || row.size() != latest->columns.size())
    throw InputError("this row does not fit the choice above it");
  latest->rows.push_back(std::move(row));
}

std::vector<std::string> Choices::expand(std::string line) const {
  std::vector<std::string> lines;
  expand(std::move(line), {}, lines);
  return lines;
}

void Choices::expand(std::string line, ChosenRows chosen, std::vector<std::string> &lines) const {
  // The first closing brace ends an innermost mention.
  for (size_t close = 0; (close = line.find('}')) != std::string::npos;) {
    size_t open = line.rfind('{', close);
    std::string_view mention = std::string_view(line).substr(open + 1, close - open - 1);
    std::vector<std::string_view> names = split(mention, '.');
    auto entry = choices.find(names[0]);
    if (entry == choices.end())
      throw InputError("there is no choice \"{}\"", names[0]);
    const Choice &choice = entry->second;

    if (!chosen.contains(&choice)) {
      for (size_t row = 0; row < choice.rows.size(); ++row) {
        chosen[&choice] = row;
        expand(line, chosen, lines);
      }
      return;
    }
    auto column =
        names.size() == 1 ? choice.columns.begin() : std::ranges::find(choice.columns, names[1]);
    if (column == choice.columns.end())
      throw InputError("there is no column \"{}\"", mention);
    line.replace(open, close - open + 1,
                 choice.rows[chosen[&choice]][column - choice.columns.begin()]);
  }
  lines.push_back(std::move(line));
}

} // namespace deploy::xdna::isa
