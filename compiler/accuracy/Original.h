// The model that a bundle came from, as the check needs it: its reference, and its nodes.
#pragma once

#include "compiler/Compile.h"
#include "runtime/check/Reference.h"

namespace deploy {

/// Also for a model in ONNX's text form. It gets the values of the inputs that `compiledWith` froze
/// in the bundle of `manifest`. Throws InputError.
runtime::Reference openReference(const ModelSource &source, const CompileOptions &compiledWith,
                                 const bundle::Manifest &manifest,
                                 runtime::ReferenceOptions options = {});

struct Topology {
  struct Node {
    std::string name; ///< As the manifest has it.
    std::string op;
    /// With the values that its subgraphs read.
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  /// In the order of the manifest's placement, in which a node follows those that it reads.
  std::vector<Node> nodes;
  std::vector<std::string> outputs;
};

/// Throws InputError.
Topology readTopology(const ModelSource &source);

} // namespace deploy
