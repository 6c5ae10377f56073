// The provider of one session of the host's.

#pragma once

#include "provider/Kernel.h"

namespace deploy::provider {

class Provider : public OrtEp {
public:
  /// Without a device in the settings it takes no node. Throws InputError or DeviceError.
  Provider(Settings settings, const Ort::Logger &logger);

private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo *claims);
  std::unique_ptr<Kernel> compile(Ort::ConstGraph graph, Ort::ConstNode fused, Ort::Node &context);

  Settings settings;
  std::optional<runtime::Device> device;
  bool hasCompiled = false;
  /// The host passes over an error in choosing nodes, so one that must fail the session waits here.
  std::exception_ptr refusal;
};

} // namespace deploy::provider
