// Runs a bundle and compares it with ONNX Runtime on the model that it came from.
#pragma once

#include "runtime/Session.h"
#include "runtime/check/Compare.h"

namespace deploy::runtime {

struct CheckOptions {
  std::string device; ///< As for Device::open.
  /// Tensor files (.npz, .npy, .pb). With none, plausible inputs are made for every variant.
  std::vector<std::filesystem::path> inputs;
  uint64_t seed = 0;
  Tolerance tolerance;
};

/// Prints the device, its time and each output's errors to `out`, and returns the errors.
/// Throws InputError or DeviceError.
std::vector<Comparison> checkBundle(const std::filesystem::path &bundle,
                                    const std::filesystem::path &model, const CheckOptions &options,
                                    std::ostream &out);

/// One line: the dispatches and the device's time, marked if it is an estimate.
std::string describeRun(const RunStatistics &statistics);

} // namespace deploy::runtime
