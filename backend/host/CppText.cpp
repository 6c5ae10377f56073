// Identifiers are in lower case, which keeps them clear of nearly all macros.
#include "backend/host/CppText.h"

#include <cctype>
#include <format>

namespace deploy::backend {

static bool isReserved(const std::string &word) {
  constexpr std::string_view kKeywordsAndMacros =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t "
      "char16_t char32_t class co_await co_return co_yield compl concept const const_cast "
      "consteval constexpr constinit continue decltype default delete do double dynamic_cast else "
      "enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
      "register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid typename "
      "typeof union unsigned using virtual void volatile wchar_t while xor xor_eq "
      "errno linux math_errhandling sched_priority stderr stdin stdout unix ";
  return kKeywordsAndMacros.find(' ' + word + ' ') != std::string_view::npos;
}

std::string Identifiers::claim(std::string_view name) {
  std::string stem;
  for (unsigned char character : name) {
    if (character < 0x80 && std::isalnum(character))
      stem += static_cast<char>(std::tolower(character));
    else if (!stem.empty() && stem.back() != '_')
      stem += '_';
  }
  if (stem.empty() || std::isdigit(stem.front()) || isReserved(stem))
    stem.insert(0, "t_");
  if (stem.back() == '_')
    stem.pop_back();
  std::string identifier = stem;
  for (int copy = 2; isReserved(identifier) || !taken.insert(identifier).second; ++copy)
    identifier = std::format("{}_{}", stem, copy);
  return identifier;
}

std::string stringLiteral(std::string_view text) {
  std::string literal = "\"";
  for (unsigned char character : text) {
    // An octal escape has a fixed length, so what follows cannot join it. '?' could start a
    // trigraph.
    bool isPlain = character >= ' ' && character <= '~' && character != '"' && character != '\\' &&
                   character != '?';
    literal +=
        isPlain ? std::string(1, static_cast<char>(character)) : std::format("\\{:03o}", character);
  }
  return literal + '"';
}

} // namespace deploy::backend
