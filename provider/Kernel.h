// What the host calls to run a group of nodes that the provider took.

#pragma once

#include "provider/HostGraph.h"
#include "provider/Settings.h"

namespace deploy::provider {

/// Any thread may call one.
class Kernel : public OrtNodeComputeInfo {
public:
  /// One that compiles each shape when it comes. These throw InputError or DeviceError.
  static std::unique_ptr<Kernel> forAnySize(Ort::ConstNode fused, HostGraph graph,
                                            const std::string &name,
                                            const ModelSessionOptions &options,
                                            const runtime::Device &device);
  static std::unique_ptr<Kernel> forBundle(Ort::ConstNode fused, const bundle::Bundle &bundle,
                                           const runtime::Device &device);

  Kernel(const Kernel &) = delete;
  Kernel &operator=(const Kernel &) = delete;
  virtual ~Kernel() = default;

protected:
  explicit Kernel(Ort::ConstNode fused);
  virtual runtime::RunResult run(runtime::TensorMap inputs) = 0;

  /// In the order in which the host passes them.
  std::vector<std::string> inputNames, outputNames;

private:
  void compute(Ort::KernelContext context);

  std::vector<std::optional<bundle::ElementType>> outputTypes;
};

} // namespace deploy::provider
