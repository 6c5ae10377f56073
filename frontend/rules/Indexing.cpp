// Rules for ops that read or write elements at given indices.

#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;
using Indices = std::vector<int64_t>;
using Sizes = llvm::ArrayRef<int64_t>;

static Value flatten(Builder &b, Value tensor) {
  return b.reshape(tensor, product(shapeOf(tensor)));
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static Results lowerGather(Lowering &n) {
  Value input = n.input(0);
  int64_t axis = n.toAxis(n.integer("axis", 0), rankOf(input)), size = shapeOf(input)[axis];
  Value picked = n.isConstant(1) ? pick(n, input, axis, n.constantIndices(1, size))
                                 : pick(n, input, axis, flatten(n, n.indexInput(1, size)));
  return {n.reshape(picked, n.outputShape())};
}

/// An elementwise gather or scatter may leave out the ends of the other axes.
static void checkElementIndices(const Lowering &n, Sizes data, Sizes indices, int64_t axis) {
  if (indices.size() != data.size() ||
      llvm::any_of(llvm::seq(std::ssize(data)),
                   [&](int64_t other) { return other != axis && indices[other] > data[other]; }))
    n.invalid(std::format("its indices have the shape {}, and its data {}", toString(indices),
                          toString(data)));
}

static Results lowerGatherElements(Lowering &n) {
  Value input = n.input(0);
  int64_t axis = n.toAxis(n.integer("axis", 0), rankOf(input)), size = shapeOf(input)[axis];
  Value indices = n.indexInput(1, size);
  Sizes shape = shapeOf(indices);
  checkElementIndices(n, shapeOf(input), shape, axis);
  for (int64_t other : llvm::seq(rankOf(input)))
    input = other == axis ? input : n.slice(input, other, 0, shape[other]);

  // Exporters expand one list of indices to all the other axes.
  if (n.isConstant(1)) {
    Indices all = n.constantIndices(1, size), list;
    int64_t inner = product(shape.drop_front(axis + 1));
    for (int64_t place : llvm::seq(shape[axis]))
      list.push_back(all[place * inner]);
    if (llvm::all_of(llvm::seq(std::ssize(all)), [&](int64_t place) {
          return all[place] == list[place / inner % shape[axis]];
        }))
      return {pick(n, input, axis, list)};
  }
  return {selectAlong(n, input, axis, indices)};
}

/// The sizes of the axes that each tuple of the node's indices runs through.
static Sizes indexedSizes(const Lowering &n, Value data, int64_t firstAxis) {
  Shape shape = *n.source(1).shape();
  if (firstAxis < 0 || std::ssize(shape) <= firstAxis || shape.back() < 1 ||
      firstAxis + shape.back() > rankOf(data) ||
      Sizes(shape).take_front(firstAxis) != shapeOf(data).take_front(firstAxis))
    n.invalid(std::format("its indices of the shape {} do not suit its data", toString(shape)));
  return shapeOf(data).slice(firstAxis, shape.back());
}

/// A row-major index for each tuple.
static Indices linearize(const Indices &tuples, Sizes sizes) {
  Indices flat;
  for (size_t first = 0; first < tuples.size(); first += sizes.size())
    flat.push_back(mlir::linearize(Sizes(tuples).slice(first, sizes.size()),
                                   mlir::computeSuffixProduct(sizes)));
  return flat;
}

static Value linearize(Builder &b, Value tuples, Sizes sizes) {
  Value strides =
      b.constant(std::ssize(sizes), llvm::to_vector_of<int32_t>(mlir::computeSuffixProduct(sizes)));
  return flatten(b, b.reduce(Reduction::Sum, b.multiply(tuples, strides), rankOf(tuples) - 1));
}

static Results lowerGatherNd(Lowering &n) {
  Value input = n.input(0);
  int64_t batchAxes = n.integer("batch_dims", 0);
  Sizes sizes = indexedSizes(n, input, batchAxes);
  int64_t batch = product(shapeOf(input).take_front(batchAxes));
  input =
      n.reshape(input, {batch, product(sizes), product(shapeOf(input)) / batch / product(sizes)});
  if (batch == 1 && n.isConstant(1))
    return {n.reshape(pick(n, input, 1, linearize(n.constantIndices(1, sizes), sizes)),
                      n.outputShape())};
  Value flat = linearize(n, n.indexInput(1, sizes), sizes);
  Value picked =
      batch == 1 ? pick(n, input, 1, flat)
                 : selectAlong(n, input, 1, n.reshape(flat, {batch, shapeOf(flat)[0] / batch, 1}));
  return {n.reshape(picked, n.outputShape())};
}

/// An index beyond the depth leaves its whole row off.
static Results lowerOneHot(Lowering &n) {
  nn::Shape shape = n.outputShape(), column = shape;
  int64_t axis = n.toAxis(n.integer("axis", -1), std::ssize(shape));
  auto depth = double(std::exchange(column[axis], 1));
  Value values = flatten(n, n.input(2));
  if (shapeOf(values)[0] != 2)
    n.invalid("it needs two values");
  return {n.map(
      {n.reshape(n.positionInput(0), column), countAlong(n, shape[axis], axis, std::ssize(shape)),
       n.slice(values, 0, 0, 1), n.slice(values, 0, 1, 1)},
      [&](Scalar index, Scalar place, Scalar off, Scalar on) {
        return select(equal(select(less(index, 0), index + depth, index), place), on, off);
      })};
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// How a scatter joins an element and its update.
static Value combine(Lowering &n, Value old, Value update) {
  std::string how = n.text("reduction", "none");
  if (how == "none")
    return update;
  if (how != "add" && how != "mul" && how != "max" && how != "min")
    n.invalid("it has the reduction " + quote(how));
  n.requireKindOfInput(kNumber);
  return n.map({old, update}, [&](Scalar a, Scalar b) {
    return how == "add" ? a + b : how == "mul" ? a * b : how == "max" ? max(a, b) : min(a, b);
  });
}

/// If the tuples are all combinations of some indices of each axis, in order and each once: those.
static std::optional<std::vector<Indices>> findBox(const Indices &tuples, size_t rank) {
  std::vector<llvm::SetVector<int64_t>> sides(rank);
  for (auto [place, index] : llvm::enumerate(tuples))
    sides[place % rank].insert(index);
  size_t count = tuples.size() / rank, repeats = count;
  std::vector<Indices> box;
  for (auto [axis, side] : llvm::enumerate(sides)) {
    if (repeats % side.size() != 0)
      return std::nullopt;
    repeats /= side.size();
    for (size_t tuple : llvm::seq(count))
      if (tuples[tuple * rank + axis] != side[tuple / repeats % side.size()])
        return std::nullopt;
    box.emplace_back(side.begin(), side.end());
  }
  return repeats == 1 ? std::optional(box) : std::nullopt;
}

/// Takes the places of `targets` along an axis from `updates`, and the others from `data`.
static Value replaceAlong(Builder &b, Value data, Value updates, int64_t axis,
                          const Indices &targets) {
  constexpr size_t kFewParts = 5;
  int64_t size = shapeOf(data)[axis];
  Indices sources(size, -1);
  for (auto [source, target] : llvm::enumerate(targets))
    sources[target] = int64_t(source);

  llvm::SmallVector<Sizes> parts;
  for (Sizes rest = sources; !rest.empty(); rest = rest.drop_front(parts.back().size()))
    parts.push_back(
        rest.take_while([&](int64_t source) { return (source < 0) == (rest.front() < 0); }));
  if (parts.size() <= kFewParts)
    return b.concat(llvm::map_to_vector(parts,
                                        [&](Sizes part) {
                                          return part.front() < 0
                                                     ? b.slice(data, axis,
                                                               part.data() - sources.data(),
                                                               std::ssize(part))
                                                     : pick(b, updates, axis, part);
                                        }),
                    axis);

  nn::Shape shape(rankOf(data), 1);
  shape[axis] = size;
  Value mask = b.constant(shape, llvm::to_vector_of<int32_t>(sources));
  std::ranges::replace(sources, -1, 0);
  return b.map({mask, data, pick(b, updates, axis, sources)},
               [](Scalar source, Scalar old, Scalar update) {
                 return select(less(source, 0), old, update);
               });
}

/// `updates` has the box's shape, and then the rest of the data's.
static Value scatterBox(Lowering &n, Value data, Value updates, llvm::ArrayRef<Indices> box,
                        int64_t axis = 0) {
  if (box.empty())
    return combine(n, data, updates);
  Value inner =
      scatterBox(n, pick(n, data, axis, box.front()), updates, box.drop_front(), axis + 1);
  return replaceAlong(n, data, inner, axis, box.front());
}

/// By selections. `targets` broadcasts to `updates`. Of several updates to one place the last
/// stays.
static Value scatterAlong(Lowering &n, Value data, Value updates, int64_t axis, Value targets) {
  Value places = countAlong(n, shapeOf(data)[axis], axis, rankOf(data));
  auto combined = [&](Reduction kind, Value terms) {
    return combineWhere(n, kind, terms, axis, targets, places, equal);
  };
  std::string how = n.text("reduction", "none");
  if (how == "mul")
    n.refuse("others");
  if (how != "none") {
    Reduction kind = how == "add" ? Reduction::Sum : how == "max" ? Reduction::Max : Reduction::Min;
    return n.map(
        {combine(n, data, combined(kind, updates))}, [](Scalar x) { return x; },
        elementTypeOf(data));
  }
  Value last = combined(Reduction::Max, countAlong(n, shapeOf(updates)[axis], axis, rankOf(data)));
  return n.map({last, data, selectAlong(n, updates, axis, last)},
               [](Scalar source, Scalar old, Scalar update) {
                 return select(less(source, 0), old, update);
               });
}

static Results lowerScatterNd(Lowering &n) {
  Value data = n.input(0);
  if (n.source(1).isEmpty())
    return {data};
  Value updates = n.input(2);
  Sizes sizes = indexedSizes(n, data, 0), rest = shapeOf(data).drop_front(sizes.size());
  int64_t count = product(*n.source(1).shape()) / std::ssize(sizes);
  if (product(shapeOf(updates)) != count * product(rest))
    n.invalid("its updates do not suit its indices");

  if (auto box =
          n.isConstant(1) ? findBox(n.constantIndices(1, sizes), sizes.size()) : std::nullopt) {
    auto shape = llvm::map_to_vector(*box, [](const Indices &side) { return std::ssize(side); });
    llvm::append_range(shape, rest);
    return {scatterBox(n, data, n.reshape(updates, shape), *box)};
  }
  Value rows = n.reshape(data, {product(sizes), product(rest)});
  updates = n.reshape(updates, {count, product(rest)});
  if (auto list = n.isConstant(1) ? findBox(linearize(n.constantIndices(1, sizes), sizes), 1)
                                  : std::nullopt)
    return {n.reshape(scatterBox(n, rows, updates, *list), shapeOf(data))};
  Value targets = n.reshape(linearize(n, n.indexInput(1, sizes), sizes), {count, 1});
  return {n.reshape(scatterAlong(n, rows, updates, 0, targets), shapeOf(data))};
}

static Results lowerScatterElements(Lowering &n) {
  Value data = n.input(0), updates = n.input(2);
  int64_t axis = n.toAxis(n.integer("axis", 0), rankOf(data));
  Value targets = n.indexInput(1, shapeOf(data)[axis]);
  Sizes shape = shapeOf(targets);
  checkElementIndices(n, shapeOf(data), shape, axis);
  if (shape != shapeOf(updates))
    n.invalid("its updates do not suit its indices");

  if (n.isConstant(1)) {
    Indices tuples;
    nn::Shape strides(mlir::computeSuffixProduct(shape));
    for (auto [place, index] : llvm::enumerate(n.constantIndices(1, shapeOf(data)[axis]))) {
      llvm::append_range(tuples, mlir::delinearize(int64_t(place), strides));
      tuples[place * shape.size() + axis] = index;
    }
    auto isSide = [](const Indices &side, int64_t size) { return std::ssize(side) == size; };
    if (auto box = findBox(tuples, shape.size()); box && std::ranges::equal(*box, shape, isSide))
      return {scatterBox(n, data, updates, *box)};
  }

  // What the indices leave out of the other axes goes to no place.
  nn::Shape none(shape.size(), 0), missing;
  for (auto [other, whole, part] : llvm::enumerate(shapeOf(data), shape))
    missing.push_back(int64_t(other) == axis ? 0 : whole - part);
  return {scatterAlong(n, data, n.pad(updates, none, missing), axis,
                       n.pad(targets, none, missing, -1))};
}

std::vector<Rule> indexingRules() {
  constexpr bool kSelects = true;
  constexpr std::string_view kNeeds = "constant, distinct indices if it multiplies";
  return {
      {"Gather", kAnyKind, lowerGather, {}, {}, kSelects},
      {"GatherElements", kAnyKind, lowerGatherElements, {}, {}, kSelects},
      {"GatherND", kAnyKind, lowerGatherNd, {}, {}, kSelects},
      {"OneHot", kIndex, lowerOneHot, {1}},
      {"ScatterND", kAnyKind, lowerScatterNd, {}, kNeeds},
      {"ScatterElements", kAnyKind, lowerScatterElements, {}, kNeeds},
      {"Scatter", kAnyKind, lowerScatterElements},
  };
}

} // namespace deploy::frontend
