// Reads the samples that a user gives, and fits each to one of a model's variants.
#include "runtime/check/GivenInputs.h"

#include "runtime/Ranges.h"
#include "runtime/check/TensorFiles.h"
#include "support/Error.h"
#include "support/Interrupt.h"
#include "support/Text.h"

#include <algorithm>
#include <set>

namespace deploy::runtime {
namespace {

namespace fs = std::filesystem;
using bundle::TensorInfo;

/// A sample may repeat the inputs that the bundle holds as constants, but not change them.
void dropFrozenInputs(TensorMap &inputs, const TensorMap &frozenInputs) {
  for (const auto &[name, frozen] : frozenInputs)
    if (auto given = inputs.extract(name);
        given &&
        (given.mapped().shape() != frozen.shape() ||
         !std::ranges::equal(given.mapped().convert(frozen.type()).bytes(), frozen.bytes())))
      throw InputError("the input {} differs from the value that was compiled into the bundle",
                       quote(name));
}

GivenInputs readSample(const SampleTarget &target, std::span<const fs::path> files) {
  std::vector<NamedTensor> arrays = readTensorFiles(files);
  const bundle::Variant &variant = target.manifest.variants.front();
  std::vector<TensorInfo> wanted = variant.inputs;
  if (arrays.size() == target.graphInputs.size() && arrays.size() > wanted.size()) {
    wanted.clear();
    for (const std::string &name : target.graphInputs)
      wanted.push_back({name});
  }
  TensorMap inputs = matchTensors(arrays, wanted, "input");
  for (const bundle::Binding &state : variant.state)
    inputs.erase(state.tensor.name);
  GivenInputs sample = fitInputs(target, std::move(inputs));
  sample.match = describeMatch(arrays, wanted, "input");
  return sample;
}

/// In the order of the files' names.
std::vector<GivenInputs> readFolder(const SampleTarget &target, const fs::path &folder) {
  static const std::set<fs::path> kExtensions = {".npz", ".npy", ".pb"};
  std::set<fs::path> files;
  std::error_code failure;
  for (const fs::path &file : fs::directory_iterator(folder, failure))
    if (kExtensions.contains(file.extension()) && !file.filename().string().starts_with('.'))
      files.insert(file);
  if (files.empty())
    throw InputError("{}: {}", printable(folder.string()),
                     failure ? failure.message() : "the folder holds no .npz, .npy or .pb file");
  std::vector<GivenInputs> samples;
  for (const fs::path &file : files) {
    throwIfInterrupted();
    std::string name = printable(file.string());
    try {
      samples.push_back(readSample(target, {&file, 1}));
    } catch (const InputError &error) {
      throw InputError("the sample {}: {}", name, error.what());
    }
    samples.back().description = name;
    samples.back().isInFolder = true;
  }
  return samples;
}

} // namespace

GivenInputs fitInputs(const SampleTarget &target, TensorMap tensors) {
  dropFrozenInputs(tensors, target.frozen);
  const bundle::Variant &variant = *planRuns(target.manifest, tensors).front().variant;
  // The reference computes in float32, but starts from what the model's own types can hold.
  for (const TensorInfo &input : variant.inputs) {
    try {
      tensors[input.name] = tensors[input.name].convert(input.type);
    } catch (const InputError &error) {
      throw InputError("the input {}: {}", quote(input.name), error.what());
    }
  }
  return {"the given inputs", size_t(&variant - target.manifest.variants.data()),
          std::move(tensors)};
}

std::vector<GivenInputs> readInputs(const SampleTarget &target, std::span<const fs::path> paths) {
  std::vector<GivenInputs> samples;
  std::vector<fs::path> files;
  for (const fs::path &path : paths) {
    if (std::error_code unreadable; fs::is_directory(path, unreadable))
      std::ranges::move(readFolder(target, path), std::back_inserter(samples));
    else
      files.push_back(path);
  }
  if (!files.empty())
    samples.push_back(readSample(target, files));
  return samples;
}

} // namespace deploy::runtime
