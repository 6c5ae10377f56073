// The target for manifest.json. The runtime trusts a manifest once it has been parsed.
#include "bundle/Manifest.h"
#include "runtime/Convert.h"
#include "runtime/Tensor.h"
#include "support/File.h"
#include "test-cases/fuzz/Target.h"

namespace deploy::fuzz {
namespace {

using namespace bundle;

constexpr size_t kMaxAllocatedBytes = 1 << 16;

/// Reads the tensor from a buffer of just the manifest's size, as the runtime would.
void readBinding(const Manifest &manifest, const Binding &binding) {
  const auto &[name, type, shape] = binding.tensor;
  uint64_t bytes = manifest.buffer(binding.buffer).bytes;
  if (bytes > kMaxAllocatedBytes || elementCount(shape) > kMaxAllocatedBytes)
    return;
  Bytes buffer(bytes);
  runtime::Tensor tensor(type, shape);
  runtime::convertElements(shape, buffer.data() + binding.offsetBytes,
                           {binding.storage, binding.strides}, tensor.bytes().data(),
                           {type, denseStrides(shape)});
}

void parseManifestFile(std::span<const uint8_t> file) {
  Manifest manifest = parseManifest(asText(file));
  for (const auto &[name, digest] : manifest.sha256)
    require((std::filesystem::path("bundle") / name).lexically_normal() == "bundle/" + name,
            "every file lies within the bundle");
  for (const Variant &variant : manifest.variants)
    for (const Step &step : variant.steps)
      if (const auto *npu = std::get_if<NpuStep>(&step))
        for (const auto *bindings : {&npu->inputs, &npu->outputs, &variant.state})
          for (const Binding &binding : *bindings)
            readBinding(manifest, binding);
  std::string json = toJson(manifest);
  require(toJson(parseManifest(json)) == json, "a manifest is read back as it was written");
}

/// Without their indentation, which would take up most of the mutations.
std::vector<Bytes> manifestSeeds() {
  std::vector<Bytes> files = {releasedFile("bundle/manifest.json"),
                              readFile(DEPLOY_SOURCE_DIR "/bundle/test/manifest-format-1.json")};
  for (Bytes &file : files)
    std::erase_if(file, [](uint8_t byte) { return byte == ' ' || byte == '\n'; });
  return files;
}

} // namespace

Target manifestTarget() { return {"manifest", parseManifestFile, manifestSeeds}; }

} // namespace deploy::fuzz
