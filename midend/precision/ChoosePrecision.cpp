// Spends time on precision where that takes most off the error of a model's results.

#include "midend/Passes.h"
#include "midend/layers/Attention.h"
#include "midend/layers/CodedWeights.h"
#include "midend/nn/Constants.h"
#include "midend/precision/Choices.h"
#include "midend/precision/ProgramFit.h"
#include "midend/precision/Remedies.h"

#include "llvm/Support/xxhash.h"

#include <format>

namespace deploy::array {
#define GEN_PASS_DEF_CHOOSEPRECISION
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
using namespace deploy::precision;

namespace {

/// A function that would take the host more than this is not run.
constexpr Effort kMostEffort = {.nanoseconds = 1.2e11, .elements = 5e8};
/// One with few products is given less time, since it loses less if its harm is assumed.
constexpr double kNanosecondsPerProduct = 1e9, kFewProducts = 8;
/// A quick one runs on more samples, since each gives a noisy estimate.
constexpr double kQuickNanoseconds = 6e8;
constexpr int kMostRuns = 3;
/// A long real text has some tokens that are far more sensitive than random ones, such as the stop
/// at the end of a sentence. They raise the variance by about this factor.
constexpr double kRealText = 1.6;
/// Real inputs differ from the samples, so a margin below the target is worth its price: each
/// percent of error is worth this many percent of the model's time, down to the least error.
constexpr double kWorthOfError = 20, kLeastError = 0.0005;

/// If all the widening and splitting that is left takes less than this, it is done in any case.
constexpr double kNegligibleShare = 0.02;

SmallVector<ContractOp> productsIn(func::FuncOp function) {
  SmallVector<ContractOp> products;
  function.walk([&](ContractOp contract) { products.push_back(contract); });
  return products;
}

/// The mean over the first samples whose numbers stay finite.
Harm findHarm(func::FuncOp function, ArrayAttr samples) {
  std::optional<Effort> effort = effortOf(function);
  double worthwhile =
      kNanosecondsPerProduct * std::max(kFewProducts, double(productsIn(function).size()));
  if (!samples || !effort || effort->nanoseconds > std::min(worthwhile, kMostEffort.nanoseconds) ||
      effort->elements > kMostEffort.elements)
    return assumeHarm(function);
  // A first run, from a state of zeros, is unlike the later ones.
  auto isState = [](TensorOp tensor) { return tensor.getState().has_value(); };
  int leastRuns = any_of(function.getOps<TensorOp>(), isState) ? 2 : 1;
  Harm sum;
  int runs = 0;
  for (auto [seed, sample] : enumerate(samples)) {
    if (runs == kMostRuns || (runs >= leastRuns && runs * effort->nanoseconds > kQuickNanoseconds))
      break;
    if (std::optional<Harm> harm = isa<Sample>(sample)
                                       ? measureHarm(function, cast<Sample>(sample), seed)
                                       : std::nullopt) {
      ++runs;
      for (auto [op, variance] : *harm)
        sum[op] += variance;
    }
  }
  const double factor = function->hasAttr(kLongTextAttribute) ? kRealText : 1;
  for (double &variance : make_second_range(sum))
    variance = factor * variance / runs;
  return runs == 0 ? assumeHarm(function) : sum;
}

/// The scores of fused attention stay in the cores, where f32 costs nothing.
void widenScores(func::FuncOp function) {
  for (LayerOp layer : function.getOps<LayerOp>())
    if (std::optional<AttentionLayers> parts = AttentionLayers::endingIn(layer))
      tensorOf(parts->scores).setWide(true);
}

double varianceOf(ArrayRef<Remedy> remedies) {
  double variance = 0;
  for (const Remedy &remedy : remedies)
    variance += remedy.variance;
  return variance;
}

/// Applies remedies, the best for their time first, and returns those that failed. `microseconds`
/// is the model's time without them.
std::vector<Remedy> applyBest(std::vector<Remedy> remedies, double target, double microseconds) {
  stable_sort(remedies, [](const Remedy &lhs, const Remedy &rhs) {
    return lhs.variance * rhs.microseconds < rhs.variance * lhs.microseconds;
  });
  // Each error is what would be left with that remedy and the worse ones undone.
  std::vector<double> errors = {0};
  for (const Remedy &remedy : remedies)
    errors.push_back(std::sqrt(errors.back() * errors.back() + remedy.variance));
  std::vector<Remedy> failures;
  for (; !remedies.empty(); remedies.pop_back(), errors.pop_back()) {
    const Remedy &best = remedies.back();
    double error = errors.back(), gain = error - errors.end()[-2];
    bool isWorthIt = error > kLeastError && kWorthOfError * gain * microseconds > best.microseconds;
    if (error <= target && !isWorthIt)
      break;
    if (failed(best.apply()))
      failures.push_back(best);
  }
  erase_if(remedies, [](const Remedy &remedy) { return isa<LayerOp>(remedy.subject); });
  double rest = 0;
  for (const Remedy &remedy : remedies)
    rest += remedy.microseconds;
  if (rest < kNegligibleShare * microseconds)
    for (const Remedy &remedy : remedies)
      std::ignore = remedy.apply();
  return failures;
}

void warnOfErrorLeft(ArrayRef<Remedy> failures, double bound) {
  double variance = varianceOf(failures);
  if (variance <= bound * bound)
    return;
  Operation *worst = std::ranges::max(failures, {}, &Remedy::variance).subject;
  ContractOp contract = contractionOf(cast<LayerOp>(worst));
  emitWarning(contract ? contract.getLoc() : worst->getLoc(),
              std::format("it needs more bits than the NPU gives it, so the outputs may be {:.1f}% "
                          "off. --cpu with this node's name computes it in float32",
                          100 * std::sqrt(variance)));
}

/// A model's shapes share their large weights, which must then be split in all or in none.
void agreeOnWeights(ModuleOp module) {
  std::map<uint64_t, SmallVector<LoadOp>> loadsOfWeights;
  module.walk([&](ContractOp contract) {
    for (Value factor : contract.getOperands()) {
      auto load = factor.getDefiningOp<LoadOp>();
      if (auto data = nn::ConstantData::of(load.getSource());
          data && data->bytes().size() > kSmallWeightsBytes)
        loadsOfWeights[llvm::xxh3_64bits(StringRef(data->bytes().data(), data->bytes().size()))]
            .push_back(load);
    }
  });
  for (ArrayRef<LoadOp> loads : make_second_range(loadsOfWeights)) {
    if (none_of(loads, [](LoadOp load) { return load.getSplit(); }))
      continue;
    bool isBrief = all_of(loads, [](LoadOp load) { return load.getBrief() || !load.getSplit(); });
    for (LoadOp load : loads) {
      load.setSplit(true);
      load.setBrief(isBrief);
    }
  }
}

SmallVector<LoadOp> floatFactorsIn(func::FuncOp function) {
  SmallVector<LoadOp> factors;
  for (ContractOp contract : productsIn(function))
    if (contract.getType().isF32())
      for (Value factor : contract.getOperands())
        factors.push_back(factor.getDefiningOp<LoadOp>());
  return factors;
}

/// Whether a norm or a softmax reads it, or the host: so the residual stream, scores and logits.
bool needsEveryBit(TensorOp tensor) {
  return any_of(tensor->getUsers(), [](Operation *user) {
    if (auto bind = dyn_cast<BindOp>(user))
      return bind.getResult();
    return isa<LoadOp>(user) && !user->getParentOfType<LayerOp>().getOps<ReduceOp>().empty();
  });
}

/// What language models are known to need. Which roundings matter depends on the text, so samples
/// do not show them all.
void raiseForLanguage(func::FuncOp function, bool widensAll) {
  for (TensorOp tensor : function.getOps<TensorOp>())
    if (!tensor.getState() && getElementTypeOrSelf(tensor).isF32() &&
        (widensAll || needsEveryBit(tensor)))
      std::ignore = Remedy{tensor}.apply();
  for (LoadOp load : floatFactorsIn(function))
    if (!tensorOf(load) && !isCoded(load))
      std::ignore = Remedy{.subject = load, .isBrief = true}.apply();
}

/// A decoder has no samples. The first variant takes one token, and so has multipliers to spare for
/// a second part of each activation.
void chooseForDecoder(func::FuncOp function, bool hasEncoder) {
  // A transcript or a translation takes the likeliest token, so it shows each near tie that tips.
  for (AttendOp attend : function.getOps<AttendOp>())
    attend.setPrecise(attend.getPrecise() || hasEncoder);
  raiseForLanguage(function, /*widensAll=*/hasEncoder);
  for (LoadOp load : floatFactorsIn(function))
    if (tensorOf(load) && !load.getSplit() && variantOf(function) == 0)
      std::ignore = Remedy{load}.apply();
}

struct ChoosePrecisionPass : array::impl::ChoosePrecisionBase<ChoosePrecisionPass> {
  using Base::Base;

  void runOnOperation() override {
    std::map<int64_t, SmallVector<func::FuncOp>> variants;
    SmallVector<func::FuncOp> steps;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      (function->hasAttr(kDecoderAttribute) ? steps : variants[variantOf(function)])
          .push_back(function);
    for (func::FuncOp step : steps)
      chooseForDecoder(step, /*hasEncoder=*/!variants.empty());
    std::optional<Lineage> lineage = Lineage::of(getOperation());
    std::vector<Choices> fresh;
    bool hasChanged = false, areAlike = getOperation()->removeAttr(kAlikeAttribute) != nullptr;
    Lineage ofLast;
    for (ArrayRef<func::FuncOp> functions : reverse(make_second_range(variants))) {
      if (!lineage && !areAlike) {
        hasChanged |= choose(functions);
      } else if (succeeded(fresh.emplace_back(functions).follow(areAlike || !lineage ? ofLast
                                                                                     : *lineage))) {
        fresh.pop_back();
      } else {
        hasChanged |= choose(functions);
        if (ofLast.empty())
          fresh.back().recordIn(ofLast);
      }
      for (func::FuncOp function : functions)
        for (StringRef name : {kSamplesAttribute, kLongTextAttribute})
          function->removeAttr(name);
    }
    if (variants.size() > 1)
      agreeOnWeights(getOperation());
    if (hasChanged && steps.empty())
      fitOneProgram(getOperation());
    if (!lineage)
      return;
    for (const Choices &choices : fresh)
      choices.recordIn(*lineage);
    lineage->attachTo(getOperation());
  }

  /// The functions of one variant run in a row, so their errors add up. Whether any may have
  /// changed.
  bool choose(ArrayRef<func::FuncOp> functions) {
    std::vector<Remedy> remedies;
    double microseconds = 0;
    size_t productCount = 0;
    for (func::FuncOp function : functions) {
      auto samples = function->getAttrOfType<ArrayAttr>(kSamplesAttribute);
      SmallVector<ContractOp> products = productsIn(function);
      if (any_of(products, [](ContractOp contract) { return !contract.getType().isF32(); }))
        continue;
      productCount += products.size() + range_size(function.getOps<RecurOp>());
      widenScores(function);
      microseconds += estimateMicroseconds(function);
      append_range(remedies, findRemedies(function, findHarm(function, samples)));
    }
    // The 0.9% of one product holds for any inputs, and needs no margin.
    if (productCount <= 1 && varianceOf(remedies) < target * target)
      return false;
    warnOfErrorLeft(applyBest(std::move(remedies), target, microseconds), bound);
    auto predictsWords = [](func::FuncOp function) {
      return any_of(function.getOps<BindOp>(), scoresWords);
    };
    if (any_of(functions, predictsWords))
      for (func::FuncOp function : functions)
        raiseForLanguage(function, /*widensAll=*/false);
    return true;
  }
};

} // namespace
