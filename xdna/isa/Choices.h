// The table's one means of abstraction: lines that stand for a cross product.
#pragma once

#include "xdna/isa/Table.h"

namespace deploy::xdna::isa {

/// A choice is a small table with named columns. A line that mentions {choice.column} stands for
/// one line for each of the choice's rows; {choice} is its first column. Cells may mention further
/// choices, and so may the names between the braces.
class Choices {
public:
  void declare(std::string_view name, std::string_view columns);
  /// Adds a row to the choice that was declared last.
  void addRow(std::string_view cells);

  std::vector<std::string> expand(std::string line) const;

private:
  struct Choice {
    std::vector<std::string> columns;
    std::vector<std::vector<std::string>> rows;
  };
  using ChosenRows = std::map<const Choice *, size_t>;

  void expand(std::string line, ChosenRows chosen, std::vector<std::string> &lines) const;

  ByName<Choice> choices;
  Choice *latest = nullptr;
};

} // namespace deploy::xdna::isa
