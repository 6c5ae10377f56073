// The compiler's options, as a manifest records them.
#pragma once

#include "bundle/Manifest.h"

namespace deploy::runtime {

/// What the manifest records for an option. A bundle of an earlier release may lack it, and it then
/// has its default.
template <typename Value = std::vector<std::string>>
Value optionOf(const bundle::Manifest &manifest, const std::string &name) {
  auto option = manifest.options.find(name);
  const Value *value =
      option == manifest.options.end() ? nullptr : std::get_if<Value>(&option->second);
  return value ? *value : Value();
}

/// For each input that --state names, its output.
inline std::map<std::string, std::string> statePairsOf(const bundle::Manifest &manifest) {
  std::map<std::string, std::string> pairs;
  for (const std::string &pair : optionOf(manifest, "state")) {
    size_t sign = pair.find('=');
    pairs.emplace(pair.substr(0, sign), pair.substr(sign + 1));
  }
  return pairs;
}

} // namespace deploy::runtime
