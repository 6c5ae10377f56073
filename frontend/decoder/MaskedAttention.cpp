// Finds attention over a cache where its mask is a tensor, and rewrites it.
//
// Exporters spell the same thing in many ways. So the ops are followed only to learn what they do
// to the shapes and the constants of a probe.

#include "frontend/decoder/Mask.h"
#include "frontend/decoder/Rewrites.h"

#include <random>

using onnx::NodeProto;

namespace deploy::frontend {
namespace {

bool isOneOf(const NodeProto *node, std::initializer_list<std::string_view> ops) {
  return node && node->domain().empty() && llvm::is_contained(ops, node->op_type());
}

/// Whether the node's result has its first input's elements, in their order.
bool keepsOrder(const NodeProto *node) {
  return isOneOf(node, {"Cast", "Dropout", "Identity", "Reshape", "Squeeze", "Unsqueeze"});
}

int64_t countOf(llvm::ArrayRef<int64_t> shape) { return Tensor{.shape = shape.vec()}.size(); }

/// The way from a cache to a product.
struct Path {
  const NodeProto *concat = nullptr;
  /// The last first.
  std::vector<const NodeProto *> moves;
  double factor = 1;
};

/// Attention as one probe shows it.
struct Match {
  CachedAttention attention;
  std::optional<Mask> mask;
};

class Matcher {
public:
  Matcher(Step &step, Probe probe) : step(step), probe(std::move(probe)) {
    for (const NodeProto &node : step.graph().node())
      for (const std::string &output : node.output())
        producers[output] = &node;
  }

  /// For the node that gives attention's result. Nothing unless it reads a cache.
  std::optional<Match> match(const NodeProto &node) const;
  Shape shapeOf(const std::string &name) const { return probe.shape(name); }
  DataType typeOf(const std::string &name) const { return probe.type(name); }

private:
  [[noreturn]] static void refuse(const NodeProto &node, std::string_view what) {
    refuseDecoder(
        std::format("{} is part of an attention over the cache, and {}", describe(node), what));
  }
  const NodeProto *producerOf(const std::string &name) const { return producers.lookup(name); }
  /// The input of an elementwise node that is no constant.
  std::string variableOf(const NodeProto &node) const;
  std::optional<double> factorOf(const NodeProto *node) const;
  std::optional<Path> pathTo(std::string name) const;
  int64_t sourceOf(const Path &path, int64_t index) const;
  void checkPath(const Path &path, const NodeProto &product, int64_t heads,
                 bool isTransposed) const;
  const NodeProto *softmaxBefore(std::string name) const;
  void applyToScores(const NodeProto &node, Match &match) const;
  void describeCache(CachedAttention &attention) const;
  std::optional<Match> matchProducts(const NodeProto &weighting) const;
  std::optional<Match> matchStandard(const NodeProto &node) const;

  Step &step;
  Probe probe;
  llvm::StringMap<const NodeProto *> producers;
};

std::string Matcher::variableOf(const NodeProto &node) const {
  auto found =
      llvm::find_if(node.input(), [&](const std::string &name) { return !probe.constant(name); });
  return found == node.input().end() ? "" : *found;
}

/// If the node multiplies or divides by one number.
std::optional<double> Matcher::factorOf(const NodeProto *node) const {
  if (!isOneOf(node, {"Mul", "Div"}))
    return std::nullopt;
  const Tensor *number = probe.constant(node->input(1));
  if (!number && node->op_type() == "Mul")
    number = probe.constant(node->input(0));
  if (!number || number->size() != 1)
    return std::nullopt;
  return node->op_type() == "Mul" ? number->number(0) : 1 / number->number(0);
}

std::optional<Path> Matcher::pathTo(std::string name) const {
  for (Path path;;) {
    const NodeProto *node = producerOf(name);
    if (isOneOf(node, {"Concat"}) && node->input_size() == 2 && step.findPast(node->input(0)) &&
        (integerOf(*node, "axis") + 4) % 4 == 2) {
      path.concat = node;
      return path;
    }
    if (std::optional<double> factor = factorOf(node)) {
      path.factor *= *factor;
      name = variableOf(*node);
    } else if (keepsOrder(node) || isOneOf(node, {"Expand", "Tile", "Transpose"})) {
      path.moves.push_back(node);
      name = node->input(0);
    } else {
      return std::nullopt;
    }
  }
}

/// The element of the cache that ends at an index of the path's last tensor.
int64_t Matcher::sourceOf(const Path &path, int64_t index) const {
  for (const NodeProto *node : path.moves) {
    if (keepsOrder(node))
      continue;
    Shape from = shapeOf(node->input(0)), to = shapeOf(node->output(0));
    if (from.empty() || from.size() > to.size() || countOf(to) == 0)
      return -1;
    from.insert(from.begin(), to.size() - from.size(), 1);
    const onnx::AttributeProto *order = findAttribute(*node, "perm");
    int64_t source = 0, rank = std::ssize(to);
    for (int64_t axis : llvm::reverse(llvm::seq(rank))) {
      int64_t old = order                            ? order->ints(int(axis))
                    : node->op_type() == "Transpose" ? rank - 1 - axis
                                                     : axis;
      source += std::exchange(index, index / to[axis]) % to[axis] % from[old] *
                countOf(llvm::ArrayRef(from).drop_front(old + 1));
    }
    index = source;
  }
  return index;
}

/// Each head of the product's operand must be the cache's head of its group.
void Matcher::checkPath(const Path &path, const NodeProto &product, int64_t heads,
                        bool isTransposed) const {
  constexpr int kTrials = 256;
  Shape cache = shapeOf(path.concat->output(0)), operand = shapeOf(product.input(1));
  if (cache.size() != 4 || operand.size() < 2 || countOf(cache) == 0)
    refuse(product, "has an operand of an unknown shape");
  int64_t keys = cache[2], size = cache[3], copies = countOf(operand) / (keys * size);
  bool holds = operand.back() == (isTransposed ? keys : size) && copies % cache[1] == 0 &&
               (copies == heads || copies == 1);
  std::minstd_rand
      random; // NOLINT(cert-msc32-c,cert-msc51-cpp): the same file gives the same bundle
  for (int trial = 0; holds && trial < kTrials; ++trial) {
    auto head = int64_t(random() % copies), key = int64_t(random() % keys),
         lane = int64_t(random() % size);
    holds = sourceOf(path,
                     head * keys * size + (isTransposed ? lane * keys + key : key * size + lane)) ==
            (head / (copies / cache[1]) * keys + key) * size + lane;
  }
  if (!holds)
    refuse(product, "does not take the cache's heads in groups");
}

/// PyTorch's exporter replaces NaN by zero after a softmax, of which a causal one has none.
const NodeProto *Matcher::softmaxBefore(std::string name) const {
  for (;;) {
    const NodeProto *node = producerOf(name);
    if (keepsOrder(node))
      name = node->input(0);
    else if (isOneOf(node, {"Where"}) && isOneOf(producerOf(node->input(0)), {"IsNaN"}))
      name = node->input(2);
    else
      return isOneOf(node, {"Softmax"}) ? node : nullptr;
  }
}

/// A node between the first product and the softmax.
void Matcher::applyToScores(const NodeProto &node, Match &match) const {
  auto &[attention, mask] = match;
  std::string scores = variableOf(node);
  auto other = [&](int first) {
    return probe.constant(node.input(node.input(first) == scores ? first + 1 : first));
  };
  auto hides = [](const Tensor *low) {
    return low && low->size() == 1 && low->number(0) <= Mask::kHiding;
  };
  Shape shape = shapeOf(node.output(0));
  bool isKnown = keepsOrder(&node);
  if (std::optional<double> factor = factorOf(&node); factor > 0.0) {
    // The cap's inverse lies in the scale, until the product by the cap itself.
    *attention.scale *= float(*factor);
    attention.cap *= float(*factor);
    mask->scale(*factor);
    isKnown = true;
  } else if (isOneOf(&node, {"Tanh"})) {
    isKnown = mask->isZero() && std::exchange(attention.cap, 1) == 0;
  } else if (isOneOf(&node, {"Add"})) {
    isKnown = other(0) && mask->add(*other(0), shape);
  } else if (isOneOf(&node, {"Where"})) {
    const Tensor *condition = probe.constant(node.input(0));
    isKnown =
        condition && hides(other(1)) && mask->hideWhere(*condition, node.input(2) == scores, shape);
  } else if (isOneOf(&node, {"Max"})) {
    isKnown = node.input_size() == 2 && hides(other(0));
  }
  if (!isKnown)
    refuse(node, "is neither a scale, a soft cap nor a mask that is known at compile time");
}

void Matcher::describeCache(CachedAttention &attention) const {
  Shape keys = shapeOf(attention.pastKeys), values = shapeOf(attention.pastValues);
  std::tie(attention.sharedHeads, attention.depth, attention.width) =
      std::tuple(keys[1], keys[3], values[3]);
}

std::optional<Match> Matcher::matchProducts(const NodeProto &weighting) const {
  std::optional<Path> values = pathTo(weighting.input(1));
  const NodeProto *softmax = values ? softmaxBefore(weighting.input(0)) : nullptr;
  if (!softmax)
    return std::nullopt;
  std::vector<const NodeProto *> chain;
  const NodeProto *scoring = producerOf(softmax->input(0));
  for (; scoring && !isOneOf(scoring, {"MatMul"}); scoring = producerOf(variableOf(*scoring)))
    chain.push_back(scoring);
  std::optional<Path> keys = scoring ? pathTo(scoring->input(1)) : std::nullopt;
  Shape scores = shapeOf(softmax->output(0));
  int64_t rank = std::ssize(scores), axis = integerOf(*softmax, "axis", -1);
  if (!keys || values->factor != 1 || rank < 2 || (axis != -1 && axis != rank - 1) ||
      scores.end()[-2] != probe.tokens)
    refuse(*softmax, "does not take the rows of a product of the queries and the cached keys");

  Match match{{.name = softmax->name(),
               .inputs = {scoring->input(0), keys->concat->input(1), values->concat->input(1)},
               .pastKeys = keys->concat->input(0),
               .pastValues = values->concat->input(0),
               .heads = countOf(llvm::ArrayRef(scores).drop_back(2)),
               .scale = float(keys->factor)}};
  describeCache(match.attention);
  checkPath(*keys, *scoring, match.attention.heads, /*isTransposed=*/true);
  checkPath(*values, weighting, match.attention.heads, /*isTransposed=*/false);
  // The queries' own factor would take a layer.
  for (std::string &queries = match.attention.inputs[kAttendQueries];
       std::optional<double> factor = factorOf(producerOf(queries));
       queries = variableOf(*producerOf(queries)))
    *match.attention.scale *= float(*factor);
  match.mask.emplace(match.attention.heads, probe);
  for (const NodeProto *node : llvm::reverse(chain))
    applyToScores(*node, match);
  return match;
}

std::optional<Match> Matcher::matchStandard(const NodeProto &node) const {
  enum : uint8_t { kMask = 3, kPastKeys, kPastValues };
  if (!step.findPast(inputOf(node, kPastKeys)) || !step.findPast(inputOf(node, kPastValues)))
    return std::nullopt;
  Shape queries = shapeOf(node.input(0));
  Match match{{.name = node.name(),
               .inputs = {node.input(0), node.input(1), node.input(2)},
               .pastKeys = node.input(kPastKeys),
               .pastValues = node.input(kPastValues),
               .heads = queries.size() == 4 ? queries[1] : integerOf(node, "q_num_heads", 1),
               .cap = std::max(0.0F, realOf(node, "softcap"))}};
  describeCache(match.attention);
  if (findAttribute(node, "scale"))
    match.attention.scale = realOf(node, "scale");
  Mask &mask = match.mask.emplace(match.attention.heads, probe);
  if (!node.input(kMask).empty()) {
    const Tensor *given = probe.constant(node.input(kMask));
    Shape shape = {1, match.attention.heads, probe.tokens, probe.past + probe.tokens};
    if (!given ||
        !(isFloat(given->type) ? mask.add(*given, shape) : mask.hideWhere(*given, false, shape)))
      refuse(node, "has a mask that is not known at compile time");
  }
  if (integerOf(node, "is_causal") != 0)
    mask.hideFuture();
  return match;
}

std::optional<Match> Matcher::match(const NodeProto &node) const {
  if (node.output().empty() || shapeOf(node.output(0)).empty())
    return std::nullopt;
  return isOneOf(&node, {"MatMul"})      ? matchProducts(node)
         : isOneOf(&node, {"Attention"}) ? matchStandard(node)
                                         : std::nullopt;
}

/// Products may have any leading axes, where the new op has a batch and heads. Its result has
/// the queries' type, while an export in f16 may go on in f32 from the softmax.
Nodes rewriteProducts(Step &step, const NodeProto &node, CachedAttention attention,
                      const Matcher &matcher) {
  auto reshape = [&](const std::string &from, const Shape &sizes, const std::string &to) {
    return makeNode("Reshape",
                    {from, step.addConstant(Tensor::fromIntegers({std::ssize(sizes)}, sizes))}, to);
  };
  std::string &queries = attention.inputs[kAttendQueries];
  Nodes nodes = {
      reshape(queries, {1, attention.heads, -1, attention.depth}, node.output(0) + "#queries")};
  queries = nodes.front().output(0);
  std::string result = attention.result += "#by head";
  step.addAttention(std::move(attention), nodes);
  setInteger(nodes.emplace_back(makeNode("Cast", {result}, result + "#cast")), "to",
             matcher.typeOf(node.output(0)));
  Shape shape = matcher.shapeOf(node.output(0));
  shape.end()[-2] = -1;
  nodes.push_back(reshape(result + "#cast", shape, node.output(0)));
  return nodes;
}

} // namespace

void rewriteMaskedAttention(Step &step) {
  if (!step.readsLengths())
    return;
  // Two tokens show whether the mask is causal, and the end of the context shows all that it hides.
  int64_t tokens = std::min<int64_t>(2, step.mostTokens);
  const Matcher atEnd(step, step.probe(step.context - tokens, tokens));
  std::optional<Matcher> midway;
  std::map<std::string, CachedAttention> found;
  for (const NodeProto &node : step.graph().node()) {
    std::optional<Match> match = atEnd.match(node);
    if (!match)
      continue;
    CachedAttention &attention = found[node.output(0)] = match->attention;
    attention.result = node.output(0);
    match->mask->describe(attention);
    bool agrees = match->mask->agreesWith(attention, step.context);
    if (attention.window > 0 || !attention.bias.empty()) {
      if (!midway)
        midway.emplace(step, step.probe(step.context / 2 - 1, tokens));
      std::optional<Match> other = midway->match(node);
      agrees &= other && other->mask->agreesWith(attention, step.context);
    }
    if (!agrees)
      refuseDecoder(
          std::format("the mask of {} depends on more than the distance from a key to its query",
                      quote(attention.name)));
    if (!match->mask->isCausal())
      step.mostTokens = 1;
  }
  step.replaceNodes([&](const NodeProto &node) -> std::optional<Nodes> {
    auto entry = node.output().empty() ? found.end() : found.find(node.output(0));
    if (entry == found.end())
      return std::nullopt;
    if (node.op_type() == "MatMul")
      return rewriteProducts(step, node, entry->second, atEnd);
    Nodes nodes;
    step.addAttention(entry->second, nodes);
    return nodes;
  });
}

} // namespace deploy::frontend
