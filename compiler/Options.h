// The compiler's options as text: as the command and the provider take them, and a manifest records
// them.
#pragma once

#include "compiler/Compile.h"
#include "runtime/Tensor.h"

namespace deploy {

/// Each adds the argument of its flag, and throws InputError if that is malformed or contradicts an
/// earlier one.
void parseDim(std::string_view argument, CompileOptions &options);
void parseShape(std::string_view argument, CompileOptions &options);
void parsePin(std::string_view argument, CompileOptions &options);
/// "auto" is the caller's to handle.
void parsePrecision(std::string_view argument, CompileOptions &options);

/// Whether they give sizes, or data that has sizes.
bool fixesSizes(const CompileOptions &options);

/// What Manifest::options holds of them.
std::map<std::string, bundle::OptionValue> describe(const CompileOptions &options);

/// The value of a pinned input. Throws InputError.
runtime::Tensor makePinned(const bundle::TensorInfo &input, const std::vector<double> &values);
/// With `describe`, this lets `pinnedInputsOf` make them again.
void recordPinnedInputs(bundle::Manifest &manifest, const runtime::TensorMap &pinned);
runtime::TensorMap pinnedInputsOf(const bundle::Manifest &manifest);

} // namespace deploy
