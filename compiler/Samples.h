// Gives each function the samples that its precision is chosen with.
#pragma once

#include "compiler/Draft.h"
#include "frontend/Model.h"
#include "runtime/check/Reference.h"

namespace deploy {

struct SampleSources {
  const frontend::Model &model;
  const Draft &draft;
  /// The inputs that have become constants.
  const runtime::TensorMap &frozen;
  /// As CompileOptions::samples.
  std::span<const std::filesystem::path> files;
  /// The variants before it are another model's, and get no samples.
  size_t firstVariant = 0;
  /// As KnownInputs::seen.
  runtime::TensorMap seen;
};

runtime::InputHints findHints(const frontend::Model &model);

/// ONNX Runtime on the part of a model that computes some `values`, unless it cannot run that.
std::optional<runtime::Reference> openPart(const frontend::Model &model,
                                           const std::set<std::string> &values,
                                           const runtime::TensorMap &frozen);

/// The inputs of the first sample, for the last variant that has one.
std::optional<runtime::TensorMap> firstSample(const SampleSources &sources);

/// Sets `array.samples`. A variant for which none are given gets generated ones, and ONNX Runtime
/// computes the arguments that are not the model's inputs. Throws InputError for a given sample
/// that does not suit the model.
void attachSamples(mlir::ModuleOp module, const SampleSources &sources);

} // namespace deploy
