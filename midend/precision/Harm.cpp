// Measures how much each rounding in a function adds to the error of its results.

#include "midend/precision/Harm.h"

#include "midend/Passes.h"
#include "midend/layers/CodedWeights.h"
#include "midend/nn/Constants.h"
#include "midend/precision/HostBody.h"
#include "midend/precision/HostProduct.h"
#include "midend/precision/Noise.h"
#include "midend/precision/Remedies.h"
#include "midend/precision/Stages.h"
#include "support/Interrupt.h"
#include "xdna/numbers/Bf16.h"

#include <random>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// The relative errors of rounding normally distributed values.
constexpr double kBf16Error = 0.0017, kBfp16Error = 0.0062;
/// Below this, what a split leaves of a product's error is not worth measuring.
constexpr double kGraveVariance = 0.02 * 0.02;
/// The most by which the variance of a row's error is raised because its values are alike.
constexpr double kMostCommonShare = 25;
/// Between two likely classes, a softmax's relative error has half the variance of its scores'
/// errors. Every row may be so.
constexpr double kContestedShare = 0.5;
/// How many times larger the error of tipped attention is on real inputs than on generated ones.
constexpr double kRealTipping = 10;
constexpr int64_t kFewElements = 8;
/// Masks stand for minus infinity by such values, which say nothing of a result's size.
constexpr float kHuge = 1e30F;

/// The NPU has no subnormal numbers, and a processor is a hundred times slower with them.
class NoSubnormals {
#ifdef __x86_64__
public:
  NoSubnormals() { _mm_setcsr(before | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  NoSubnormals(const NoSubnormals &) = delete;
  NoSubnormals &operator=(const NoSubnormals &) = delete;
  ~NoSubnormals() { _mm_setcsr(before); }

private:
  unsigned before = _mm_getcsr();
#endif
};

bool isFloat(TensorOp tensor) { return getElementTypeOrSelf(tensor).isF32(); }

/// Calls `visit(start, steps)` for each row of the distinct elements of a view. A row runs along
/// its innermost dimension, which holds the channels.
template <typename Visit>
void forEachRow(const Access &access, Visit visit) {
  DimSet varies = 0;
  for (auto [dim, stride] : enumerate(access.view.strides))
    if (stride != 0 && access.view.shape[dim] != 1)
      varies |= dimBit(int64_t(dim));
  Shape dims = inMemoryOrder(access.view, varies);
  ArrayRef<int64_t> inner = ArrayRef(dims).take_back();
  std::vector<int64_t> steps = access.steps(inner);
  for (int64_t start : access.steps(ArrayRef(dims).drop_back(inner.size())))
    visit(access.view.offset + start, steps);
}

template <typename Visit>
void forEachElement(const Access &access, Visit visit) {
  forEachRow(access, [&](int64_t start, ArrayRef<int64_t> steps) {
    for (int64_t step : steps)
      visit(start + step);
  });
}

/// Of the values that are finite, and no mask's.
double sumOfSquares(const Access &access) {
  double sum = 0;
  forEachElement(access, [&](int64_t offset) {
    if (double value = access.values[offset]; std::abs(value) < kHuge)
      sum += value * value;
  });
  return sum;
}

bool isOneRow(const View &view) {
  return count_if(view.shape, [](int64_t size) { return size > 1; }) == 1;
}

/// A row of scores is read by its differences, which may be small beside what they have in common.
double squaresAboutMean(const Access &access) {
  double sum = 0, count = 0;
  forEachElement(access, [&](int64_t offset) {
    if (double value = access.values[offset]; std::abs(value) < kHuge)
      std::tie(sum, count) = std::pair(sum + value, count + 1);
  });
  return sumOfSquares(access) - sum * sum / count;
}

/// What comes of rounding the elements to bf16.
double varianceOf(const Access &access) {
  std::optional<Noise> noise;
  std::vector<float> values, errors, units, slopes;
  constexpr uint32_t kExponentBits = 0x7F800000;
  const float unitShare = access.view.source.getDefiningOp<TensorOp>() ? 0x1p-7F : 0;
  forEachRow(access, [&](int64_t start, ArrayRef<int64_t> steps) {
    if (!noise)
      noise.emplace(steps.size());
    for (std::vector<float> *row : {&values, &errors, &units, &slopes})
      row->resize(steps.size());
    for (size_t index = 0; index < steps.size(); ++index) {
      float value = values[index] = access.values[start + steps[index]];
      units[index] =
          std::bit_cast<float>(std::bit_cast<uint32_t>(value) & kExponentBits) * unitShare;
      errors[index] = std::abs(value) < kHuge ? xdna::fromBf16(xdna::toBf16(value)) - value : 0;
      slopes[index] = access.slopes[start + steps[index]];
    }
    noise->add(values.data(), errors.data(), units.data(), slopes.data());
  });
  return noise ? noise->variance() : 0;
}

/// A map with a bf16 result rounds the factors of its products too (kernel/Precision.h), which adds
/// about as much again.
double roundingsIn(LayerOp layer) {
  auto multiplies = [](Operation &op) {
    return isa<arith::MulFOp, arith::DivFOp>(op) || isa<math::MathDialect>(op.getDialect());
  };
  return any_of(*layer.getBody(), multiplies) ? 2 : 1;
}

/// The layers that take the exponentials of a softmax, with no product or logarithm between them
/// and a result.
SmallVector<LayerOp> finalSoftmaxes(ArrayRef<LayerOp> layers, ArrayRef<BindOp> results) {
  auto isShifted = [](math::ExpOp exp) {
    return bool(exp.getOperand().getDefiningOp<arith::SubFOp>());
  };
  DenseSet<Value> last(llvm::from_range,
                       map_range(results, [](BindOp bind) -> Value { return bind.getTensor(); }));
  SmallVector<LayerOp> found;
  for (LayerOp layer : reverse(layers)) {
    if (!last.contains(layer.getStore().getTensor()) || contractionOf(layer) ||
        !layer.getOps<math::LogOp>().empty())
      continue;
    if (any_of(layer.getOps<math::ExpOp>(), isShifted))
      found.push_back(layer);
    else
      for (LoadOp load : layer.getOps<LoadOp>())
        last.insert(load.getSource());
  }
  return found;
}

class Run {
public:
  Run(func::FuncOp function, Sample sample);

  void forwards();
  void markResults(uint32_t seed);
  Harm backwards();

private:
  void mark(Operation *result, double weight);
  void markScores(LayerOp softmax);
  void run(LayerOp layer);
  void run(RecurOp op);
  void trace(LayerOp layer);
  void noteHugeScores(LayerOp layer);

  [[maybe_unused]] NoSubnormals noSubnormals;
  func::FuncOp function;
  Stages stages;
  Tape tape;
  SmallVector<LayerOp> layers;
  SmallVector<BindOp> arguments, results;
  std::mt19937 random;
  bool isFirstRun = false;
  Harm harm;
  /// The roundings that lead straight into huge scores.
  DenseSet<Operation *> tippers;
};

Run::Run(func::FuncOp function, Sample sample)
    : function(function), stages(function), layers(function.getOps<LayerOp>()) {
  for (BindOp bind : function.getOps<BindOp>())
    if (!bind->hasAttr(kProbeAttribute))
      (bind.getResult() ? results : arguments).push_back(bind);
  for (auto [bind, elements] : zip_equal(arguments, sample.getAsRange<ElementsAttr>())) {
    nn::ConstantData data = *nn::ConstantData::of(elements);
    float *memory = tape.write(bind);
    int64_t index = 0;
    tape.read(bind).view.forEachOffset(
        [&](int64_t offset) { memory[offset] = data.at<float>(index++); });
  }
}

void Run::forwards() {
  const Stage *stage = stages.all.begin();
  for (Operation &op : function.getOps()) {
    if (auto loop = dyn_cast<RecurOp>(op))
      run(loop);
    auto layer = dyn_cast<LayerOp>(op);
    if (!layer)
      continue;
    run(layer);
    if (layer == stage->layers.back() && !isInterrupted())
      for (Operation *forgotten : stage++->forgotten)
        tape.drop(forgotten);
  }
}

void Run::run(LayerOp layer) {
  if (isInterrupted())
    return;
  if (ContractOp contract = contractionOf(layer))
    runProduct(contract, *assignRoles(layer), tape);
  runBody(layer, tape);
}

/// No slope passes back through a recurrence. The sums before it count as results instead.
void Run::run(RecurOp op) {
  nn::Recurrence loop = recurrenceOf(op);
  std::ignore = loop.run(
      tape.writeAll(op.getGiven()),
      tape.elementsOf(op.getWeights(), ShapedType::getNumElements(op.getWeightsShape())).data(),
      tape.elementsOf(op.getInitial(), loop.directions * loop.batch * loop.states * loop.width)
          .data(),
      tape.writeAll(op.getTensor()));
}

bool isState(BindOp bind) {
  return bind.getTensor().getDefiningOp<TensorOp>().getState().has_value();
}

/// Gives a result the slopes by which an error in it counts relative to its size.
void Run::mark(Operation *result, double weight) {
  Access access = tape.readWithSlopes(result);
  double squares = sumOfSquares(access);
  if (squares == 0)
    return;
  SmallVector<BindOp> outputs = filter_to_vector(results, std::not_fn(isState));
  auto bind = dyn_cast<BindOp>(result);
  if (bind && (scoresWords(bind) || (equal(outputs, ArrayRef(bind)) && isOneRow(access.view))))
    squares = std::max(squares / kMostCommonShare, squaresAboutMean(access));
  // The errors of a few scores go together as the scores do, and random signs may cancel them.
  bool followsValues = isFirstRun && access.view.end() - access.view.offset <= kFewElements;
  auto slope = float(std::sqrt(weight / squares));
  forEachElement(access, [&](int64_t offset) {
    if (std::abs(access.values[offset]) < kHuge)
      access.slopes[offset] +=
          (followsValues ? access.values[offset] > 0 : random() % 2 == 0) ? slope : -slope;
  });
}

/// A model may be sure of every row of a sample, and its softmax then hides all errors.
void Run::markScores(LayerOp softmax) {
  DimSet dims = accessDims(softmax.getStore());
  auto slope = float(std::sqrt(kContestedShare / pointsOf(softmax, dims)));
  for (LoadOp load : softmax.getOps<LoadOp>()) {
    if (!tensorOf(load) || !isFloat(tensorOf(load)) || accessDims(load) != dims)
      continue;
    Access scores = tape.readWithSlopes(load);
    forEachElement(scores, [&](int64_t offset) {
      if (std::abs(scores.values[offset]) < kHuge)
        scores.slopes[offset] += random() % 2 == 0 ? slope : -slope;
    });
  }
}

/// Each output must meet the bound, and all the states together count as one.
void Run::markResults(uint32_t seed) {
  random.seed(seed);
  isFirstRun = seed == 0;
  double share = 1 / double(std::max<int64_t>(1, count_if(results, isState)));
  for (BindOp bind : results)
    if (isFloat(bind.getTensor().getDefiningOp<TensorOp>()))
      mark(bind, isState(bind) ? share : 1);
  for (LayerOp layer : finalSoftmaxes(layers, results))
    markScores(layer);
}

/// Where bf16's error in a score of attention exceeds 1, the softmax picks other keys. That does
/// little harm to a generated sample, whose keys have much the same values, and much to real ones.
void Run::noteHugeScores(LayerOp layer) {
  constexpr float kHugeScore = 1024;
  auto takesExponential = [](Operation *user) {
    return isa<LoadOp>(user) && !user->getParentOfType<LayerOp>().getOps<math::ExpOp>().empty();
  };
  Roles roles = *assignRoles(layer);
  if (!tensorOf(roles.a) || !tensorOf(roles.b) ||
      none_of(tensorOf(layer.getStore())->getUsers(), takesExponential))
    return;
  auto hasHuge = [&](Operation *op) {
    Access access = tape.read(op);
    bool found = false;
    forEachElement(access,
                   [&](int64_t offset) { found |= std::abs(access.values[offset]) > kHugeScore; });
    return found;
  };
  // The sums may lack a scale, and the scores may have a mask.
  if (!hasHuge(contractionOf(layer)) || !hasHuge(layer.getStore()))
    return;
  for (TensorOp factor : {tensorOf(roles.a), tensorOf(roles.b)}) {
    tippers.insert(factor);
    for (LayerOp writer : writersOf(factor))
      if (ContractOp contract = contractionOf(writer))
        for (Value operand : contract.getOperands())
          tippers.insert(operand.getDefiningOp());
  }
}

void Run::trace(LayerOp layer) {
  StoreOp store = layer.getStore();
  ContractOp contract = contractionOf(layer);
  if (isFloat(tensorOf(store))) {
    traceBody(layer, tape);
    double &variance = harm[tensorOf(store)];
    variance += roundingsIn(layer) * varianceOf(tape.readWithSlopes(store));
    for (LoadOp load : layer.getOps<LoadOp>())
      if (!tensorOf(load) && !isOnlyFactor(load) && load.getType().isF32()) {
        // A product's bias is kept in f32.
        variance += contract ? 0 : varianceOf(tape.readWithSlopes(load));
        tape.drop(load);
      }
  }
  if (!contract)
    return;
  // Sums that have no slope are compared or saturate, as before an ArgMax. Other inputs would tell.
  Access sums = tape.readWithSlopes(contract);
  if (std::all_of(sums.slopes, sums.slopes + sums.view.end(), std::logical_not()))
    mark(contract, 1);
  noteHugeScores(layer);
  Roles roles = *assignRoles(layer);
  auto [a, b] = traceProduct(contract, roles, tape);
  harm[roles.a] += a;
  harm[roles.b] += b;
  if (a + b > kGraveVariance)
    harm[contract] += traceSplitProduct(contract, roles, tape);
  tape.drop(contract);
  if (isCoded(roles.b))
    tape.drop(roles.b);
}

Harm Run::backwards() {
  DenseMap<Value, LayerOp> firstWriters;
  for (LayerOp layer : layers)
    firstWriters.try_emplace(layer.getStore().getTensor(), layer);
  for (const Stage &stage : reverse(stages.all)) {
    if (!stage.forgotten.empty())
      for (LayerOp layer : stage.layers)
        run(layer);
    for (LayerOp layer : reverse(stage.layers)) {
      if (isInterrupted())
        return Harm();
      trace(layer);
      if (firstWriters.at(layer.getStore().getTensor()) == layer)
        tape.drop(layer.getStore());
    }
  }
  for (BindOp bind : arguments)
    if (auto tensor = bind.getTensor().getDefiningOp<TensorOp>(); isFloat(tensor))
      harm[tensor] += varianceOf(tape.readWithSlopes(bind));
  for (Operation *tipper : tippers)
    harm[tipper] *= kRealTipping * kRealTipping;
  return std::move(harm);
}

bool suits(Sample sample, func::FuncOp function) {
  auto arguments =
      make_filter_range(function.getOps<BindOp>(), [](BindOp bind) { return !bind.getResult(); });
  return llvm::equal(to_vector(arguments), sample, [](BindOp bind, Attribute attribute) {
    auto elements = dyn_cast<ElementsAttr>(attribute);
    return elements && elements.getElementType().isF32() && nn::ConstantData::of(elements) &&
           elements.getNumElements() == ShapedType::getNumElements(bind.getShape());
  });
}

} // namespace

bool scoresWords(BindOp bind) {
  constexpr int64_t kLeastWords = 16384;
  ArrayRef<int64_t> shape = bind.getShape();
  if (!bind.getResult() || shape.size() != 3 || shape.back() < kLeastWords)
    return false;
  // Unlike the samples of a sound, each word has weights of its own.
  return any_of(bind->getParentOfType<func::FuncOp>().getOps<LayerOp>(), [&](LayerOp layer) {
    ContractOp contract = contractionOf(layer);
    return contract && any_of(contract.getOperands(), [&](Value factor) {
             auto load = factor.getDefiningOp<LoadOp>();
             return !tensorOf(load) &&
                    pointsOf(layer, accessDims(load) & ~reducedDims(contract)) >= shape.back();
           });
  });
}

std::optional<Effort> effortOf(func::FuncOp function) {
  // Forwards and backwards together.
  constexpr double kNanosecondsPerMac = 0.15, kNanosecondsPerOp = 3, kNanosecondsPerWeight = 8;
  Effort effort;
  for (RecurOp loop : function.getOps<RecurOp>())
    effort.nanoseconds += recurrenceOf(loop).multiplyAdds();
  for (LayerOp layer : function.getOps<LayerOp>()) {
    if (!assignRoles(layer) || !runsOnHost(layer))
      return std::nullopt;
    for (auto [value, dims] : analyseDims(layer)) {
      double points = pointsOf(layer, dims);
      auto load = value.getDefiningOp<LoadOp>();
      effort.nanoseconds +=
          points * (load && !tensorOf(load) ? kNanosecondsPerWeight : kNanosecondsPerOp);
      if (auto contract = value.getDefiningOp<ContractOp>())
        effort.nanoseconds += kNanosecondsPerMac * points * pointsOf(layer, reducedDims(contract));
    }
  }
  effort.elements = Stages(function).peakElements;
  return effort;
}

std::optional<Harm> measureHarm(func::FuncOp function, Sample sample, uint32_t seed) {
  if (!suits(sample, function))
    return std::nullopt;
  Run run(function, sample);
  run.forwards();
  if (isInterrupted())
    return std::nullopt;
  run.markResults(seed);
  Harm harm = run.backwards();
  if (any_of(make_second_range(harm), [](double variance) { return !std::isfinite(variance); }))
    return std::nullopt;
  return harm;
}

Harm assumeHarm(func::FuncOp function) {
  Harm harm;
  for (TensorOp tensor : function.getOps<TensorOp>())
    if (isFloat(tensor))
      harm[tensor] = kBf16Error * kBf16Error;
  for (LayerOp layer : function.getOps<LayerOp>()) {
    if (TensorOp tensor = tensorOf(layer.getStore()); isFloat(tensor))
      harm[tensor] = roundingsIn(layer) * kBf16Error * kBf16Error;
    if (ContractOp contract = contractionOf(layer))
      for (Value operand : contract.getOperands())
        harm[operand.getDefiningOp()] = kBfp16Error * kBfp16Error;
  }
  auto products = double(count_if(function.getOps<LayerOp>(), contractionOf));
  for (double &variance : make_second_range(harm))
    variance *= std::max(1.0, products);
  return harm;
}

} // namespace deploy::precision
