// Rewrites of ONNX Runtime's ops for attention, at fixed lengths. decoder/ takes those whose cache
// grows.

#include "frontend/Limits.h"
#include "frontend/rewrites/Writer.h"

namespace deploy::frontend {

using Name = Writer::Name;
using onnx::TensorProto;

namespace {

/// A tensor `[batch, heads, length, size]`.
struct Heads {
  Name name;
  int64_t batch = 0, count = 0, length = 0, size = 0;
};

/// What is added to the scores, which broadcasts to `[batch, heads, queries, keys]`.
struct Bias {
  void add(Writer &w, const Name &term) { name = name.empty() ? term : w.add("Add", {name, term}); }

  Name name;
};

} // namespace

static int64_t countOfHeads(const Writer &w, const char *attribute) {
  int64_t count = w.integer(attribute);
  if (count < 1 || count > kMaxTensorElements)
    w.invalid(std::format("its {} is {}", attribute, count));
  return count;
}

/// From `[batch, length, heads * size]`.
static Heads splitHeads(Writer &w, const Name &tokens, const Shape &shape, int64_t count) {
  if (shape[2] % count != 0)
    w.invalid(std::format("{} heads do not divide {} channels", count, shape[2]));
  Heads heads{"", shape[0], count, shape[1], shape[2] / count};
  heads.name =
      w.transpose(w.reshape(tokens, {heads.batch, heads.length, count, heads.size}), {0, 2, 1, 3});
  return heads;
}

static Name joinHeads(Writer &w, const Heads &heads) {
  return w.reshape(w.transpose(heads.name, {0, 2, 1, 3}),
                   {heads.batch, heads.length, heads.count * heads.size});
}

static void prepend(Writer &w, Heads &heads, const Name &past, int64_t length) {
  heads.name = w.add("Concat", {past, heads.name}, "axis", 2);
  heads.length += length;
}

static Name placesUpTo(Writer &w, int64_t count, const Shape &shape) {
  return w.cast(w.integers(shape, llvm::to_vector(llvm::seq(count))), TensorProto::INT32);
}

/// A query sees the keys up to its own, of which the queries are the last, and with a `window` only
/// so many.
static Name causalMask(Writer &w, int64_t queries, int64_t keys, int64_t window, DataType type) {
  // The lowest float16, so that it stays finite in every type.
  constexpr float kHidden = -65504;
  checkedElementCount({queries, keys}, "the mask of " + w.node.describe());
  std::vector<float> mask;
  for (int64_t own : llvm::seq(keys - queries, keys))
    for (int64_t key : llvm::seq(keys))
      mask.push_back(key <= own && (window <= 0 || own - key < window) ? 0
                     : type == TensorProto::FLOAT ? std::numeric_limits<float>::lowest()
                                                  : kHidden);
  return w.cast(w.constant(Tensor::fromFloats({queries, keys}, mask)), type);
}

/// The mask has a flag for each key, or for each query and key. Or it has the end of the keys in
/// each sequence, and perhaps then their starts.
static Name paddingMask(Writer &w, int index, const Heads &queries, int64_t keys, DataType type) {
  Shape shape = w.shape(index);
  int64_t batch = queries.batch;
  Name mask = w.input(index), isSeen;
  if (shape == Shape{batch, keys} || shape == Shape{batch, queries.length, keys}) {
    isSeen =
        w.add("Less", {w.number(0, TensorProto::INT32), w.reshape(mask, {batch, 1, -1, keys})});
  } else if (shape == Shape{batch} || shape == Shape{2 * batch}) {
    auto isBefore = [&](int64_t first) {
      return w.add("Less", {placesUpTo(w, keys, {keys}),
                            w.reshape(w.slice(mask, 0, first, batch), {batch, 1, 1, 1})});
    };
    isSeen = isBefore(0);
    if (shape[0] > batch)
      isSeen = w.add("And", {isSeen, w.add("Not", {isBefore(batch)})});
  } else {
    w.refuse("a mask of this shape");
  }
  return w.add("Where",
               {isSeen, w.number(0, type), w.number(w.real("mask_filter_value", -10000), type)});
}

/// Several heads of queries may share one of keys and values.
static void attend(Writer &w, Heads queries, const Heads &keys, const Heads &values,
                   const Bias &bias, DataType type) {
  if (queries.count % keys.count != 0)
    w.invalid(std::format("{} heads cannot share {} heads of keys", queries.count, keys.count));
  bool isGrouped = queries.count != keys.count;
  auto grouped = [&](const Name &name, const Heads &heads) {
    return isGrouped ? w.reshape(name, {heads.batch, keys.count, heads.count / keys.count,
                                        heads.length, heads.size})
                     : name;
  };
  Name scores =
      w.add("MatMul", {grouped(queries.name, queries),
                       w.transpose(grouped(keys.name, keys),
                                   isGrouped ? Shape{0, 1, 2, 4, 3} : Shape{0, 1, 3, 2})});
  float scale = w.real("scale") != 0 ? w.real("scale") : 1 / std::sqrt(float(queries.size));
  float cap = w.real("softcap");
  scores = w.add("Mul", {scores, w.number(cap > 0 ? scale / cap : scale, type)});
  if (cap > 0)
    scores = w.add("Mul", {w.add("Tanh", {scores}), w.number(cap, type)});
  if (!bias.name.empty())
    scores = w.add("Add", {scores, bias.name});
  Name sums = w.add("MatMul", {w.add("Softmax", {scores}, "axis", isGrouped ? 4 : 3),
                               grouped(values.name, values)});
  queries.size = values.size;
  queries.name = w.reshape(sums, {queries.batch, queries.count, queries.length, queries.size});
  w.setOutput(0, joinHeads(w, queries));
}

static Bias readBias(Writer &w, int mask, int given, const Heads &queries, int64_t keys,
                     DataType type) {
  Bias bias;
  if (w.has(mask))
    bias.add(w, paddingMask(w, mask, queries, keys, type));
  if (w.integer("unidirectional") && queries.length > 1)
    bias.add(w, causalMask(w, queries.length, keys, 0, type));
  if (w.has(given))
    bias.add(w, w.input(given));
  return bias;
}

//===----------------------------------------------------------------------===//
// Rotary embeddings
//===----------------------------------------------------------------------===//

/// The angles broadcast to `[batch, 1, length, half]`.
static void rotate(Writer &w, Heads &x, const Name &cosines, const Name &sines, int64_t half,
                   bool isInterleaved) {
  if (2 * half > x.size)
    w.invalid(std::format("its rotary embedding turns {} lanes of {}", 2 * half, x.size));
  Name a = w.slice(x.name, 3, 0, half, isInterleaved ? 2 : 1);
  Name b = w.slice(x.name, 3, isInterleaved ? 1 : half, half, isInterleaved ? 2 : 1);
  std::vector parts = {w.add("Sub", {w.add("Mul", {a, cosines}), w.add("Mul", {b, sines})}),
                       w.add("Add", {w.add("Mul", {a, sines}), w.add("Mul", {b, cosines})})};
  if (isInterleaved) {
    for (Name &part : parts)
      part = w.reshape(part, {x.batch, x.count, x.length, half, 1});
    parts = {w.reshape(w.add("Concat", parts, "axis", 4), {x.batch, x.count, x.length, 2 * half})};
  }
  if (2 * half < x.size)
    parts.push_back(w.slice(x.name, 3, 2 * half, x.size - 2 * half));
  x.name = w.add("Concat", parts, "axis", 3);
}

static void rewriteRotary(Writer &w) {
  Shape shape = w.shape(0, {3, 4});
  int64_t half = w.shape(2, 2).back();
  if (w.integer("is_packed_batching") || w.real("scale", 1) != 1)
    w.refuse("packed batches or a scale");
  Heads x = shape.size() == 4
                ? Heads{w.input(0), shape[0], shape[1], shape[2], shape[3]}
                : splitHeads(w, w.input(0), shape,
                             w.integer("num_heads") ? countOfHeads(w, "num_heads")
                                                    : std::max<int64_t>(1, shape[2] / (2 * half)));
  // One position is that of the first token.
  Name positions = w.input(1);
  if (w.shape(1).size() < 2)
    positions =
        w.add("Add", {positions, w.integers({x.length}, llvm::to_vector(llvm::seq(x.length)))});
  auto angles = [&](int index) {
    return w.reshape(w.add("Gather", {w.input(index), positions}), {-1, 1, x.length, half});
  };
  Name cosines = angles(2), sines = angles(3);
  rotate(w, x, cosines, sines, half, w.integer("interleaved") != 0);
  w.setOutput(0, shape.size() == 4 ? x.name : joinHeads(w, x));
}

//===----------------------------------------------------------------------===//
// The ops
//===----------------------------------------------------------------------===//

/// `all` has the queries, the keys and the values side by side.
static void attendToProjection(Writer &w, const Name &all, int mask, int past, int given,
                               DataType type) {
  if (w.integer("do_rotary") || w.integer("past_present_share_buffer"))
    w.refuse("a rotary embedding or a shared cache");
  Shape shape = w.shape(0, 3), sizes(3, w.shape(1, 2).back() / 3);
  if (const onnx::AttributeProto *listed = findAttribute(w.node.proto, "qkv_hidden_sizes"))
    sizes.assign(listed->ints().begin(), listed->ints().end());
  if (sizes.size() != 3)
    w.invalid("it needs three hidden sizes");

  std::array<Heads, 3> parts;
  int64_t first = 0;
  for (auto [part, size] : llvm::zip_equal(parts, sizes)) {
    Name own = w.slice(all, 2, first, size);
    part = splitHeads(w, own, {shape[0], shape[1], size}, countOfHeads(w, "num_heads"));
    first += size;
  }
  auto &[queries, keys, values] = parts;
  std::vector<Name> present;
  for (Heads *part : {&keys, &values}) {
    if (w.has(past))
      prepend(w, *part, w.add("Gather", {w.input(past), w.integers({}, int64_t(part == &values))}),
              w.shape(past, 5)[3]);
    present.push_back(
        w.reshape(part->name, {1, part->batch, part->count, part->length, part->size}));
  }
  if (w.hasOutput(1))
    w.setOutput(1, w.add("Concat", present, "axis", 0));
  attend(w, queries, keys, values, readBias(w, mask, given, queries, keys.length, type), type);
}

static void rewriteAttention(Writer &w) {
  enum Input : uint8_t { kTokens, kWeights, kBias, kMask, kPast, kScoreBias };
  attendToProjection(w, w.plus(w.add("MatMul", {w.input(kTokens), w.input(kWeights)}), kBias),
                     kMask, kPast, kScoreBias, w.source(kTokens).elementType());
}

static void rewriteQuantizedAttention(Writer &w) {
  enum Input : uint8_t {
    kTokens,
    kWeights,
    kBias,
    kScale,
    kWeightScale,
    kMask,
    kZero,
    kWeightZero,
    kPast,
    kNone
  };
  DataType type = w.source(kBias).elementType();
  Name all = multiplyQuantized(
      w, {w.input(kTokens), w.input(kScale), w.inputOrNone(kZero)},
      {w.input(kWeights), w.input(kWeightScale), w.inputOrNone(kWeightZero)}, type);
  attendToProjection(w, w.plus(all, kBias), kMask, kPast, kNone, type);
}

static void rewriteMultiHead(Writer &w) {
  enum Input : uint8_t {
    kQueries,
    kKeys,
    kValues,
    kBias,
    kMask,
    kScoreBias,
    kPastKeys,
    kPastValues,
    kPastLength
  };
  if (!w.has(kKeys) || w.shape(kQueries).size() != 3 || w.shape(kKeys, {3, 4, 5}).size() == 5 ||
      w.has(kPastLength))
    w.refuse("packed inputs or a shared cache");
  int64_t count = countOfHeads(w, "num_heads"), first = 0;
  std::array<Heads, 3> parts;
  for (int index : {kQueries, kKeys, kValues}) {
    Shape shape = w.shape(index, {3, 4});
    Name name = w.input(index);
    // Heads that are split already have their bias too.
    if (shape.size() == 4) {
      parts[index] = {name, shape[0], shape[1], shape[2], shape[3]};
      continue;
    }
    if (w.has(kBias))
      name = w.add("Add", {name, w.slice(w.input(kBias), 0, first, shape[2])});
    first += shape[2];
    parts[index] = splitHeads(w, name, shape, count);
  }
  for (int index : {kKeys, kValues}) {
    if (int past = kPastKeys + index - kKeys; w.has(past))
      prepend(w, parts[index], w.input(past), w.shape(past, 4)[2]);
    w.setOutput(index, parts[index].name);
  }
  DataType type = w.source(kQueries).elementType();
  attend(w, parts[kQueries], parts[kKeys], parts[kValues],
         readBias(w, kMask, kScoreBias, parts[kQueries], parts[kKeys].length, type), type);
}

/// A whole prompt. What follows the end of a shorter sequence is padding, which no earlier token
/// sees.
static void rewriteGroupQuery(Writer &w) {
  enum Input : uint8_t { kQueries, kKeys, kValues, kPastKeys, kCosines = 7, kSines, kPositions };
  if (w.has(kPastKeys))
    throw Unsupported("the NPU keeps its cache only with --context");
  if (llvm::any_of(llvm::seq<int>(kPositions, std::max<int>(kPositions, w.node.proto.input_size())),
                   [&](int index) { return w.has(index); }) ||
      w.integer("smooth_softmax") > 0)
    w.refuse("positions, a bias, sinks or a smooth softmax");
  Shape shape = w.shape(kQueries, 3);
  int64_t shared = countOfHeads(w, "kv_num_heads");
  std::array counts = {countOfHeads(w, "num_heads"), shared, shared};
  int64_t size = shape[2] / (counts[0] + (w.has(kKeys) ? 0 : 2 * shared)), first = 0;

  std::array<Heads, 3> parts;
  for (int index : {kQueries, kKeys, kValues}) {
    shape[2] = counts[index] * size;
    Name own = w.has(kKeys) ? w.input(index) : w.slice(w.input(kQueries), 2, first, shape[2]);
    first += shape[2];
    parts[index] = splitHeads(w, own, shape, counts[index]);
    if (index != kValues && w.integer("do_rotary")) {
      Name cosines = w.slice(w.input(kCosines), 0, 0, shape[1]),
           sines = w.slice(w.input(kSines), 0, 0, shape[1]);
      rotate(w, parts[index], cosines, sines, w.shape(kCosines, 2).back(),
             w.integer("rotary_interleaved") != 0);
    }
    if (index != kQueries)
      w.setOutput(index, parts[index].name);
  }
  DataType type = w.source(kQueries).elementType();
  attend(w, parts[kQueries], parts[kKeys], parts[kValues],
         {causalMask(w, shape[1], shape[1], w.integer("local_window_size"), type)}, type);
}

RewriteTable attentionRewrites() {
  return {{"com.microsoft.Attention", rewriteAttention},
          {"com.microsoft.QAttention", rewriteQuantizedAttention},
          {"com.microsoft.MultiHeadAttention", rewriteMultiHead},
          {"com.microsoft.GroupQueryAttention", rewriteGroupQuery},
          {"com.microsoft.RotaryEmbedding", rewriteRotary}};
}

} // namespace deploy::frontend
