// Runs a bundle and compares it with ONNX Runtime on the model that it came from.
#pragma once

#include "runtime/check/CheckResult.h"

namespace deploy::runtime {

class Reference;

struct CheckOptions {
  std::string device; ///< As for Device::open.
  /// The tensor files (.npz, .npy, .pb) of one sample, and folders in which each such file is a
  /// sample. With none, plausible inputs are made for every variant.
  std::vector<std::filesystem::path> inputs;
  uint64_t seed = 0;
  Tolerance tolerance;
  /// In place of `device`.
  std::optional<Device> openDevice;
  /// In place of `inputs`.
  std::optional<TensorMap> tensors;
  /// Asks deploy::check, which has the compiler that this needs, for each layer's error too.
  bool layers = false;
  DeviceOptions deviceOptions;

  Device chosenDevice() const {
    return openDevice ? *openDevice : Device::open(device, deviceOptions);
  }
};

struct Sample {
  TensorMap inputs;
  TensorMap expected;
};

/// Samples for one variant, which are judged together. They run in a row, from the initial state.
struct SampleSet {
  std::string description;
  size_t variant = 0;
  std::vector<Sample> samples;
  bool isInformative = true;
  std::string match; ///< What `describeMatch` says of the files that it came from.
};

/// One set for each given sample, or else one for each variant. Throws InputError.
std::vector<SampleSet> makeSamples(const bundle::Manifest &manifest, Reference &reference,
                                   const CheckOptions &options);

/// To the reference, what the device keeps between runs is an input like any other.
TensorMap withInitialState(TensorMap inputs, const bundle::Variant &variant);

/// The outputs for each sample. Throws InputError or DeviceError.
std::vector<RunResult> runSamples(Session &session, const SampleSet &set);

/// Compares the results of `runSamples`.
OutputErrors judgeSamples(const bundle::Manifest &manifest, const SampleSet &set,
                          std::span<const RunResult> results, const Tolerance &tolerance);

} // namespace deploy::runtime
