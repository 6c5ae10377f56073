// Rung 12: two small networks as the compiler wrote them. networks.py renews them.
#include "bundle/Manifest.h"
#include "runtime/selftest/EdgeValues.h"
#include "runtime/selftest/NetworkFiles.h"
#include "support/File.h"

#include <algorithm>

namespace deploy::selftest {
namespace {

/// Each is one dispatch, with inputs of bf16 and no border that is not zero.
Trial network(std::string_view name) {
  const auto read = [&](std::string_view file) {
    const auto contents =
        std::ranges::find(kNetworkFiles, std::format("{}/{}", name, file), &NetworkFile::path)
            ->contents;
    return Bytes(contents.begin(), contents.end());
  };
  const bundle::Manifest manifest = bundle::parseManifest(asText(read(bundle::kManifestFile)));
  const auto &step = std::get<bundle::NpuStep>(manifest.variants.front().steps.front());
  Trial trial = {.xclbin = read(bundle::kXclbinFile), .streams = {read(step.streams.front().file)}};
  for (size_t index = 0; index < trial.buffers.size(); ++index) {
    const bundle::Buffer &plan = manifest.buffers[index];
    if (!plan.file.empty())
      trial.buffers[index] = read(plan.file);
    trial.buffers[index].resize(plan.bytes, index == kOutputBuffer ? kPoisonByte : 0);
  }
  trial.buffers[kInputBuffer] =
      edgeValues(Lanes::Bf16, Values::Ordinary, 0, trial.buffers[kInputBuffer].size());
  return trial;
}

} // namespace

Probes networkProbes() {
  Probes probes;
  for (const char *name : {"convolution", "transformer"}) {
    probes.push_back({Rung::Networks, std::format("a {} with --conservative", name),
                      [=] { return network(std::format("{}-conservative", name)); }});
    probes.push_back({Rung::Networks, std::format("a {}", name), [=] { return network(name); },
                      /*isAvoidable=*/true});
  }
  return probes;
}

} // namespace deploy::selftest
