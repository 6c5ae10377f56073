// No transfer's shape depends on data, so the streams run on zeros and without the CPU's steps.
#include "compiler/Audit.h"

#include "emulator/Emulator.h"
#include "xdna/formats/Xclbin.h"

namespace deploy {
namespace {

using Bytes = std::vector<uint8_t>;

std::vector<std::string> streamFiles(const bundle::Manifest &manifest) {
  std::vector<std::string> files;
  for (const bundle::Variant &variant : manifest.variants)
    for (const bundle::Step &step : variant.steps)
      if (const auto *npuStep = std::get_if<bundle::NpuStep>(&step))
        for (const bundle::Stream &stream : npuStep->streams)
          files.push_back(stream.file);
  return files;
}

std::vector<Bytes> initialBuffers(const bundle::Bundle &bundle) {
  std::vector<Bytes> buffers;
  for (const bundle::Buffer &plan : bundle.manifest().buffers)
    buffers.emplace_back(plan.file.empty() ? Bytes() : bundle.read(plan.file)).resize(plan.bytes);
  return buffers;
}

} // namespace

emulator::Uses audit(const bundle::Bundle &bundle) {
  const std::vector<std::string> files = streamFiles(bundle.manifest());
  if (files.empty())
    return {};

  const Bytes design = bundle.read(bundle::kXclbinFile);
  const xdna::Cdo configuration = xdna::readConfiguration(design);
  emulator::Uses uses = emulator::operationsOf(configuration);
  uses.merge(emulator::instructionsOf(configuration));

  emulator::Emulator npu;
  npu.load(design);
  std::vector<Bytes> buffers = initialBuffers(bundle);
  const std::vector<std::span<uint8_t>> arguments(buffers.begin(), buffers.end());
  for (const std::string &file : files) {
    const Bytes bytes = bundle.read(file);
    const xdna::InstructionStream stream = xdna::readInstructionStream(bytes);
    uses.merge(emulator::operationsOf(stream));
    uses.merge(emulator::instructionsOf(stream));
    uses.merge(npu.run(bytes, arguments).features);
  }
  return uses;
}

} // namespace deploy
