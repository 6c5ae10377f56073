// What can be done about each rounding in a function, and what that costs.

#include "midend/precision/Remedies.h"

#include "midend/array/Target.h"
#include "midend/kernel/Panels.h"
#include "midend/layers/Attention.h"
#include "midend/layers/CodedWeights.h"
#include "midend/precision/Exact.h"
#include "xdna/numbers/Bfp16.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// A layer with an f32 result keeps 15 bits where one with a bf16 result keeps 8.
constexpr double kLeftByWidening = 0x1p-14;
/// A second part doubles the multiplications, of which the array does some 20 million in a
/// microsecond, with the packing of their operands.
constexpr double kSplitMacsPerMicrosecond = 2e7;
/// For the whole array, with all of f32's bits.
constexpr double kExactOpsPerMicrosecond = 6e4;
/// The CPU is faster than an exact layer that takes this long.
constexpr double kLongestExactMicroseconds = 2000;
/// Kernels transpose only narrow elements. The DMA would fetch wide ones a word at a time.
constexpr double kTransposingSlowdown = 10;
/// The array's cores take about 3 cycles for a score of fused attention. A wide exponential adds
/// two. So does a wide operand, which leaves room only for smaller tiles.
constexpr double kScoresPerMicrosecond = 2e4, kWideScoresPerMicrosecond = 3e4;
/// Every remedy adds a kernel call or a transfer.
constexpr double kLeastMicroseconds = 0.2;

double elementsOf(Operation *access) {
  return pointsOf(access->getParentOfType<LayerOp>(), accessDims(access));
}

/// For each layer that is part of attention, the number of its scores.
DenseMap<Operation *, double> findAttention(func::FuncOp function) {
  DenseMap<Operation *, double> scores;
  for (LayerOp last : function.getOps<LayerOp>())
    if (std::optional<AttentionLayers> parts = AttentionLayers::endingIn(last))
      for (LayerOp layer : parts->layers())
        scores[layer] = elementsOf(parts->scores);
  return scores;
}

double wideningOf(TensorOp tensor, const DenseMap<Operation *, double> &scores,
                  double bytesPerMicrosecond) {
  constexpr double kAddedBytes = 2;
  bool staysInCores = all_of(tensor->getUsers(),
                             [&](Operation *user) { return scores.contains(user->getParentOp()); });
  double microseconds = 0;
  for (Operation *user : tensor->getUsers()) {
    auto layer = user->getParentOfType<LayerOp>();
    if (layer && !staysInCores)
      microseconds += kAddedBytes * elementsOf(user) / bytesPerMicrosecond *
                      (assignRoles(layer)->kind == Roles::Kind::Blocks ? kTransposingSlowdown : 1);
    if (layer && isa<LoadOp>(user))
      microseconds += scores.lookup(layer) / kWideScoresPerMicrosecond;
  }
  return microseconds;
}

/// Large weights are mended in two steps, of which the first takes less than half the bytes.
SmallVector<Remedy, 2> splittingOf(LoadOp operand, double variance, double bytesPerMicrosecond) {
  constexpr double kBytesInPart = double(sizeof(xdna::Bfp16Group)) / xdna::kBfp16GroupValues;
  constexpr double kBytesInNibble = 0.5,
                   kLeftByNibbles = 1.0 / (kernel::kNibbleSteps * kernel::kNibbleSteps);
  double multiplying = pointsOf(operand->getParentOfType<LayerOp>()) / kSplitMacsPerMicrosecond;
  // No code is rounded. A scale and the sum that it scales are, but only to bf16.
  constexpr double kLeftOfCodes = 0.15;
  if (isCoded(operand))
    return {{operand, kLeftOfCodes * variance, multiplying}};
  double perByte = tensorOf(operand) ? 0 : elementsOf(operand) / bytesPerMicrosecond;
  double saved = (kBytesInPart - kBytesInNibble) * perByte;
  if (operand.getSplit() || saved < kLeastMicroseconds)
    return {{operand, variance, multiplying + kBytesInPart * perByte}};
  return {{operand, (1 - kLeftByNibbles) * variance, multiplying + kBytesInNibble * perByte,
           /*isBrief=*/true},
          {operand, kLeftByNibbles * variance, saved}};
}

} // namespace

SmallVector<LayerOp> writersOf(TensorOp tensor) {
  return map_to_vector(make_filter_range(tensor->getUsers(), llvm::IsaPred<StoreOp>),
                       [](Operation *store) { return store->getParentOfType<LayerOp>(); });
}

LogicalResult Remedy::apply() const {
  if (auto layer = dyn_cast<LayerOp>(subject))
    return microseconds > kLongestExactMicroseconds ? failure() : makeExact(layer);
  if (auto load = dyn_cast<LoadOp>(subject)) {
    if (!isBrief || !load.getSplit())
      load.setBrief(isBrief);
    load.setSplit(contractionOf(load->getParentOfType<LayerOp>()) != nullptr);
    return success();
  }
  auto tensor = cast<TensorOp>(subject);
  tensor.setWide(true);
  for (LayerOp layer : writersOf(tensor))
    layer.setFine(layer.getFine() || staysCoarse(layer));
  return success();
}

double microsecondsIfExact(LayerOp layer) { return pointsOf(layer) / kExactOpsPerMicrosecond; }

double estimateMicroseconds(func::FuncOp function) {
  constexpr double kSetUpMicroseconds = 5, kBytesInElement = 2;
  const xdna::Costs costs = Target::of(function).costs;
  double microseconds = costs.launchMicroseconds;
  DenseMap<Operation *, double> scores = findAttention(function);
  for (LayerOp layer : function.getOps<LayerOp>()) {
    if (scores.contains(layer)) {
      microseconds +=
          contractionOf(layer) ? 0 : kSetUpMicroseconds + scores[layer] / kScoresPerMicrosecond;
      continue;
    }
    double bytes = 0;
    for (Operation *access : accessesOf(layer))
      bytes += kBytesInElement * elementsOf(access);
    microseconds += kSetUpMicroseconds + std::max(bytes / costs.dramBytesPerMicrosecond,
                                                  pointsOf(layer) / kSplitMacsPerMicrosecond);
  }
  return microseconds;
}

DenseMap<Operation *, double> microsecondsOfWidening(Operation *root) {
  DenseMap<Operation *, double> microseconds;
  root->walk([&](func::FuncOp function) {
    DenseMap<Operation *, double> scores = findAttention(function);
    double bytesPerMicrosecond = Target::of(function).costs.dramBytesPerMicrosecond;
    for (TensorOp tensor : function.getOps<TensorOp>())
      microseconds[tensor] = wideningOf(tensor, scores, bytesPerMicrosecond);
  });
  return microseconds;
}

std::vector<Remedy> findRemedies(func::FuncOp function, const Harm &harm) {
  const double bytesPerMicrosecond = Target::of(function).costs.dramBytesPerMicrosecond;
  DenseMap<Operation *, double> widening = microsecondsOfWidening(function);
  std::vector<Remedy> remedies;
  auto add = [&](Remedy remedy) {
    remedy.microseconds += kLeastMicroseconds;
    if (remedy.variance > 0)
      remedies.push_back(remedy);
  };
  for (TensorOp tensor : function.getOps<TensorOp>())
    if (!tensor.getWide())
      add({tensor, harm.lookup(tensor), widening.lookup(tensor)});
  for (LayerOp layer : function.getOps<LayerOp>()) {
    if (layer.getExact())
      continue;
    TensorOp result = tensorOf(layer.getStore());
    double left = kLeftByWidening * harm.lookup(result) / double(writersOf(result).size());
    if (ContractOp contract = contractionOf(layer)) {
      left += harm.lookup(contract);
      for (Value factor : llvm::SetVector<Value>(llvm::from_range, contract.getOperands()))
        if (auto load = factor.getDefiningOp<LoadOp>(); !load.getSplit() || layer.getPrecise())
          for_each(splittingOf(load, harm.lookup(load), bytesPerMicrosecond), add);
    }
    add({layer, left, microsecondsIfExact(layer)});
  }
  return remedies;
}

} // namespace deploy::precision
