// String helpers that the table's reader and the assembler share.
#pragma once

#include <cctype>
#include <string_view>
#include <vector>

namespace deploy::xdna::isa {

inline constexpr std::string_view kBlanks = " \t\r";

inline bool isNameCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

inline std::string_view trim(std::string_view text) {
  size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos)
    return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

/// Removes and returns the longest prefix whose characters all pass `test`.
template <typename Test>
std::string_view takeWhile(std::string_view &text, Test test) {
  size_t size = 0;
  while (size < text.size() && test(text[size]))
    ++size;
  std::string_view prefix = text.substr(0, size);
  text.remove_prefix(size);
  return prefix;
}

/// Removes `c` from the front, if it is there.
inline bool take(std::string_view &text, char c) {
  if (!text.starts_with(c))
    return false;
  text.remove_prefix(1);
  return true;
}

inline std::string_view takeName(std::string_view &text) {
  return takeWhile(text, isNameCharacter);
}

/// Removes and returns the first blank-separated word.
inline std::string_view takeWord(std::string_view &text) {
  text = trim(text);
  std::string_view word = takeWhile(text, [](char c) { return kBlanks.find(c) == kBlanks.npos; });
  text = trim(text);
  return word;
}

/// Splits at every separator, and trims the pieces.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  do
    pieces.push_back(trim(takeWhile(text, [&](char c) { return c != separator; })));
  while (take(text, separator));
  return pieces;
}

inline std::string_view withoutComment(std::string_view line) {
  return line.substr(0, line.find("//"));
}

} // namespace deploy::xdna::isa
