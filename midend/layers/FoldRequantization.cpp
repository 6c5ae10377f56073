// Moves the step and the bias of a requantised product into its other constants.

#include "midend/Passes.h"
#include "midend/kernel/Range.h"
#include "midend/layers/Roles.h"
#include "midend/nn/Builder.h"
#include "midend/nn/Constants.h"

namespace deploy::array {
#define GEN_PASS_DEF_FOLDREQUANTIZATION
#include "midend/ArrayPasses.h.inc"
} // namespace deploy::array

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// The op that computes a value for its one user, if it is an `Op`.
template <typename Op>
Op soleOp(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

/// roundeven(((sum - offset) * scale + bias) / step). The offset and the bias may be null.
struct Requantization {
  static std::optional<Requantization> of(math::RoundEvenOp rounding);

  Value sum, offset, scale, bias;
  double step = 0;
  /// One of the three that differs by channel. The others are loaded alike, or are single numbers.
  LoadOp channels;
};

std::optional<Requantization> Requantization::of(math::RoundEvenOp rounding) {
  auto quotient = soleOp<arith::DivFOp>(rounding.getOperand());
  if (!quotient)
    return std::nullopt;
  auto biased = soleOp<arith::AddFOp>(quotient.getLhs());
  auto product = soleOp<arith::MulFOp>(biased ? biased.getLhs() : quotient.getLhs());
  auto conversion = product ? soleOp<arith::SIToFPOp>(product.getLhs()) : nullptr;
  if (!conversion)
    return std::nullopt;
  auto difference = soleOp<arith::SubIOp>(conversion.getIn());
  Requantization parts{.sum = difference ? difference.getLhs() : conversion.getIn(),
                       .offset = difference ? difference.getRhs() : Value(),
                       .scale = product.getRhs(),
                       .bias = biased ? biased.getRhs() : Value(),
                       .step = kernel::floatConstant(quotient.getRhs()).value_or(0)};
  for (Value operand : {parts.offset, parts.scale, parts.bias}) {
    if (!operand || operand.getDefiningOp<arith::ConstantOp>())
      continue;
    auto load = operand.getDefiningOp<LoadOp>();
    if (!load || !nn::ConstantData::of(load.getSource()) || load.getOffset() != 0)
      return std::nullopt;
    parts.channels = parts.channels ? parts.channels : load;
    if (load.getStrides() != parts.channels.getStrides())
      return std::nullopt;
  }
  if (!parts.channels || !parts.sum.getDefiningOp<ContractOp>() || !std::isnormal(parts.step))
    return std::nullopt;
  return parts;
}

/// Zero for a null value.
double numberOf(Value value, int64_t channel) {
  if (!value)
    return 0;
  if (auto load = value.getDefiningOp<LoadOp>())
    return nn::ConstantData::of(load.getSource())->number(channel);
  auto constant = value.getDefiningOp<arith::ConstantOp>().getValue();
  auto integer = dyn_cast<IntegerAttr>(constant);
  return integer ? double(integer.getInt()) : cast<FloatAttr>(constant).getValueAsDouble();
}

/// Leaves roundeven((sum - offset) * scale + bias). Quantisers make a bias a whole number of
/// scales, and it then joins the offset, unless that would overflow in a channel whose weights are
/// tiny.
bool fold(math::RoundEvenOp rounding, const Requantization &parts) {
  // In steps of the result, and well within what the product's two parts lose.
  constexpr double kNegligible = 0x1p-12, kLargestOffset = 0x1p30;
  LoadOp channels = parts.channels;
  const int64_t count = viewOf(channels).end();
  SmallVector<int32_t> offsets;
  SmallVector<float> scales, biases;
  bool keepsBias = false;
  for (int64_t channel : seq(count)) {
    const double scale = numberOf(parts.scale, channel) / parts.step;
    const double bias = numberOf(parts.bias, channel) / parts.step;
    if (!std::isfinite(scales.emplace_back(scale)) || !std::isfinite(biases.emplace_back(bias)))
      return false;
    const double whole = bias == 0 ? 0 : std::round(bias / scale);
    const double offset = numberOf(parts.offset, channel) - whole;
    const bool joins =
        std::abs(bias - whole * scale) < kNegligible && std::abs(offset) < kLargestOffset;
    keepsBias |= !joins;
    offsets.push_back(joins ? int32_t(offset) : 0);
  }

  nn::Builder outside(rounding.getLoc(), rounding->getParentOp());
  ImplicitLocOpBuilder b(rounding.getLoc(), rounding);
  auto load = [&](Value constant) -> Value {
    return LoadOp::create(b, getElementTypeOrSelf(constant), constant, 0, channels.getStrides());
  };
  Value value = parts.sum;
  if (Value offset =
          keepsBias || !parts.bias ? parts.offset : load(outside.constant({count}, offsets)))
    value = arith::SubIOp::create(b, value, offset);
  Value scale = all_equal(scales) ? arith::ConstantOp::create(b, b.getF32FloatAttr(scales.front()))
                                  : load(outside.constant({count}, scales));
  value = arith::MulFOp::create(b, arith::SIToFPOp::create(b, b.getF32Type(), value), scale,
                                arith::FastMathFlags::ninf);
  if (keepsBias && parts.bias)
    value = arith::AddFOp::create(b, value, load(outside.constant({count}, biases)));
  rounding.setOperand(value);
  // As for any value that is computed and then rounded; see midend/kernel/Quantization.h.
  rounding.setFastmath(arith::FastMathFlags::afn);
  return true;
}

struct FoldRequantizationPass : array::impl::FoldRequantizationBase<FoldRequantizationPass> {
  void runOnOperation() override {
    for (LayerOp layer : to_vector(getOperation().getOps<LayerOp>())) {
      if (needsHighMaps(layer))
        continue;
      bool hasChanged = false;
      for (math::RoundEvenOp rounding : layer.getOps<math::RoundEvenOp>())
        if (std::optional<Requantization> parts = Requantization::of(rounding))
          hasChanged |= fold(rounding, *parts);
      if (hasChanged)
        simplify(layer);
    }
    for (auto constant : make_early_inc_range(getOperation().getOps<arith::ConstantOp>()))
      if (constant->use_empty())
        constant.erase();
  }
};

} // namespace
