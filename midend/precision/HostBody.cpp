// A layer's body on the host, forwards and backwards, but for its matrix product.
//
// The points of the nest are *rows*, which are independent, times *terms*, which the body reduces
// over. Some rows are taken at a time, and each op runs over all of them, term after term.

#include "midend/precision/HostBody.h"

#include "midend/nn/ScalarProgram.h"
#include "midend/precision/Derivatives.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// The values of a body then stay in the caches.
constexpr int64_t kPiecePoints = 1 << 13;
constexpr int64_t kLeastPieceRows = 16;

/// One op of the body, with its values for the rows at hand.
struct Step {
  Operation *op = nullptr;
  SmallVector<size_t, 3> operands;
  /// 1 if it is the same for all.
  int64_t terms = 1;
  Rule rule;
  /// For an op that reads or writes the tape.
  Access access;
  std::vector<int64_t> rowSteps, termSteps;
  /// By term, and then by row. An op that needs no slopes has none.
  std::vector<float> values, slopes;
};

class Body {
public:
  Body(LayerOp layer, Tape &tape, bool withSlopes);

  template <typename Finish>
  void forEachPiece(Finish finish);
  void store();
  void trace();

private:
  void addStep(Operation &op, int64_t terms, bool withSlopes);
  template <typename Visit>
  void forEachElement(Step &step, Visit visit);
  template <typename Visit>
  void forEachTerm(Step &step, const Visit &visit);
  int64_t startOf(const Step &step, int64_t term) const { return step.terms > 1 ? term * rows : 0; }
  void run(Step &step);
  void reduce(Step &step, Reduction kind);
  void traceReduction(Step &step, Reduction kind);
  float slopeOfTipping(float score, int64_t term, int64_t row) const;

  Tape &tape;
  bool hasExponential;
  Shape rowDims, termDims;
  int64_t rowCount = 1, termCount = 1;
  /// How many rows are at hand.
  int64_t rows = 0;
  /// The last is the store.
  std::vector<Step> steps;
  DenseMap<Value, size_t> indices;
};

Body::Body(LayerOp layer, Tape &tape, bool withSlopes)
    : tape(tape), hasExponential(!layer.getOps<math::ExpOp>().empty()) {
  DimSet reduced = 0;
  for (ReduceOp reduce : layer.getOps<ReduceOp>())
    reduced |= reducedDims(reduce);
  Access result = tape.read(layer.getStore());
  rowDims = inMemoryOrder(result.view, accessDims(layer.getStore()) & ~reduced);
  termDims = toDims(reduced);
  rowCount = result.count(rowDims);
  termCount = result.count(termDims);
  DenseMap<Value, DimSet> dims = analyseDims(layer);
  for (Operation &op : *layer.getBody()) {
    if (auto load = dyn_cast<LoadOp>(op); load && isOnlyFactor(load))
      continue;
    DimSet varies = isa<StoreOp>(op) ? accessDims(&op) : dims.at(op.getResult(0));
    addStep(op, (varies & reduced) != 0 ? termCount : 1, withSlopes);
  }
}

void Body::addStep(Operation &op, int64_t terms, bool withSlopes) {
  Step step = {.op = &op, .terms = terms};
  Value value = isa<StoreOp>(op) ? op.getOperand(0) : op.getResult(0);
  bool hasSlopes = withSlopes && value.getType().isF32() && !isa<arith::ConstantOp>(op);
  if (isa<LoadOp, ContractOp, StoreOp>(op)) {
    step.access = hasSlopes ? tape.readWithSlopes(&op) : tape.read(&op);
    step.termSteps = step.access.steps(termDims, 0, terms);
  } else if (!isa<ReduceOp, arith::ConstantOp>(op)) {
    step.rule = *ruleFor(op);
  }
  if (!isa<LoadOp, ContractOp>(op))
    for (Value operand : op.getOperands())
      if (indices.contains(operand))
        step.operands.push_back(indices.at(operand));

  int64_t mostRows = std::min(rowCount, std::max(kLeastPieceRows, kPiecePoints / termCount));
  auto constant = dyn_cast<arith::ConstantOp>(op);
  step.values.assign(terms * mostRows, constant ? float(nn::numberOf(constant)) : 0);
  if (hasSlopes)
    step.slopes.resize(step.values.size());
  indices.try_emplace(value, steps.size());
  steps.push_back(std::move(step));
}

/// Calls `visit(term, row, offset)`, with the element's offset on the tape.
template <typename Visit>
void Body::forEachElement(Step &step, Visit visit) {
  for (int64_t term = 0; term < step.terms; ++term) {
    int64_t start = step.access.view.offset + step.termSteps[term];
    for (int64_t row = 0; row < rows; ++row)
      visit(term, row, start + step.rowSteps[row]);
  }
}

/// Visits several terms at once if every operand has them.
template <typename Visit>
void Body::forEachTerm(Step &step, const Visit &visit) {
  bool areAlike = all_of(step.operands, [&](size_t index) { return steps[index].terms > 1; });
  int64_t together = areAlike ? step.terms : 1;
  for (int64_t term = 0; term < step.terms; term += together) {
    auto slopesOf = [&](Step &some) {
      return some.slopes.empty() ? nullptr : &some.slopes[startOf(some, term)];
    };
    Applications all = {.count = together * rows,
                        .results = &step.values[term * rows],
                        .resultSlopes = slopesOf(step)};
    for (size_t number = 0; number < all.operands.size(); ++number) {
      Step &operand = steps[step.operands[number < step.operands.size() ? number : 0]];
      all.operands[number] = &operand.values[startOf(operand, term)];
      all.operandSlopes[number] = number < step.operands.size() ? slopesOf(operand) : nullptr;
    }
    visit(all);
  }
}

void Body::reduce(Step &step, Reduction kind) {
  const Step &operand = steps[step.operands.front()];
  auto combineWith = [&](auto combine) {
    std::copy_n(operand.values.begin(), rows, step.values.begin());
    for (int64_t term = 1; term < termCount; ++term)
      for (int64_t row = 0; row < rows; ++row)
        step.values[row] = combine(step.values[row], operand.values[startOf(operand, term) + row]);
  };
  if (kind == Reduction::Sum)
    combineWith(std::plus());
  else if (kind == Reduction::Max)
    combineWith(std::ranges::max);
  else
    combineWith(std::ranges::min);
}

/// Of several terms that tie for the extreme, the first gets the slope.
void Body::traceReduction(Step &step, Reduction kind) {
  Step &operand = steps[step.operands.front()];
  if (operand.slopes.empty())
    return;
  for (int64_t term = 0; term < termCount; ++term)
    for (int64_t row = 0, start = startOf(operand, term); row < rows; ++row) {
      if (kind == Reduction::Sum)
        operand.slopes[start + row] += step.slopes[row];
      else if (operand.values[start + row] == step.values[row])
        operand.slopes[start + row] +=
            std::exchange(step.slopes[row], 0) + slopeOfTipping(step.values[row], term, row);
    }
}

/// A softmax of large scores picks one, and has no slope, but a rounding can make it pick another.
/// So its largest score gets the slope that it would have at a tie, as if it were not so large.
float Body::slopeOfTipping(float score, int64_t term, int64_t row) const {
  constexpr float kLargeScore = 64, kSlopeAtTie = 0.25;
  const Step &result = steps[steps.back().operands.front()];
  if (!hasExponential || std::abs(score) < kLargeScore || result.slopes.empty())
    return 0;
  return kSlopeAtTie * kLargeScore / std::abs(score) * result.slopes[startOf(result, term) + row];
}

void Body::run(Step &step) {
  if (auto reduction = dyn_cast<ReduceOp>(step.op))
    reduce(step, reduction.getKind());
  else if (step.rule.run)
    forEachTerm(step, step.rule.run);
  else if (isa<LoadOp, ContractOp>(step.op))
    forEachElement(step, [&](int64_t term, int64_t row, int64_t offset) {
      step.values[term * rows + row] = step.access.values[offset];
    });
}

template <typename Finish>
void Body::forEachPiece(Finish finish) {
  int64_t mostRows = std::ssize(steps.front().values) / steps.front().terms;
  for (int64_t first = 0; first < rowCount; first += rows) {
    rows = std::min(mostRows, rowCount - first);
    for (Step &step : steps) {
      if (step.access.values)
        step.rowSteps = step.access.steps(rowDims, first, rows);
      run(step);
    }
    std::invoke(finish, *this);
  }
}

void Body::store() {
  float *memory = tape.write(steps.back().op);
  const Step &result = steps[steps.back().operands.front()];
  forEachElement(steps.back(), [&](int64_t term, int64_t row, int64_t offset) {
    memory[offset] = result.values[startOf(result, term) + row];
  });
}

void Body::trace() {
  for (Step &step : steps)
    std::ranges::fill(step.slopes, 0);
  for (Step &step : reverse(steps)) {
    if (step.slopes.empty())
      continue;
    if (isa<StoreOp>(step.op)) {
      Step &result = steps[step.operands.front()];
      forEachElement(step, [&](int64_t term, int64_t row, int64_t offset) {
        result.slopes[startOf(result, term) + row] += step.access.slopes[offset];
      });
    } else if (auto reduction = dyn_cast<ReduceOp>(step.op)) {
      traceReduction(step, reduction.getKind());
    } else if (step.rule.trace) {
      forEachTerm(step, step.rule.trace);
    } else {
      forEachElement(step, [&](int64_t term, int64_t row, int64_t offset) {
        step.access.slopes[offset] += step.slopes[term * rows + row];
      });
    }
  }
}

} // namespace

bool isOnlyFactor(LoadOp load) { return all_of(load->getUsers(), llvm::IsaPred<ContractOp>); }

bool runsOnHost(LayerOp layer) {
  return all_of(*layer.getBody(), [](Operation &op) {
    return isa<LoadOp, StoreOp, ContractOp, ReduceOp, arith::ConstantOp>(op) || ruleFor(op);
  });
}

void runBody(LayerOp layer, Tape &tape) {
  Body(layer, tape, /*withSlopes=*/false).forEachPiece(&Body::store);
}

void traceBody(LayerOp layer, Tape &tape) {
  Value result = layer.getStore().getValue();
  if (result.getType().isF32() && !result.getDefiningOp<arith::ConstantOp>())
    Body(layer, tape, /*withSlopes=*/true).forEachPiece(&Body::trace);
}

} // namespace deploy::precision
