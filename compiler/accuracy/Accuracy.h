// Finds and fixes lost accuracy: the check by output and by layer, and automatic precision.
// docs/accuracy.md describes the methods.
#pragma once

#include "compiler/Compile.h"
#include "runtime/check/Check.h"

namespace deploy {

/// Runs a bundle and compares it with ONNX Runtime on `source`. To check by layer it compiles the
/// model once more, with the options that made the bundle. Their `progress` is told of every step.
/// Throws InputError, DeviceError or Interrupted.
runtime::CheckResult check(const ModelSource &source, const std::filesystem::path &bundle,
                           const CompileOptions &compiledWith,
                           const runtime::CheckOptions &options);

/// Whether the same check passes for a bundle that has high precision. Throws as `check` does.
bool passesWithHighPrecision(const ModelSource &source, const CompileOptions &compiledWith,
                             const runtime::CheckOptions &options);

/// The options that made a bundle, but for `freeze` and `samples`, whose files it does not record,
/// and for those that change no result. Throws InputError.
CompileOptions recordedOptions(const bundle::Manifest &manifest);

struct PrecisionChoice {
  /// To append to CompileOptions::precise. Empty if none is needed, or if none would do.
  std::vector<std::string> nodes;
  /// Whether the outputs pass with these nodes raised. If not, they fail with every layer raised.
  bool meetsTolerance = true;
  size_t raisedLayers = 0;
  size_t layerCount = 0;
  /// The device's time with no layer, these and all raised. The last is 0 if it was not tried.
  double defaultUs = 0;
  double chosenUs = 0;
  double highUs = 0;
  /// The fewest layers that passed, and their time. They are not chosen if more are faster.
  size_t fewestLayers = 0;
  double fewestUs = 0;
  bool isEstimate = true;
  int compiles = 0;
  /// The last node of each layer that is raised, in the order in which they run.
  std::vector<std::string> layers;
  /// What still fails with every layer raised.
  std::vector<runtime::Comparison> failures;
};

/// Finds few layers that, with high precision, make the outputs meet the tolerance on the samples.
/// It writes no bundle. Throws InputError, DeviceError or Interrupted.
PrecisionChoice choosePrecision(const ModelSource &source, const CompileOptions &options,
                                const runtime::CheckOptions &samples);

/// What was raised, and what that costs.
void printPrecisionChoice(std::ostream &out, const PrecisionChoice &choice);

} // namespace deploy
