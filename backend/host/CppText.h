// Turns names from a model, which may hold any bytes, into C++ identifiers and literals.
#pragma once

#include <set>
#include <string>
#include <string_view>

namespace deploy::backend {

/// Hands out lower-case identifiers that are neither reserved nor handed out before.
class Identifiers {
public:
  std::string claim(std::string_view name);

private:
  std::set<std::string> taken;
};

std::string stringLiteral(std::string_view text);

} // namespace deploy::backend
