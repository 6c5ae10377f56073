// Finds the files that hold a model's weights, since a cache's key must cover them.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace deploy::python {

/// The locations as the model spells them. Nothing if `model` is not a serialised model.
std::optional<std::set<std::string>> externalFiles(std::string_view model);

} // namespace deploy::python
