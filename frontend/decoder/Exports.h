// The files of an exported decoder, and how they belong together.
//
// Optimum writes a decoder for the first step and one with a past, or both merged in an If. An
// encoder lies beside them in a file of its own.
#pragma once

#include <filesystem>
#include <optional>

namespace deploy::frontend {

struct Model;

/// The input by which a merged model chooses its branch.
constexpr const char *kBranchInput = "use_cache_branch";

/// Makes a merged model one of its two branches, and says whether it was merged.
bool takeBranch(Model &model, bool hasPast);

/// The name that a decoder's file would have if it were the given part, such as "encoder_model".
/// Nothing unless it has a decoder's name.
std::optional<std::filesystem::path> pathOfPart(const std::filesystem::path &decoder,
                                                std::string_view part);

} // namespace deploy::frontend
