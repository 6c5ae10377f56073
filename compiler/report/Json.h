// What the report's two blocks of data share.
#pragma once

#include <nlohmann/json.hpp>

namespace deploy {

using Json = nlohmann::ordered_json;

/// An array of `describe(item)` for each item.
template <typename Range, typename Describe>
Json jsonArray(const Range &items, Describe describe) {
  Json array = Json::array();
  for (const auto &item : items)
    array.push_back(describe(item));
  return array;
}

/// ONNX does not enforce that names are UTF-8.
inline std::string toText(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

} // namespace deploy
