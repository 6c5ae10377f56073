// The check of a bundle: by output, and then by layer.

#include "compiler/accuracy/Accuracy.h"
#include "compiler/accuracy/DecoderCheck.h"
#include "compiler/accuracy/Noise.h"
#include "compiler/accuracy/Original.h"
#include "compiler/accuracy/Tipping.h"
#include "compiler/accuracy/Trace.h"
#include "support/File.h"

namespace deploy {

runtime::CheckResult check(const ModelSource &source, const std::filesystem::path &bundle,
                           const CompileOptions &compiledWith,
                           const runtime::CheckOptions &options) {
  ProgressSpan job(compiledWith);
  if (bundle::Bundle opened(bundle); opened.manifest().decoding)
    return checkDecoder(source, opened, options, job);
  double outputsShare = options.layers ? 0.25 : 1;
  ProgressSpan outputs = job.part(0, outputsShare);
  outputs.part(0, 0.3, "running ONNX Runtime").report();
  runtime::Device device = options.chosenDevice();
  std::optional<runtime::Session> session(std::in_place, bundle, device);
  bundle::Manifest manifest = session->manifest();
  std::vector<runtime::SampleSet> sets = [&] {
    runtime::Reference reference = openReference(source, compiledWith, manifest);
    return makeSamples(manifest, reference, options);
  }();

  // The set to trace is the first that fails, if any does.
  runtime::CheckResult result = {device.name(), options.tolerance};
  const runtime::SampleSet *traced = nullptr;
  runtime::TensorMap tracedOutputs;
  for (const runtime::SampleSet &set : sets) {
    outputs.part(0.3, 1, "running the bundle").report(double(result.runs.size()) / sets.size());
    std::vector<runtime::RunResult> runs = runSamples(*session, set);
    bool hasPassed = result.passed();
    result.runs.push_back(judgeSamples(manifest, set, runs, options.tolerance));
    if (hasPassed)
      refuseNoise(source, compiledWith, manifest, set, result.runs.back(), options.tolerance);
    if (!traced || (hasPassed && !result.passed()))
      result.runs.back().tippedL2 = measureTipping(source, compiledWith, manifest, set);
    if (!traced || (hasPassed && !result.passed()))
      std::tie(traced, tracedOutputs) = std::pair(&set, runs.front().outputs);
  }
  session.reset();
  if (options.layers)
    result.layers = traceLayers({source, compiledWith, manifest, *traced, tracedOutputs}, device,
                                options.tolerance, job.part(outputsShare, 1, "checking each layer"))
                        .errors;
  return result;
}

bool passesWithHighPrecision(const ModelSource &source, const CompileOptions &compiledWith,
                             const runtime::CheckOptions &options) try {
  ProgressSpan job(compiledWith);
  CompileOptions high = job.part(0, 0.5, "trying high precision").forCompile(compiledWith);
  high.precision = Precision::High;
  TemporaryFolder folder;
  compile(source, folder.path() / "high.npu", high);
  high.progress = job.part(0.5, 1, "trying high precision").forCompile(compiledWith).progress;
  return check(source, folder.path() / "high.npu", high, options).passed();
} catch (const InputError &) {
  // It is too large, or its only failures are those of random numbers.
  return false;
}

} // namespace deploy
