// Names from a user's files, made safe for a terminal.
#pragma once

#include <format>
#include <string>
#include <string_view>

namespace deploy {

/// `text` with its control characters written as `\xNN`.
inline std::string printable(std::string_view text) {
  std::string result;
  for (size_t index = 0; index < text.size(); ++index) {
    auto byte = static_cast<unsigned char>(text[index]);
    // U+0080 to U+009F are control characters too.
    bool isC1 = byte == 0xC2 && index + 1 < text.size() && (text[index + 1] & 0xE0) == 0x80;
    if (isC1)
      byte = static_cast<unsigned char>(text[++index]);
    if (isC1 || byte < 0x20 || byte == 0x7F)
      result += std::format("\\x{:02x}", byte);
    else
      result += text[index];
  }
  return result;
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
