// What an nn.recur is made of, and its evaluation on the host.

#include "midend/nn/Recurrence.h"

#include "midend/nn/ScalarProgram.h"

using namespace mlir;

namespace deploy::nn {

Recurrence::Recurrence(Operation *op, ArrayRef<int64_t> given, ArrayRef<int64_t> weights,
                       ArrayAttr reads, bool isChained)
    : op(op), directions(given[0]), steps(given[1]), batch(given[2]), rows(given[3]),
      width(given[4]), depth(weights[1]), gates(weights[2]), states(op->getNumRegions()),
      isChained(isChained) {
  for (auto list : reads.getAsRange<DenseI64ArrayAttr>())
    this->reads.push_back(list.asArrayRef());
}

Recurrence::Recurrence(RecurOp op)
    : Recurrence(op, shapeOf(op.getGiven()), shapeOf(op.getWeights()), op.getReads(),
                 op.getChained()) {}

LogicalResult Recurrence::verify() const {
  if (std::min({directions, batch, depth}) < 1 || steps < 2 || width % kRecurrenceLanes != 0 ||
      depth > width || gates > rows || std::min(gates, states) < (isChained ? 2 : 1))
    return op->emitOpError() << "expects several steps, and rows by " << kRecurrenceLanes
                             << " lanes that are enough for its weights";
  auto suits = [&](Region &update, ArrayRef<int64_t> list) {
    auto isFloat = [](Type type) { return type.isF32(); };
    auto yield = update.front().empty() ? nullptr : dyn_cast<YieldOp>(update.front().back());
    return yield && isFloat(yield.getValue().getType()) &&
           update.getNumArguments() == list.size() &&
           llvm::all_of(update.getArgumentTypes(), isFloat) &&
           llvm::all_of(list, [&](int64_t row) { return row >= 0 && row < rows + states; });
  };
  if (!std::ranges::equal(op->getRegions(), reads, suits))
    return op->emitOpError("expects each update to take the rows that it reads, and to yield f32");
  return success();
}

LogicalResult Recurrence::run(const float *given, const float *weights, const float *initial,
                              float *result) const {
  std::vector<ScalarProgram> updates;
  for (Region &update : op->getRegions()) {
    std::optional<ScalarProgram> program = ScalarProgram::compile(update.front());
    if (!program)
      return failure();
    updates.push_back(std::move(*program));
  }

  std::vector<float> all((rows + states) * width);
  float *state = &all[rows * width];
  auto multiply = [&](const float *matrix, int64_t row, int64_t firstGate, int64_t endGate) {
    for (int64_t k : llvm::seq(depth))
      for (int64_t lane = firstGate * width; lane < endGate * width; ++lane)
        all[lane] += state[row * width + k] * matrix[k * gates * width + lane];
  };
  auto takeStep = [&](const float *matrix) {
    multiply(matrix, states - 1, 0, gates - int64_t(isChained));
    for (int64_t row : llvm::seq(states)) {
      for (int64_t lane : llvm::seq(width)) {
        for (auto [argument, read] : llvm::enumerate(reads[row]))
          updates[row].setArgument(argument, all[read * width + lane]);
        state[row * width + lane] = float(updates[row].run());
      }
      if (isChained && row == 0)
        multiply(matrix, 0, gates - 1, gates);
    }
  };

  for (int64_t sequence : llvm::seq(directions * batch)) {
    int64_t direction = sequence / batch;
    std::copy_n(initial + sequence * states * width, states * width, state);
    for (int64_t step : llvm::seq(steps)) {
      int64_t place = (direction * steps + step) * batch + sequence % batch;
      std::copy_n(given + place * rows * width, rows * width, all.begin());
      takeStep(weights + direction * depth * gates * width);
      std::copy_n(state, states * width, result + place * states * width);
    }
  }
  return success();
}

} // namespace deploy::nn
