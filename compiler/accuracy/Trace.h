// Each layer's error, alone and accumulated, from one more compile and two runs.
#pragma once

#include "compiler/accuracy/ProgressSpan.h"
#include "runtime/check/Check.h"

namespace deploy {

struct Trace {
  runtime::LayerErrors errors;
  /// For each layer whose result is float32 to the reference: its error alone, element by element,
  /// under the name of that result.
  runtime::TensorMap differences;
};

/// A bundle, and how it was made and checked.
struct TraceSubject {
  const ModelSource &source;
  const CompileOptions &options;
  const bundle::Manifest &manifest;
  /// The first of these samples is traced.
  const runtime::SampleSet &samples;
  /// What the bundle gives for that sample.
  const runtime::TensorMap &outputs;
};

/// Throws InputError, DeviceError or Interrupted.
Trace traceLayers(const TraceSubject &subject, const runtime::Device &device,
                  const runtime::Tolerance &tolerance, const ProgressSpan &stage);

} // namespace deploy
