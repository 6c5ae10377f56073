// The rule for Einsum: its operands are multiplied from the left, each pair as batched matrices.

#include "frontend/rules/Rule.h"

#include "llvm/ADT/StringExtras.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

namespace {

/// A letter, or for an axis of the ellipsis its negative distance from that one's end.
using Labels = nn::Shape;

struct Term {
  Value tensor;
  Labels labels;

  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  int64_t axisOf(int64_t label) const { return llvm::find(labels, label) - labels.begin(); }
  int64_t sizeOf(int64_t label) const { return has(label) ? shapeOf(tensor)[axisOf(label)] : 1; }
  nn::Shape sizesOf(const Labels &some) const {
    return llvm::map_to_vector<6>(some, [&](int64_t label) { return sizeOf(label); });
  }
};

} // namespace

static Labels readLabels(const Lowering &n, llvm::StringRef text, int64_t rank) {
  auto [before, after] = text.split("...");
  int64_t hidden = rank - std::ssize(before) - std::ssize(after);
  if (hidden < 0 || (hidden > 0 && !text.contains("...")) || !llvm::all_of(before, llvm::isAlpha) ||
      !llvm::all_of(after, llvm::isAlpha))
    n.invalid(std::format("{} does not name the axes of a tensor of rank {}", quote(text), rank));
  Labels labels(before.begin(), before.end());
  llvm::append_range(labels, llvm::seq<int64_t>(-hidden, 0));
  labels.append(after.begin(), after.end());
  return labels;
}

/// Puts the axes in the order of `labels`, which has all that the term has, and joins them.
static Value arrange(Builder &b, const Term &term, const Labels &labels,
                     llvm::ArrayRef<int64_t> shape) {
  nn::Shape permutation;
  for (int64_t label : labels)
    if (term.has(label))
      permutation.push_back(term.axisOf(label));
  return b.reshape(b.transpose(term.tensor, permutation), shape);
}

/// Drops the axes of size 1, which broadcast, and takes the diagonal where a label repeats.
static Term makeTerm(Lowering &n, Value tensor, const Labels &labels) {
  Term term;
  nn::Shape shape;
  for (auto [label, size] : llvm::zip_equal(labels, shapeOf(tensor)))
    if (size > 1) {
      term.labels.push_back(label);
      shape.push_back(size);
    }
  term.tensor = n.reshape(tensor, shape);

  for (int64_t axis = std::ssize(shape); axis-- > 0;) {
    int64_t first = term.axisOf(term.labels[axis]), size = shape[axis];
    if (first == axis)
      continue;
    if (shape[first] != size)
      n.invalid("a label stands for two sizes");
    nn::Shape order = axesBetween(0, std::ssize(shape));
    std::rotate(order.begin() + first + 1, order.begin() + axis, order.begin() + axis + 1);
    shape.erase(shape.begin() + axis);
    term.labels.erase(term.labels.begin() + axis);
    shape[first] = size * size;
    term.tensor =
        n.slice(n.reshape(n.transpose(term.tensor, order), shape), first, 0, size, size + 1);
    shape[first] = size;
  }
  return term;
}

static Term sumAllBut(Builder &b, const Term &term, llvm::function_ref<bool(int64_t)> isKept) {
  Labels kept = llvm::filter_to_vector<6>(term.labels, isKept);
  auto summed = llvm::filter_to_vector(axesBetween(0, std::ssize(term.labels)),
                                       [&](int64_t axis) { return !isKept(term.labels[axis]); });
  return {b.reshape(b.reduce(Reduction::Sum, term.tensor, summed), term.sizesOf(kept)), kept};
}

static Term multiply(Lowering &n, Term lhs, Term rhs, llvm::function_ref<bool(int64_t)> isNeeded) {
  lhs = sumAllBut(n, lhs, [&](int64_t label) { return isNeeded(label) || rhs.has(label); });
  rhs = sumAllBut(n, rhs, [&](int64_t label) { return isNeeded(label) || lhs.has(label); });
  Labels batch, rows, depth, columns;
  for (int64_t label : lhs.labels) {
    if (rhs.has(label) && rhs.sizeOf(label) != lhs.sizeOf(label))
      n.invalid("a label stands for two sizes");
    (!rhs.has(label) ? rows : isNeeded(label) ? batch : depth).push_back(label);
  }
  llvm::copy_if(rhs.labels, std::back_inserter(columns),
                [&](int64_t label) { return !lhs.has(label); });

  auto joined = [](const Labels &a, const Labels &b, const Labels &c) {
    return llvm::to_vector_of<int64_t, 6>(llvm::concat<const int64_t>(a, b, c));
  };
  auto matrices = [&](const Term &term, const Labels &first, const Labels &second) {
    nn::Shape shape = term.sizesOf(batch);
    shape.append({product(term.sizesOf(first)), product(term.sizesOf(second))});
    return arrange(n, term, joined(batch, first, second), shape);
  };
  Value left = matrices(lhs, rows, depth), right = matrices(rhs, depth, columns);
  Value result;
  if (depth.empty())
    result = n.multiply(left, right);
  else if (elementTypeOf(left).isF32() && !(rows.empty() && columns.empty()))
    result = n.matmul(left, right);
  else
    return sumAllBut(n, multiply(n, lhs, rhs, [](int64_t) { return true; }), isNeeded);
  return {n.reshape(result, joined(lhs.sizesOf(batch), lhs.sizesOf(rows), rhs.sizesOf(columns))),
          joined(batch, rows, columns)};
}

static Results lowerEinsum(Lowering &n) {
  std::string equation = n.text("equation", "");
  llvm::erase(equation, ' ');
  auto [left, right] = llvm::StringRef(equation).split("->");
  auto texts = llvm::to_vector(llvm::split(left, ','));
  if (std::ssize(texts) != n.inputCount())
    n.invalid(std::format("its equation has {} operands", texts.size()));

  llvm::SmallVector<Term> terms;
  std::map<int64_t, int> counts;
  for (auto [text, tensor] : llvm::zip_equal(texts, n.inputs())) {
    Labels labels = readLabels(n, text, rankOf(tensor));
    for (int64_t label : labels)
      ++counts[label];
    terms.push_back(makeTerm(n, tensor, labels));
  }

  // Without an arrow, the result has the ellipsis and then the letters that stand once.
  bool hasArrow = left.size() < equation.size();
  Labels result;
  for (auto [label, count] : counts)
    if (label < 0 || (count == 1 && !hasArrow))
      result.push_back(label);
  if (hasArrow)
    result = readLabels(n, right,
                        right.contains("...") ? std::ssize(right) - 3 + std::ssize(result)
                                              : std::ssize(right));
  if (llvm::any_of(result, [&](int64_t label) {
        return !counts.contains(label) || llvm::count(result, label) > 1;
      }))
    n.invalid("its result has a label twice, or one that no operand has");

  Term term = terms.front();
  for (size_t next = 1; next < terms.size(); ++next)
    term = multiply(n, term, terms[next], [&](int64_t label) {
      return llvm::is_contained(result, label) ||
             llvm::any_of(llvm::drop_begin(terms, next + 1),
                          [&](const Term &later) { return later.has(label); });
    });
  term = sumAllBut(n, term, [&](int64_t label) { return llvm::is_contained(result, label); });
  return {arrange(n, term, result, term.sizesOf(result))};
}

std::vector<Rule> einsumRules() {
  return {{"Einsum", static_cast<Kinds>(kFloat | kInt32), lowerEinsum}};
}

} // namespace deploy::frontend
