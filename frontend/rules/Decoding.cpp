// Rules for the ops that a decoder is rewritten to.

#include "frontend/rules/Decoding.h"

#include "frontend/rules/Rule.h"

using namespace deploy::nn;
using mlir::Value;

namespace deploy::frontend {

/// Gives [T, heads, D].
static Value byTokenAndHead(Lowering &n, Value tensor, int64_t heads) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  if (shape.size() == 4 && shape[0] == 1 && shape[1] == heads)
    return n.transpose(n.reshape(tensor, shape.drop_front()), {1, 0, 2});
  if (shape.size() != 3 || shape[0] != 1 || heads < 1 || shape[2] % heads != 0)
    n.invalid(
        std::format("a tensor of the shape {} does not hold {} heads", toString(shape), heads));
  return n.reshape(tensor, {shape[1], heads, shape[2] / heads});
}

/// The inverse, into the form of `like`.
static Value asInput(Lowering &n, Value tensor, Value like) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  return rankOf(like) == 4 ? n.withRank(n.transpose(tensor, {1, 0, 2}), 4)
                           : n.reshape(tensor, {1, shape[0], shape[1] * shape[2]});
}

/// One map gives both halves. `x` is [T, sets, heads, D], and `turns` [T, sets, 4, R / 2].
static Value rotate(Lowering &n, Value x, Value turns) {
  nn::Shape shape(shapeOf(x));
  int64_t half = shapeOf(turns).back(), depth = shape[3];
  if (2 * half > depth || shapeOf(turns)[0] != shape[0])
    n.invalid(std::format("its rotary embedding turns {} lanes of {}", 2 * half, depth));
  bool isInterleaved = n.integer("interleaved", 0) != 0;
  auto lanes = [&](int64_t which) {
    Value part = isInterleaved ? n.slice(x, 3, which, half, 2) : n.slice(x, 3, which * half, half);
    return n.reshape(part, {shape[0], shape[1], shape[2], 1, half});
  };
  auto factors = [&](int64_t which) {
    return n.reshape(n.slice(turns, 2, 2 * which, 2), {shape[0], shape[1], 1, 2, half});
  };
  Value turned = n.map({lanes(0), factors(0), lanes(1), factors(1)},
                       [](Scalar a, Scalar p, Scalar b, Scalar q) { return a * p + b * q; });
  if (isInterleaved)
    turned = n.transposeMatrices(turned);
  shape[3] = 2 * half;
  turned = n.reshape(turned, shape);
  return depth == 2 * half ? turned
                           : n.concat({turned, n.slice(x, 3, 2 * half, depth - 2 * half)}, 3);
}

/// For [T, heads, D], by the first set of turns.
static Value rotateHeads(Lowering &n, Value x, Value turns) {
  llvm::ArrayRef<int64_t> shape = shapeOf(x);
  Value sets = n.reshape(x, {shape[0], 1, shape[1], shape[2]});
  return n.reshape(rotate(n, sets, n.slice(turns, 1, 0, 1)), shape);
}

static Results lowerRotate(Lowering &n) {
  Value input = n.input(0), turns = n.floatInput(1);
  n.requireRank(input, 3);
  turns = n.reshape(turns, shapeOf(turns).take_back(4));
  int64_t heads = rankOf(input) == 4 ? shapeOf(input)[1] : n.integer("heads", 0);
  if (heads == 0)
    heads = shapeOf(input).back() / (2 * shapeOf(turns).back());
  return {asInput(n, rotateHeads(n, byTokenAndHead(n, input, heads), turns), input)};
}

/// A head's norm, if the node has its weights, and then its turn.
static Value prepare(Lowering &n, Value x, AttendInput norm) {
  if (n.has(norm)) {
    Value squares = n.reduce(Reduction::Sum, n.multiply(x, x), 2);
    Value factor = n.map({squares}, [&](Scalar sum) {
      return rsqrt(sum * (1.0 / double(shapeOf(x)[2])) + n.real("epsilon", 0));
    });
    x = n.multiply(n.multiply(x, factor), n.floatInput(norm));
  }
  return n.has(kAttendTurns) ? rotateHeads(n, x, n.input(kAttendTurns)) : x;
}

static Results lowerAttend(Lowering &n) {
  Value cache = n.input(kAttendCache), input = n.input(kAttendQueries);
  int64_t heads = n.integer("heads", 0), shared = n.integer("shared_heads", 1);
  int64_t parts = shapeOf(cache)[0] / shared;
  if (heads % shared != 0)
    n.invalid(std::format("{} heads cannot share {} heads of keys", heads, shared));
  // The host reads these two, so they must be among the step's values.
  n.input(kAttendRow);
  n.input(kAttendChunks);
  // `rows` are [T, heads, ...].
  auto append = [&](Value rows, int64_t offset) {
    // The DMA moves pairs of bf16.
    rows = n.pad(rows, {0, 0, 0}, {0, 0, shapeOf(rows)[2] % 2});
    cache = n.create<AppendOp>(cache.getType(), cache, n.transpose(rows, {1, 0, 2}),
                               n.source(kAttendRow).name, offset);
  };

  bool isPacked = !n.has(kAttendKeys);
  Value all = byTokenAndHead(n, input, isPacked ? heads + 2 * shared : heads);
  int64_t tokens = shapeOf(all)[0], depth = shapeOf(all)[2];
  auto part = [&](AttendInput which) {
    return isPacked ? n.slice(all, 1, heads + (which - kAttendKeys) * shared, shared)
                    : byTokenAndHead(n, n.floatInput(which), shared);
  };
  int64_t keyRoom = int64_t(llvm::alignTo(depth, kCacheGranule));
  int64_t valueRoom = shapeOf(cache)[2] - keyRoom;
  // Makes `parts` heads of each.
  auto repeated = [&](Value x, int64_t axis) {
    nn::Shape shape(shapeOf(x)), copies = shape;
    copies.insert(copies.begin() + axis + 1, 1);
    x = n.reshape(x, copies);
    copies[axis + 1] = parts;
    shape[axis] *= parts;
    return n.reshape(n.broadcast(x, copies), shape);
  };
  Value queries = prepare(n, n.slice(all, 1, 0, heads), kAttendQueryNorm);
  int64_t width = isPacked ? depth : shapeOf(part(kAttendValues))[2];
  if (width > parts * valueRoom || width % parts != 0)
    n.invalid("its keys and values are longer than its cache has them");
  if (isPacked && !n.has(kAttendKeyNorm) && parts == 1 && keyRoom == depth) {
    // Values take a turn that changes nothing, and so need no layer of their own.
    Value both = n.reshape(n.slice(all, 1, heads, 2 * shared), {tokens, 2, shared, depth});
    if (n.has(kAttendTurns))
      both = rotate(n, both, n.input(kAttendTurns));
    append(n.reshape(n.transpose(both, {0, 2, 1, 3}), {tokens, shared, 2 * depth}), 0);
  } else {
    append(n.reshape(part(kAttendValues), {tokens, shared * parts, width / parts}), keyRoom);
    append(repeated(prepare(n, part(kAttendKeys), kAttendKeyNorm), 1), 0);
  }

  nn::Shape shape = {shared, heads / shared, tokens, keyRoom};
  queries = n.pad(queries, {0, 0, 0}, {0, 0, keyRoom - depth});
  queries = repeated(n.reshape(n.transpose(queries, {1, 0, 2}), shape), 0);
  shape[0] *= parts;
  shape[3] = shapeOf(cache)[1];
  Value bias = n.has(kAttendBias) ? n.reshape(n.input(kAttendBias), shape) : Value();
  shape[3] = valueRoom;
  Value result =
      n.create<AttendOp>(typeOf(cache).clone(shape), queries, cache, n.input(kAttendPosition), bias,
                         llvm::APFloat(float(n.real("scale", 1 / std::sqrt(double(depth))))),
                         llvm::APFloat(float(n.real("cap", 0))), n.integer("window", 0),
                         n.source(kAttendChunks).name, n.integer("chunk", 0));
  result = n.reshape(result, {shared, parts, heads / shared, tokens, valueRoom});
  result = n.reshape(n.transpose(result, {3, 0, 2, 1, 4}), {tokens, heads, parts * valueRoom});
  result = n.slice(result, 2, 0, width);
  return {asInput(n, result, input), cache};
}

std::vector<Rule> decodingRules() {
  return {{"deploy.Attend", kFloat, lowerAttend}, {"deploy.Rotate", kFloat, lowerRotate}};
}

} // namespace deploy::frontend
