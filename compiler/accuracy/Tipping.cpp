// How far a quantised model's outputs move when some of its roundings tip the other way.

#include "compiler/accuracy/Tipping.h"

#include "compiler/accuracy/Original.h"

#include <algorithm>

namespace deploy {

using runtime::ElementType;
using runtime::Tensor;

static Tensor roundToBf16(const Tensor &tensor) {
  return tensor.convert(ElementType::BFloat16).convert(ElementType::Float32);
}

/// Nothing if the value is no float32, or bf16 holds it exactly, as it does pixels.
static std::optional<double> tip(const std::string &name, const ModelSource &source,
                                 const CompileOptions &compiledWith,
                                 const bundle::Manifest &manifest, const runtime::SampleSet &set) {
  const bundle::Variant &variant = manifest.variants[set.variant];
  const runtime::Sample &sample = set.samples.front();
  runtime::TensorMap inputs = withInitialState(sample.inputs, variant), errors;
  runtime::Reference reference =
      openReference(source, compiledWith, manifest, {.exposed = {name}, .disturbed = {name}});
  const Tensor exact = reference.run(inputs).at(name);
  if (exact.type() != ElementType::Float32)
    return std::nullopt;
  Tensor rounded = roundToBf16(exact);
  if (std::ranges::equal(rounded.bytes(), exact.bytes()))
    return std::nullopt;
  if (inputs.contains(name)) {
    inputs[name] = rounded;
  } else {
    std::span error = (errors[name] = rounded).values<float>();
    std::ranges::transform(error, exact.values<float>(), error.begin(), std::minus());
  }
  double largest = 0;
  for (const runtime::Comparison &output :
       compareOutputs(variant.outputs, reference.run(inputs, errors), sample.expected, {}))
    largest = std::max(largest, output.relativeL2);
  return largest;
}

std::optional<double> measureTipping(const ModelSource &source, const CompileOptions &compiledWith,
                                     const bundle::Manifest &manifest,
                                     const runtime::SampleSet &set) {
  constexpr int kMostTrials = 2;
  int trials = 0;
  for (const bundle::Placement &placed : manifest.placement) {
    if (placed.device == bundle::NodeDevice::Folded ||
        (placed.op != "QuantizeLinear" && placed.op != "DynamicQuantizeLinear"))
      continue;
    Topology graph = readTopology(source);
    auto node = std::ranges::find(graph.nodes, placed.name, &Topology::Node::name);
    if (node == graph.nodes.end() || node->inputs.empty())
      break;
    std::optional<double> moved = tip(node->inputs.front(), source, compiledWith, manifest, set);
    if (moved || ++trials == kMostTrials)
      return moved;
  }
  return std::nullopt;
}

} // namespace deploy
