// A bundle that is loaded on a device and ready to run.
#pragma once

#include "bundle/Bundle.h"
#include "runtime/Device.h"
#include "support/Error.h"

#include <chrono>
#include <filesystem>

namespace deploy::runtime {

using bundle::TensorInfo;

struct RunOptions {
  /// Leaves the outputs in device memory.
  bool outputsOnDevice = false;
};

struct RunStatistics {
  int dispatches = 0;
  double deviceUs = 0;     ///< All dispatches, with their launch costs.
  bool isEstimate = false; ///< Whether `deviceUs` comes from the emulator's clock.
  double cpuUs = 0;        ///< CPU segments.
  double hostUs = 0;       ///< Conversion and layout of the dispatches' tensors.
  double wallUs = 0;
};

struct RunResult {
  TensorMap outputs;
  RunStatistics statistics;
};

/// A wait ended before its run did. The run goes on, and can be waited for again.
class TimeoutError : public DeviceError {
public:
  using DeviceError::DeviceError;
};

/// A run that was submitted. Dropping it does not cancel the run.
class PendingRun {
public:
  /// Whether the run has ended, well or not.
  bool poll() const;
  /// The result, or the run's error rethrown.
  RunResult wait() const;
  /// The same, or TimeoutError.
  RunResult wait(std::chrono::milliseconds timeout) const;

private:
  friend class Session;
  struct State;
  explicit PendingRun(std::shared_ptr<State> state) : state(std::move(state)) {}

  std::shared_ptr<State> state;
};

/// Any thread may call a session; its runs take turns. After a DeviceError it can run again.
class Session {
public:
  /// Loads the bundle, and sends its weights to the device. Throws InputError or DeviceError.
  explicit Session(const std::filesystem::path &bundle, const Device &device = Device::open());
  /// The same for a bundle that is open, or in memory. It need not outlive the call.
  explicit Session(const bundle::Bundle &bundle, const Device &device = Device::open());
  Session(Session &&) noexcept;
  Session &operator=(Session &&) noexcept;
  /// Waits for the runs that were submitted.
  ~Session();

  const Device &device() const;
  const bundle::Manifest &manifest() const;
  /// The inputs and outputs of the first variant, in the graph's order.
  const std::vector<TensorInfo> &inputs() const;
  const std::vector<TensorInfo> &outputs() const;

  /// Runs the variant that has the inputs' shapes, or within the bundle's ranges those that can
  /// take them. An input of another type is converted as by Tensor::convert. Throws InputError or
  /// DeviceError.
  RunResult run(const TensorMap &inputs, const RunOptions &options = {});

  /// Checks the inputs' names and shapes, queues the run and returns. Leave the inputs' elements
  /// unchanged until it ends.
  PendingRun submit(const TensorMap &inputs, const RunOptions &options = {});

  /// Puts the state that the model keeps between runs back to its initial value.
  void resetState();

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace deploy::runtime
