// Holds a bundle's resources on a device and runs its steps. This is not public API.
#pragma once

#include "bundle/Bundle.h"
#include "runtime/OnnxSession.h"
#include "runtime/Residence.h"
#include "runtime/Session.h"

namespace deploy::runtime {

/// Throws InputError unless the inputs have just these names.
void checkInputNames(const std::vector<TensorInfo> &wanted, const TensorMap &inputs);

/// The variant whose inputs have these names and shapes. Throws InputError if there is none.
const bundle::Variant &selectVariant(const bundle::Manifest &manifest, const TensorMap &inputs);

/// Throws InputError if ONNX Runtime refuses the step's model. It copies the weights from `data`,
/// or maps them if given the bundle's `folder`, so that all steps share them.
OnnxSession openCpuStep(const bundle::CpuStep &step, std::span<const uint8_t> model,
                        std::span<const uint8_t> data, const std::filesystem::path &folder = {});

/// One thread at a time.
class Executor {
public:
  /// Executors that share a residence must take turns, and can have neither state nor scalars.
  Executor(const bundle::Bundle &bundle, std::shared_ptr<Residence> residence);
  Executor(const bundle::Bundle &bundle, std::shared_ptr<Driver> driver)
      : Executor(bundle, std::make_shared<Residence>(std::move(driver))) {}
  Executor(const bundle::Bundle &bundle, const Device &device) : Executor(bundle, device.driver) {}

  static std::shared_ptr<Residence> newResidence(const Device &device) {
    return std::make_shared<Residence>(device.driver);
  }

  /// `variant` is the one that `selectVariant` gives for `inputs`.
  RunResult run(const bundle::Variant &variant, const TensorMap &inputs);

  /// The parts of `run`, for a caller that looks at the values between steps.
  TensorMap initialValues(const bundle::Variant &variant, const TensorMap &inputs) const;
  void runStep(const bundle::Step &step, TensorMap &values, RunStatistics &statistics);

  void resetState();
  /// Zeroes the rows from `first` to before `end` in each matrix of a tensor of rank 3.
  void clearRows(const bundle::Binding &state, int64_t first, int64_t end);

  /// Empty for a bundle that is wholly on the CPU.
  std::span<const std::unique_ptr<DeviceBuffer>> deviceBuffers() const {
    return tenant ? residence->buffers() : std::span<const std::unique_ptr<DeviceBuffer>>();
  }

private:
  void loadConstants(const bundle::Bundle &bundle);
  void loadCpuSteps(const bundle::Bundle &bundle);
  void loadNpuSteps(const bundle::Bundle &bundle);

  void runOnNpu(const bundle::NpuStep &step, TensorMap &values, RunStatistics &statistics);
  void patch(const bundle::NpuStep &step, const bundle::RunTimeScalar &scalar,
             const Tensor &tensor);
  double dispatch(const bundle::Stream &stream);
  void write(const bundle::Binding &binding, const Tensor &tensor);
  Tensor read(const bundle::Binding &binding);
  DeviceBuffer &buffer(bundle::BufferId id) { return residence->buffer(id); }

  // These three are keyed by file name, so that variants share what they have in common.
  std::map<std::string, Bytes> constants;
  std::map<std::string, OnnxSession> cpuSessions;
  std::map<std::string, size_t> streamIndices;
  /// The value that each scalar's words hold, by its step's first stream and its name.
  std::map<std::pair<std::string, std::string>, int64_t> patched;

  std::shared_ptr<Residence> residence;
  std::unique_ptr<Residence::Tenant> tenant;
};

} // namespace deploy::runtime
