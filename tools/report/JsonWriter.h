// LLVM's JSON stream, made safe for a model's names and for numbers that JSON lacks.
#pragma once

#include "llvm/Support/JSON.h"

#include <cmath>
#include <format>

namespace deploy {

class JsonWriter : public llvm::json::OStream {
public:
  using OStream::OStream;

  void put(std::string_view text) {
    value(llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text));
  }
  void put(std::integral auto number) { value(number); }
  void put(double number) {
    if (std::isfinite(number))
      rawValue(std::format("{}", number));
    else
      value(std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
  }
  template <typename T>
  void put(const std::vector<T> &items) {
    array([&] {
      for (const T &item : items)
        put(item);
    });
  }

  template <typename T>
  void field(llvm::StringRef key, const T &contents) {
    attributeBegin(key);
    put(contents);
    attributeEnd();
  }

  /// An array with an object for each item, whose fields `describe(item)` writes.
  template <typename Range, typename Describe>
  void objects(llvm::StringRef key, const Range &items, Describe describe) {
    attributeArray(key, [&] {
      for (const auto &item : items)
        object([&] { describe(item); });
    });
  }
};

/// One object, whose fields `describe(writer)` writes.
template <typename Describe>
std::string writeJsonObject(Describe describe) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  JsonWriter json(stream);
  json.object([&] { describe(json); });
  return text;
}

} // namespace deploy
