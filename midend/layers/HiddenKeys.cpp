// Finds the keys that attention's constant masks hide, as a causal mask or a sliding window does.

#include "midend/layers/HiddenKeys.h"

#include "midend/kernel/Range.h"
#include "midend/layers/Join.h"
#include "midend/nn/Constants.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace deploy::array {

/// No score makes up for a mask this low. Exporters write -1e9, or the lowest float.
constexpr double kHiding = -1e8;

HiddenKeys::HiddenKeys(const Attention &attention)
    : queryDim(attention.query.dims.front()), keyDim(attention.key.dims.front()) {
  ArrayRef<int64_t> sizes = layerOf(attention.scoring).getSizes();
  seen.assign(sizes[queryDim], {0, sizes[keyDim]});
  findMasks(attention.scores);
}

/// A mask is added to the scores, or chooses between them and a low number.
void HiddenKeys::findMasks(Value scores) {
  if (auto load = scores.getDefiningOp<LoadOp>())
    return narrow(load, [](double bias) { return bias <= kHiding; });
  if (auto sum = scores.getDefiningOp<arith::AddFOp>())
    return void(llvm::for_each(sum.getOperands(), [&](Value term) { findMasks(term); }));
  auto choice = scores.getDefiningOp<arith::SelectOp>();
  auto test = choice ? choice.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  auto flags = test ? test.getLhs().getDefiningOp<LoadOp>() : nullptr;
  if (!flags || test.getPredicate() != arith::CmpIPredicate::ne ||
      !matchPattern(test.getRhs(), m_Zero()))
    return;
  narrow(flags, [&](double flag) {
    return kernel::floatConstant(flag != 0 ? choice.getTrueValue() : choice.getFalseValue())
               .value_or(0) <= kHiding;
  });
}

void HiddenKeys::narrow(LoadOp mask, function_ref<bool(double)> hides) {
  std::optional<nn::ConstantData> data = nn::ConstantData::of(mask.getSource());
  if (!data || !includes(accessDims(mask), dimBit(queryDim) | dimBit(keyDim)))
    return;
  View rows = viewOf(mask);
  int64_t keys = rows.shape[keyDim], keyStride = rows.strides[keyDim], offset = rows.offset;
  for (auto [dim, size] : enumerate(rows.shape))
    if (int64_t(dim) == queryDim || int64_t(dim) == keyDim || rows.strides[dim] == 0)
      size = 1;
  for (auto [query, known] : enumerate(seen)) {
    Keys open = {keys, 0};
    rows.offset = offset + int64_t(query) * rows.strides[queryDim];
    rows.forEachOffset([&](int64_t row) {
      Keys own = {0, keys};
      auto isHidden = [&](int64_t key) { return hides(data->number(row + key * keyStride)); };
      while (own.first < keys && isHidden(own.first))
        ++own.first;
      while (own.end > own.first && isHidden(own.end - 1))
        --own.end;
      // A row that is all hidden gives each key an equal share.
      open = own.first == keys ? Keys{0, keys}
                               : Keys{std::min(open.first, own.first), std::max(open.end, own.end)};
    });
    if (Keys both = {std::max(known.first, open.first), std::min(known.end, open.end)};
        both.first < both.end)
      known = both;
  }
}

HiddenKeys::Keys HiddenKeys::seenBy(int64_t firstQuery, int64_t queries) const {
  Keys all = seen[firstQuery];
  for (Keys keys : ArrayRef(seen).slice(firstQuery, queries))
    all = {std::min(all.first, keys.first), std::max(all.end, keys.end)};
  return all;
}

} // namespace deploy::array
