// Measures each function once, so the time is in proportion to the file.

#include "frontend/InlinedSize.h"

#include "frontend/Limits.h"
#include "frontend/Protos.h"
#include "support/Error.h"

#include <map>

namespace deploy::frontend {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

struct Size {
  uint64_t nodes = 0;
  uint64_t bytes = 0;
  int nesting = 0;
};

class Measurer {
public:
  explicit Measurer(const onnx::ModelProto &model) {
    for (const onnx::FunctionProto &function : model.functions())
      functions[{canonicalDomain(function.domain()), function.name(), function.overload()}] =
          &function;
  }

  Size measure(const Nodes &nodes, int depth);

private:
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto *>
      functions;
  std::map<const Nodes *, Size> known;
};

} // namespace

Size Measurer::measure(const Nodes &nodes, int depth) {
  auto found = known.find(&nodes);
  if (depth + (found == known.end() ? 0 : found->second.nesting) > kMaxNesting)
    throw InputError("the model nests functions or graphs more than {} deep, which is the limit",
                     kMaxNesting);
  if (found != known.end())
    return found->second;

  Size total;
  for (const onnx::NodeProto &node : nodes) {
    ++total.nodes;
    total.bytes += node.ByteSizeLong();
    auto add = [&](const Nodes &body, bool isPartOfNode) {
      Size size = measure(body, depth + 1);
      total.nodes += size.nodes;
      total.bytes += size.bytes;
      for (const onnx::NodeProto &part : body)
        total.bytes -= isPartOfNode ? part.ByteSizeLong() : 0;
      // Each inlined node is named after its caller.
      total.bytes += size.nodes * node.name().size();
      total.nesting = std::max(total.nesting, size.nesting + 1);
    };
    for (const onnx::GraphProto *graph : subgraphsOf(node))
      add(graph->node(), true);
    auto called = functions.find({canonicalDomain(node.domain()), node.op_type(), node.overload()});
    if (called != functions.end())
      add(called->second->node(), false);
    if (total.nodes > kMaxNodes)
      throw InputError("the model has more than {} nodes once its functions are inlined, which is "
                       "the limit",
                       kMaxNodes);
  }
  return known[&nodes] = total;
}

void checkInlinedSize(const onnx::ModelProto &model) {
  uint64_t bytes = Measurer(model).measure(model.graph().node(), 0).bytes;
  if (bytes > model.graph().ByteSizeLong() + kMaxModelFileBytes)
    throw InputError("inlining the model's functions adds more than 2 GiB, which is the limit");
}

} // namespace deploy::frontend
