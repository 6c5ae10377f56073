// Runs the reference twice, which also finds random nodes in subgraphs and in other domains.

#include "compiler/accuracy/Noise.h"

#include "compiler/accuracy/Original.h"
#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>

namespace deploy {

void refuseNoise(const ModelSource &source, const CompileOptions &compiledWith,
                 const bundle::Manifest &manifest, const runtime::SampleSet &set,
                 const runtime::OutputErrors &errors, const runtime::Tolerance &tolerance) {
  std::vector<std::string> failing;
  for (const runtime::Comparison &output : errors.outputs)
    if (!output.passed())
      failing.push_back(output.name);
  // Only the CPU draws random numbers.
  if (failing.empty() || std::ranges::count(manifest.placement, bundle::NodeDevice::Cpu,
                                            &bundle::Placement::device) == 0)
    return;

  const std::string first = failing.front();
  runtime::Reference reference = openReference(source, compiledWith, manifest);
  for (const runtime::Sample &sample : set.samples) {
    runtime::TensorMap inputs = withInitialState(sample.inputs, manifest.variants[set.variant]);
    runtime::TensorMap once = reference.run(inputs), again = reference.run(inputs);
    std::erase_if(failing, [&](const std::string &name) {
      return !std::ranges::equal(once[name].bytes(), again[name].bytes()) &&
             !compare(name, again[name], once[name], tolerance).passed();
    });
  }
  if (failing.empty())
    throw InputError("the output {} cannot be checked, since the model draws random numbers: "
                     "ONNX Runtime itself gives another result on each run. Export the model with "
                     "its noise as an input, or set the noise's scale to zero in --inputs",
                     quote(first));
}

} // namespace deploy
