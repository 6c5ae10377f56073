// A model that runs on inputs of any size: each new shape is compiled when it comes.
#pragma once

#include "compiler/Compile.h"
#include "runtime/Session.h"

namespace deploy {

struct ModelSessionOptions {
  /// Nothing in them may fix sizes or state.
  CompileOptions compile;
  /// Whether to look for a shape in the compile cache first, and to keep it there.
  bool usesCache = true;
  /// Beyond these, the shape that was used longest ago leaves the device.
  size_t keptShapes = 32;
  /// Is told of each compile, and of what runs on the CPU and why. It must not throw.
  std::function<void(bool isWarning, const std::string &message)> log;
};

/// All shapes share one hardware context, and the weights on the device. Any thread may call a
/// session; its runs take turns.
class ModelSession {
public:
  /// Reads the model, and compiles nothing yet. Throws InputError or DeviceError.
  explicit ModelSession(const ModelSource &source, const ModelSessionOptions &options = {},
                        const runtime::Device &device = runtime::Device::open());
  ModelSession(ModelSession &&) noexcept;
  ModelSession &operator=(ModelSession &&) noexcept;
  ~ModelSession();

  /// As the model declares them. A size that is open is -1, and a type that is left out float32.
  const std::vector<bundle::TensorInfo> &inputs() const;
  const std::vector<bundle::TensorInfo> &outputs() const;

  const bundle::ModelMetadata &metadata() const;

  /// A shape that cannot be compiled runs on the CPU, with a warning, unless `npuOnly` is set.
  /// Throws InputError or DeviceError.
  runtime::RunResult run(const runtime::TensorMap &inputs);

private:
  struct Impl;
  std::unique_ptr<Impl> impl;
};

} // namespace deploy
