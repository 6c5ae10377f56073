// The name of a symbolic size that says how it follows from others, as "past_length + 1" does.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace deploy::frontend {

/// Names and whole numbers, joined by +, - and *.
class SizeExpression {
public:
  /// Nothing for any other text, and for a plain name.
  static std::optional<SizeExpression> parse(std::string_view text);

  std::vector<std::string> names() const;
  /// Nothing if a name has no value. Throws InputError if the result is no size.
  std::optional<int64_t> evaluate(const std::map<std::string, int64_t> &values) const;

private:
  struct Term {
    double factor = 1;
    std::vector<std::string> names;
  };
  std::string text;
  std::vector<Term> terms;
};

} // namespace deploy::frontend
