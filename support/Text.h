// Names from a user's files, made safe for a terminal.
#pragma once

#include <bit>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>

namespace deploy {

struct Character {
  char32_t code = 0;
  size_t bytes = 0; ///< 0 if there is no character.
};

/// The character that `text` starts with, if that is well-formed UTF-8.
inline Character firstCharacter(std::string_view text) {
  if (text.empty())
    return {};
  auto lead = static_cast<unsigned char>(text.front());
  size_t bytes = std::countl_one(lead);
  if (bytes == 0)
    return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size())
    return {};
  char32_t code = lead & 0x7F >> bytes;
  for (char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80)
      return {};
    code = code << 6 | (next & 0x3F);
  }
  bool isOverlong = code < (bytes == 2 ? 0x80U : bytes == 3 ? 0x800U : 0x10000U);
  bool isSurrogate = code >= 0xD800 && code <= 0xDFFF;
  return isOverlong || isSurrogate || code > 0x10FFFF ? Character{} : Character{code, bytes};
}

/// `text` with `\xNN` for each byte that is not UTF-8, and an escape for each `unwanted` character.
inline std::string escaped(std::string_view text, bool (*unwanted)(char32_t)) {
  std::string result;
  while (!text.empty()) {
    auto [code, bytes] = firstCharacter(text);
    uint32_t number = bytes == 0 ? static_cast<unsigned char>(text.front()) : code;
    if (bytes != 0 && !unwanted(code))
      result += text.substr(0, bytes);
    else
      result +=
          number <= 0xFF ? std::format("\\x{:02x}", number) : std::format("\\u{:04x}", number);
    text.remove_prefix(bytes == 0 ? 1 : bytes);
  }
  return result;
}

/// `text` as UTF-8 without control characters, nor those that break a line or turn it around.
inline std::string printable(std::string_view text) {
  return escaped(text, [](char32_t code) {
    return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
  });
}

/// `printable(name)` in double quotes.
inline std::string quote(std::string_view name) { return '"' + printable(name) + '"'; }

/// `word` as it must be typed in a shell.
inline std::string shellWord(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-=./:,";
  if (word.find_first_not_of(kPlain) == std::string_view::npos)
    return std::string(word);
  std::string quoted = "'";
  for (char character : printable(word))
    quoted += character == '\'' ? std::string("'\\''") : std::string(1, character);
  return quoted + "'";
}

/// `describe(item)` for each item, with commas between.
template <typename Range, typename Describe>
std::string joinWithCommas(const Range &items, Describe describe) {
  std::string text;
  const char *separator = "";
  for (const auto &item : items) {
    text += separator + std::string(describe(item));
    separator = ", ";
  }
  return text;
}

} // namespace deploy
