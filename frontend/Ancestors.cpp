// Finds the nodes whose errors a later node would turn into whole steps.

#include "frontend/Ancestors.h"

#include "frontend/Protos.h"

#include "llvm/ADT/StringSet.h"

namespace deploy::frontend {

std::vector<std::string> nodesBeforeRounding(const Model &model) {
  std::vector<std::string> nodes;
  llvm::StringSet<> rounded;
  for (const onnx::NodeProto &node : llvm::reverse(model.proto.graph().node())) {
    llvm::StringRef op = node.op_type();
    bool isAncestor = llvm::any_of(node.output(), [&](const std::string &name) {
      return !name.empty() && rounded.contains(name);
    });
    if (isAncestor)
      nodes.push_back(node.name());
    if (llvm::is_contained({"Ceil", "Floor", "Round"}, op) ||
        (isAncestor && op != "Shape" && op != "Size")) {
      rounded.insert_range(node.input());
      rounded.insert_range(capturedNames(node));
    }
  }
  return nodes;
}

} // namespace deploy::frontend
