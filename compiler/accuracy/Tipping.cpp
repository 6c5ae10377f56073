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

std::optional<double> measureTipping(const ModelSource &source, const CompileOptions &compiledWith,
                                     const bundle::Manifest &manifest,
                                     const runtime::SampleSet &set) {
  auto first = std::ranges::find_if(manifest.placement, [](const bundle::Placement &node) {
    return node.device != bundle::NodeDevice::Folded &&
           (node.op == "QuantizeLinear" || node.op == "DynamicQuantizeLinear");
  });
  if (first == manifest.placement.end())
    return std::nullopt;
  Topology graph = readTopology(source);
  auto node = std::ranges::find(graph.nodes, first->name, &Topology::Node::name);
  if (node == graph.nodes.end() || node->inputs.empty())
    return std::nullopt;
  const std::string &name = node->inputs.front();
  const bundle::Variant &variant = manifest.variants[set.variant];
  const runtime::Sample &sample = set.samples.front();
  runtime::TensorMap inputs = withInitialState(sample.inputs, variant), errors;
  runtime::Reference reference =
      openReference(source, compiledWith, manifest, {.exposed = {name}, .disturbed = {name}});
  const Tensor exact = reference.run(inputs).at(name);
  if (exact.type() != ElementType::Float32)
    return std::nullopt;
  Tensor rounded = roundToBf16(exact);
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

} // namespace deploy
