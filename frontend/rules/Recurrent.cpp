// Rules for RNN, GRU and LSTM.
//
// The products with the input do not depend on the state, so one product has those of all steps.
// The rest is an nn.recur. Its rows are padded with zero weights, and a backward direction runs
// forwards over the reversed input.

#include "frontend/rules/Gather.h"
#include "frontend/rules/Rule.h"

#include "llvm/ADT/StringExtras.h"

using mlir::Value;

namespace deploy::frontend {

using namespace nn;

namespace {

enum Input : uint8_t {
  kSequences,
  kInputWeights,
  kStateWeights,
  kBias,
  kLengths,
  kHidden,
  kCell,
  kPeepholes
};

/// Above this many weights for a step, a row of them and the state no longer fit one core. The
/// steps are then layers of their own, in which all cores share the weights. Weights that are not
/// constant stay f32, and a third as many fit.
constexpr int64_t kMostLoopWeights = int64_t{4} * 320 * 320;
constexpr int64_t kMostUnrolledSteps = 1024;
/// One loop must end well within the time that the driver gives a dispatch.
constexpr int64_t kMostLoopMultiplyAdds = int64_t{1} << 28, kMostLoopSteps = 1 << 13;

/// One row of the state, from some rows as nn.recur counts them.
struct Update {
  nn::Shape reads;
  std::function<Scalar(llvm::ArrayRef<Scalar>)> body;
};

/// What a step does. The parts of the given rows are listed in order.
struct Cell {
  /// `[D, hidden, input]` and `[D, 1, hidden]`. Null stands for zeros.
  llvm::SmallVector<Value> inputWeights, biases;
  /// `[D, hidden, hidden]`, for the first rows.
  llvm::SmallVector<Value> stateWeights;
  /// The node's input that each row of the state starts as, or -1.
  llvm::SmallVector<int> initial;
  llvm::SmallVector<Update> updates;
  bool isChained = false;
};

class RecurrentLayer {
public:
  RecurrentLayer(Lowering &n, int64_t gates, std::vector<std::string> activations);

  Cell simpleCell();
  Cell gruCell();
  Cell lstmCell();
  Results lower(Cell cell);

private:
  Value read(Input index, llvm::ArrayRef<int64_t> shape);
  Value gateOf(Input index, int64_t gate);
  Value biasOf(int64_t gate, bool ofInput, bool ofState);
  void addGate(Cell &cell, int64_t gate);
  Scalar activate(size_t which, Scalar x) const;
  Scalar gate(size_t which, Scalar x) const;
  void addUpdate(Cell &cell, int64_t state, Update update) const;

  Value stack(llvm::ArrayRef<Value> rows, llvm::ArrayRef<int64_t> shape, int64_t axis);
  Value inOrderOfSteps(Value tensor, int64_t direction);
  Value stepsInUse();
  Value project(const Cell &cell, int64_t direction);
  Value loop(const Cell &cell, Value given, Value weights, Value state);
  Value takeStep(const Cell &cell, Value given, Value weights, Value state);

  Lowering &n;
  bool isBatchFirst, isReversed;
  int64_t gates, directions, steps = 0, batch = 0, features = 0, hidden = 0, width = 0;
  bool isLoop = false, hasLengths = false;
  std::vector<std::string> activations;
  Value sequences;
};

} // namespace

RecurrentLayer::RecurrentLayer(Lowering &n, int64_t gates, std::vector<std::string> defaults)
    : n(n), isBatchFirst(n.integer("layout", 0) != 0),
      isReversed(n.text("direction", "") == "reverse"), gates(gates),
      directions(n.text("direction", "") == "bidirectional" ? 2 : 1),
      activations(std::move(defaults)), sequences(n.input(kSequences)) {
  if (rankOf(sequences) != 3 || rankOf(n.input(kStateWeights)) != 3)
    n.invalid("its input and its weights must have three axes");
  if (isBatchFirst)
    sequences = n.transpose(sequences, {1, 0, 2});
  std::tie(steps, batch, features) =
      std::tuple(shapeOf(sequences)[0], shapeOf(sequences)[1], shapeOf(sequences)[2]);
  hidden = shapeOf(n.input(kStateWeights)).back();

  int64_t padded = llvm::alignToPowerOf2(hidden, kRecurrenceLanes);
  isLoop = steps > 1 &&
           gates * padded * padded <= kMostLoopWeights / (n.isConstant(kStateWeights) ? 1 : 3);
  width = isLoop ? padded : hidden;
  if (!isLoop && steps > kMostUnrolledSteps)
    n.refuse(std::format("{} steps of {} units", steps, hidden));
  hasLengths = n.has(kLengths) && !(n.isConstant(kLengths) &&
                                    llvm::all_of(n.constantInput(kLengths).integers(),
                                                 [&](int64_t length) { return length == steps; }));

  const onnx::AttributeProto *given = n.attribute("activations");
  for (int index : llvm::seq(given ? given->strings_size() : 0)) {
    std::string name = llvm::StringRef(given->strings(index)).lower();
    if (index < std::ssize(activations))
      activations[index] = name;
    if (!llvm::is_contained({"sigmoid", "tanh", "relu", "softsign"}, name) ||
        name != activations[index % activations.size()])
      n.refuse("the activation " + quote(given->strings(index)));
  }
}

Value RecurrentLayer::read(Input index, llvm::ArrayRef<int64_t> shape) {
  Value tensor = n.input(index);
  if (shapeOf(tensor) != shape)
    n.invalid(std::format("its input {} has the shape {}, where {} is needed", int(index),
                          toString(shapeOf(tensor)), toString(shape)));
  return tensor;
}

Value RecurrentLayer::gateOf(Input index, int64_t gate) {
  Value all = read(index, {directions, gates * hidden, index == kInputWeights ? features : hidden});
  return n.slice(all, 1, gate * hidden, hidden);
}

Value RecurrentLayer::biasOf(int64_t gate, bool ofInput, bool ofState) {
  if (!n.has(kBias))
    return {};
  Value all =
      n.reshape(read(kBias, {directions, 2 * gates * hidden}), {directions, 2 * gates, hidden});
  Value first = n.slice(all, 1, gate, 1), second = n.slice(all, 1, gates + gate, 1);
  return ofInput && ofState ? n.add(first, second) : ofInput ? first : second;
}

void RecurrentLayer::addGate(Cell &cell, int64_t gate) {
  cell.inputWeights.push_back(gateOf(kInputWeights, gate));
  cell.biases.push_back(biasOf(gate, /*ofInput=*/true, /*ofState=*/true));
  cell.stateWeights.push_back(gateOf(kStateWeights, gate));
}

Scalar RecurrentLayer::activate(size_t which, Scalar x) const {
  const std::string &name = activations[which];
  return name == "sigmoid" ? sigmoid(x)
         : name == "tanh"  ? tanh(x)
         : name == "relu"  ? max(x, 0)
                           : x / (abs(x) + 1);
}

Scalar RecurrentLayer::gate(size_t which, Scalar x) const {
  double bound = n.real("clip", 0);
  return activate(which, bound > 0 ? clamp(x, -bound, bound) : x);
}

/// A sequence that has ended keeps its state. With lengths, the last given row is 0 for those.
void RecurrentLayer::addUpdate(Cell &cell, int64_t state, Update update) const {
  if (hasLengths) {
    if (!llvm::is_contained(update.reads, state))
      update.reads.push_back(state);
    size_t old = llvm::find(update.reads, state) - update.reads.begin();
    update.reads.push_back(std::ssize(cell.inputWeights));
    update.body = [old, body = update.body](llvm::ArrayRef<Scalar> x) {
      return select(less(0, x.back()), body(x), x[old]);
    };
  }
  cell.updates.push_back(std::move(update));
}

Cell RecurrentLayer::simpleCell() {
  Cell cell{.initial = {kHidden}};
  addGate(cell, 0);
  addUpdate(cell, 1 + int(hasLengths), {{0}, [this](auto x) { return gate(0, x[0]); }});
  return cell;
}

Cell RecurrentLayer::gruCell() {
  enum Row : uint8_t { kUpdate, kReset, kCandidate, kOfInput };
  Cell cell{.isChained = n.integer("linear_before_reset", 0) == 0};
  for (int64_t row : {kUpdate, kReset, kCandidate})
    addGate(cell, row);
  auto blend = [this](Scalar update, Scalar candidate, Scalar old) {
    Scalar fresh = gate(1, candidate);
    return fresh + gate(0, update) * (old - fresh);
  };

  if (cell.isChained) {
    int64_t state = gates + int(hasLengths) + 1;
    cell.initial = {-1, kHidden};
    cell.updates.push_back({{kReset, state}, [this](auto x) { return gate(0, x[0]) * x[1]; }});
    addUpdate(cell, state,
              {{kUpdate, kCandidate, state}, [=](auto x) { return blend(x[0], x[1], x[2]); }});
    return cell;
  }
  // The reset gate scales only the state's share of the candidate.
  cell.inputWeights.push_back(std::exchange(cell.inputWeights.back(), {}));
  cell.biases.back() = biasOf(kCandidate, /*ofInput=*/false, /*ofState=*/true);
  cell.biases.push_back(biasOf(kCandidate, /*ofInput=*/true, /*ofState=*/false));
  int64_t state = gates + 1 + int(hasLengths);
  cell.initial = {kHidden};
  addUpdate(cell, state, {{kUpdate, kReset, kCandidate, kOfInput, state}, [=, this](auto x) {
                            return blend(x[0], x[3] + gate(0, x[1]) * x[2], x[4]);
                          }});
  return cell;
}

Cell RecurrentLayer::lstmCell() {
  enum Row : uint8_t { kIn, kOut, kForget, kCandidate, kPeepIn, kPeepOut, kPeepForget };
  Cell cell{.initial = {kCell, kHidden}};
  for (int64_t row : {kIn, kOut, kForget, kCandidate})
    addGate(cell, row);
  bool peeps = n.has(kPeepholes), isCoupled = n.integer("input_forget", 0) != 0;
  if (peeps && hasLengths && isLoop)
    n.refuse("peepholes and lengths");
  for (int64_t row : llvm::seq(peeps ? 3 : 0)) {
    Value all = n.reshape(read(kPeepholes, {directions, 3 * hidden}), {directions, 3, hidden});
    cell.inputWeights.emplace_back();
    cell.biases.push_back(n.slice(all, 1, row, 1));
  }

  int64_t memory = std::ssize(cell.inputWeights) + int(hasLengths);
  Update remember = {{kIn, kForget, kCandidate, memory}, [=, this](auto x) {
                       Scalar in = gate(0, peeps ? x[0] + x[4] * x[3] : x[0]);
                       Scalar forget =
                           isCoupled ? 1 - in : gate(0, peeps ? x[1] + x[5] * x[3] : x[1]);
                       return forget * x[3] + in * gate(1, x[2]);
                     }};
  Update reveal = {{kOut, memory}, [=, this](auto x) {
                     return gate(0, peeps ? x[0] + x[2] * x[1] : x[0]) * activate(2, x[1]);
                   }};
  if (peeps) {
    remember.reads.append({kPeepIn, kPeepForget});
    reveal.reads.push_back(kPeepOut);
  }
  addUpdate(cell, memory, remember);
  addUpdate(cell, memory + 1, reveal);
  return cell;
}

/// Joins tensors of one shape along the axis of their units, each padded to a row.
Value RecurrentLayer::stack(llvm::ArrayRef<Value> rows, llvm::ArrayRef<int64_t> shape,
                            int64_t axis) {
  nn::Shape none(shape.size(), 0), spare = none;
  spare[axis] = width - hidden;
  return n.concat(llvm::map_to_vector(rows,
                                      [&](Value row) {
                                        return n.pad(row ? row : n.splat(shape, n.getF32Type(), 0),
                                                     none, spare);
                                      }),
                  axis);
}

/// Along the first axis. It is its own inverse.
Value RecurrentLayer::inOrderOfSteps(Value tensor, int64_t direction) {
  return isReversed || direction == 1 ? reverse(n, tensor, 0) : tensor;
}

/// `[T, B, 1]`: 1 where a sequence has not ended, and else 0.
Value RecurrentLayer::stepsInUse() {
  return n.map(
      {countAlong(n, steps, 0, 3), n.reshape(read(kLengths, batch), {1, batch, 1})},
      [](Scalar step, Scalar length) { return less(step, length).toInteger().toFloat(); },
      n.getF32Type());
}

/// `[1, T, B, X, W]`.
Value RecurrentLayer::project(const Cell &cell, int64_t direction) {
  auto own = [&](Value all) { return n.slice(all, 0, direction, 1); };
  Value weights = own(stack(cell.inputWeights, {directions, hidden, features}, 1));
  Value rows = n.reshape(inOrderOfSteps(sequences, direction), {1, steps * batch, features});
  rows = n.add(n.matmul(rows, n.transposeMatrices(weights)),
               own(stack(cell.biases, {directions, 1, hidden}, 2)));
  rows = n.reshape(rows, {steps, batch, std::ssize(cell.biases) * width});
  if (hasLengths)
    rows = n.concat(
        {rows, n.broadcast(inOrderOfSteps(stepsInUse(), direction), {steps, batch, width})}, 2);
  return n.reshape(rows, {1, steps, batch, shapeOf(rows).back() / width, width});
}

Value RecurrentLayer::loop(const Cell &cell, Value given, Value weights, Value state) {
  nn::Shape shape(shapeOf(state));
  shape.insert(shape.begin() + 1, shapeOf(given)[1]);
  auto reads = llvm::map_to_vector(cell.updates, [&](const Update &update) -> mlir::Attribute {
    return n.getDenseI64ArrayAttr(update.reads);
  });
  auto op = n.create<RecurOp>(typeOf(state).clone(shape), given, weights, state,
                              n.getArrayAttr(reads), cell.isChained, reads.size());
  for (auto [region, update] : llvm::zip_equal(op.getUpdates(), cell.updates)) {
    mlir::Block &body = region.emplaceBlock();
    auto rows = llvm::map_to_vector(update.reads, [&](int64_t) {
      return Scalar(body.addArgument(n.getF32Type(), n.getLoc()));
    });
    Value result = update.body(rows).value();
    mlir::OpBuilder::atBlockEnd(&body).create<YieldOp>(n.getLoc(), result);
  }
  return op;
}

/// What `loop` gives for one step, in products and maps.
Value RecurrentLayer::takeStep(const Cell &cell, Value given, Value weights, Value state) {
  int64_t count = shapeOf(given)[3], first = gates - int64_t(cell.isChained);
  llvm::SmallVector<Value> rows;
  auto split = [&](Value all, int64_t parts) {
    all = n.reshape(all, {directions, batch, parts * width});
    return llvm::map_to_vector(llvm::seq(parts),
                               [&](int64_t part) { return n.slice(all, 2, part * width, width); });
  };
  auto addProduct = [&](Value factor, int64_t gate, int64_t parts) {
    Value matrix = n.reshape(n.slice(weights, 2, gate, parts), {directions, hidden, parts * width});
    Value start = n.reshape(n.slice(given, 3, gate, parts), {directions, batch, parts * width});
    llvm::copy(split(n.add(n.matmul(factor, matrix), start), parts), rows.begin() + gate);
  };
  llvm::append_range(rows, split(given, count));
  llvm::append_range(rows, split(state, std::ssize(cell.updates)));

  addProduct(rows.back(), 0, first);
  for (auto [row, update] : llvm::enumerate(cell.updates)) {
    rows[count + row] = n.mapAll(
        llvm::map_to_vector(update.reads, [&](int64_t read) { return rows[read]; }), update.body);
    if (cell.isChained && row == 0)
      addProduct(rows[count], first, 1);
  }
  return n.concat(llvm::map_to_vector(
                      llvm::drop_begin(rows, count),
                      [&](Value row) { return n.reshape(row, {directions, 1, batch, 1, width}); }),
                  3);
}

Results RecurrentLayer::lower(Cell cell) {
  int64_t states = std::ssize(cell.initial);
  auto swapBatch = [&](Value tensor) {
    return isBatchFirst ? n.transpose(tensor, {1, 0, 2}) : tensor;
  };
  auto initial = llvm::map_to_vector(cell.initial, [&](int index) {
    if (!n.has(index))
      return Value();
    return swapBatch(read(Input(index), {isBatchFirst ? batch : directions,
                                         isBatchFirst ? directions : batch, hidden}));
  });
  Value state =
      n.reshape(stack(initial, {directions, batch, hidden}, 2), {directions, batch, states, width});
  Value weights =
      n.reshape(n.transposeMatrices(stack(cell.stateWeights, {directions, hidden, hidden}, 1)),
                {directions, hidden, gates, width});
  Value given =
      n.concat(llvm::map_to_vector(llvm::seq(directions),
                                   [&](int64_t direction) { return project(cell, direction); }),
               0);

  int64_t longest = !isLoop ? 1
                            : std::clamp<int64_t>(kMostLoopMultiplyAdds / (gates * hidden * width),
                                                  4, kMostLoopSteps);
  int64_t count = llvm::divideCeilSigned(steps, longest);
  llvm::SmallVector<Value> pieces;
  for (int64_t piece : llvm::seq(count)) {
    int64_t first = steps * piece / count, length = steps * (piece + 1) / count - first;
    Value part = n.slice(given, 1, first, length);
    Value all = isLoop ? loop(cell, part, weights, state) : takeStep(cell, part, weights, state);
    pieces.push_back(n.slice(n.slice(all, 3, states - 1, 1), 4, 0, hidden));
    state = n.reshape(n.slice(all, 1, length - 1, 1), shapeOf(state));
  }

  Value joined = n.concat(pieces, 1);
  Value outputs = n.concat(llvm::map_to_vector(llvm::seq(directions),
                                               [&](int64_t direction) {
                                                 return inOrderOfSteps(
                                                     n.reshape(n.slice(joined, 0, direction, 1),
                                                               {steps, 1, batch, hidden}),
                                                     direction);
                                               }),
                           1);
  auto whereUsed = [&](Value tensor, Value used) {
    return n.map({used, tensor}, [](Scalar flag, Scalar x) { return select(less(0, flag), x, 0); });
  };
  if (hasLengths)
    outputs = whereUsed(outputs, n.reshape(stepsInUse(), {steps, 1, batch, 1}));
  Results results = {isBatchFirst ? n.transpose(outputs, {2, 0, 1, 3}) : outputs};
  for (int64_t row : llvm::reverse(llvm::seq(states))) {
    Value last =
        n.reshape(n.slice(n.slice(state, 2, row, 1), 3, 0, hidden), {directions, batch, hidden});
    // As in ONNX Runtime, an empty sequence gives zeros.
    results.push_back(
        swapBatch(hasLengths ? whereUsed(last, n.slice(stepsInUse(), 0, 0, 1)) : last));
  }
  return results;
}

std::vector<Rule> recurrentRules() {
  auto rule = [](int64_t gates, const std::vector<std::string> &activations,
                 Cell (RecurrentLayer::*cell)()) {
    return [=](Lowering &n) {
      RecurrentLayer layer(n, gates, activations);
      return layer.lower((layer.*cell)());
    };
  };
  static_assert(kMostUnrolledSteps == 1024, "the texts below give this number");
  constexpr std::string_view kNeeds = "Sigmoid, Tanh, Relu or Softsign, alike in both directions; "
                                      "at most 1024 steps if they are no "
                                      "loop; and not both peepholes and lengths";
  return {
      {"RNN", kFloat, rule(1, {"tanh"}, &RecurrentLayer::simpleCell), {}, kNeeds},
      {"GRU", kFloat, rule(3, {"sigmoid", "tanh"}, &RecurrentLayer::gruCell), {}, kNeeds},
      {"LSTM", kFloat, rule(4, {"sigmoid", "tanh", "tanh"}, &RecurrentLayer::lstmCell), {}, kNeeds},
  };
}

} // namespace deploy::frontend
