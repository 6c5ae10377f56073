// The name of a symbolic size that says how it follows from others.

#include "frontend/SizeExpression.h"

#include "frontend/Limits.h"
#include "support/Error.h"
#include "support/Text.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

namespace deploy::frontend {

std::optional<SizeExpression> SizeExpression::parse(std::string_view text) {
  // A hyphen is part of many names.
  if (text.find_first_of("+*") == text.npos && text.find(" - ") == text.npos)
    return std::nullopt;
  SizeExpression expression;
  expression.text = text;
  Term *term = &expression.terms.emplace_back();
  for (llvm::StringRef rest = text;; rest = rest.drop_front()) {
    llvm::StringRef word =
        rest.take_until([](char sign) { return llvm::is_contained({'+', '-', '*'}, sign); });
    rest = rest.drop_front(word.size());
    word = word.trim();
    if (word.empty() || !llvm::all_of(word, [](char sign) {
          return llvm::isAlnum(sign) || sign == '_' || sign == '.';
        }))
      return std::nullopt;
    if (uint32_t number = 0; llvm::to_integer(word, number, 10))
      term->factor *= number;
    else
      term->names.emplace_back(word);
    if (rest.empty())
      return expression;
    if (rest.front() != '*')
      term = &expression.terms.emplace_back(rest.front() == '-' ? -1 : 1);
  }
}

std::vector<std::string> SizeExpression::names() const {
  std::vector<std::string> all;
  for (const Term &term : terms)
    llvm::append_range(all, term.names);
  return all;
}

std::optional<int64_t>
SizeExpression::evaluate(const std::map<std::string, int64_t> &values) const {
  double sum = 0;
  for (auto [product, names] : terms) {
    for (const std::string &name : names) {
      if (!values.contains(name))
        return std::nullopt;
      product *= double(values.at(name));
    }
    sum += product;
  }
  if (!(sum >= 0 && sum <= kMaxTensorElements))
    throw InputError("the size {} comes to {}", quote(text), sum);
  return int64_t(sum);
}

} // namespace deploy::frontend
