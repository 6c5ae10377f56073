// A decoder while it is being rewritten: what its inputs mean, and the nodes that are added to it.
#pragma once

#include "frontend/Graph.h"
#include "frontend/decoder/Decoder.h"
#include "frontend/rules/Decoding.h"
#include "support/Error.h"

#include "llvm/ADT/StringMap.h"

namespace deploy::frontend {

/// Throws InputError.
[[noreturn]] void refuseDecoder(const std::string &why);

/// What analysis finds for a step of `tokens` tokens after `past`, with its positions known.
class Probe {
public:
  Probe(Graph analysed, int64_t past, int64_t tokens);

  /// Null if the value is not known at compile time.
  const Tensor *constant(const std::string &name) const;
  /// Empty if it is not known.
  Shape shape(const std::string &name) const;
  /// The value's shape must be known.
  DataType type(const std::string &name) const { return values.at(name)->elementType(); }
  const Graph &graph() const { return analysed; }

  const int64_t past, tokens;

private:
  Graph analysed;
  llvm::StringMap<const GraphValue *> values;
};

/// One attention over a cache.
struct CachedAttention {
  /// The node's name, and its result's.
  std::string name, result;
  /// As far as the model has them.
  std::array<std::string, kAttendInputCount> inputs;
  /// The inputs that were its cache.
  std::string pastKeys, pastValues;
  int64_t heads = 0, sharedHeads = 0, depth = 0, width = 0;
  /// By default, that of the standard.
  std::optional<float> scale;
  float cap = 0, epsilon = 0;
  int64_t window = 0;
  bool isInterleaved = false;
  /// For each head, what a score gains by the key's distance from the query, from 0 on. May be
  /// empty.
  std::vector<float> bias;
};

using Nodes = std::vector<onnx::NodeProto>;

class Step {
public:
  /// The name of the positions of a step's tokens, as int64 [T].
  static constexpr const char *kPositions = "#positions";

  /// `encoded` has the shapes of the inputs that come from an encoder.
  Step(Model model, int64_t context, std::map<std::string, Shape> encoded, mlir::MLIRContext &mlir);

  onnx::GraphProto &graph() { return *model.proto.mutable_graph(); }
  /// Null unless the name is that of an input that may be a cache.
  const onnx::ValueInfoProto *findPast(const std::string &name) const;

  /// Of the whole model, or of what some of its values need.
  Probe probe(int64_t past, int64_t tokens, llvm::ArrayRef<std::string> outputs = {}) const;
  /// Whether anything is still computed from the model's own positions, its mask or its caches.
  bool readsLengths();

  /// Puts what `rewrite` gives in place of each node, if anything.
  void replaceNodes(llvm::function_ref<std::optional<Nodes>(const onnx::NodeProto &)> rewrite);
  std::string addConstant(Tensor tensor);
  /// Looks turns (rules/Decoding.h) up, in tables that must be initializers.
  std::string addTurns(const onnx::NodeProto &user, const std::string &cosines,
                       const std::string &sines, const std::string &positions, Nodes &nodes);
  void addAttention(CachedAttention attention, Nodes &nodes);

  void requireCache() const;
  void finish(Decoder &decoder) &&;

  Model model;
  const int64_t context;
  /// In one step.
  int64_t mostTokens;

private:
  void classifyInputs();
  void addLengths();
  Instance instanceFor(int64_t past, int64_t tokens) const;
  std::string addBias(const CachedAttention &attention, Nodes &nodes);
  std::string addOnce(const std::string &key, onnx::NodeProto node, Nodes &nodes);

  mlir::MLIRContext &mlir;
  /// The rows of a cache, which are read a chunk at a time.
  int64_t chunk, capacity;
  /// The shapes that do not depend on the number of tokens.
  std::map<std::string, Shape> fixedShapes;
  std::map<std::string, std::string> caches, shared;
  std::set<std::string> replacedPasts;
  std::string logits;
};

} // namespace deploy::frontend
