// Finds out what a mask does from its values.

#include "frontend/decoder/Mask.h"

namespace deploy::frontend {

Mask::Mask(int64_t heads, const Probe &probe)
    : heads(heads), tokens(probe.tokens), keys(probe.past + probe.tokens),
      values(checkedElementCount({heads, tokens, keys}, "a mask")) {}

/// Calls `visit` with each of the mask's values, and the tensor's element for it.
template <typename Visit>
bool Mask::forEach(const Tensor &tensor, const Shape &shape, Visit visit) {
  if (tensor.shape.size() > shape.size() || Tensor{.shape = shape}.size() != std::ssize(values) ||
      shape.back() != keys)
    return false;
  Shape strides(shape.size(), 0);
  int64_t stride = 1;
  for (auto [own, size, step] :
       llvm::zip(llvm::reverse(tensor.shape), llvm::reverse(shape), llvm::reverse(strides))) {
    if (own != 1 && own != size)
      return false;
    step = own == 1 ? 0 : std::exchange(stride, stride * own);
  }
  for (int64_t row : llvm::seq(heads * tokens)) {
    int64_t first = 0, rest = row;
    for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(shape) - 1)))
      first += std::exchange(rest, rest / shape[axis]) % shape[axis] * strides[axis];
    for (int64_t key : llvm::seq(keys))
      visit(values[row * keys + key], float(tensor.number(first + key * strides.back())));
  }
  return true;
}

bool Mask::add(const Tensor &term, const Shape &shape) {
  return forEach(term, shape, [](float &value, float number) { value += number; });
}

bool Mask::hideWhere(const Tensor &condition, bool hidingValue, const Shape &shape) {
  return forEach(condition, shape, [&](float &value, float flag) {
    value = (flag != 0) == hidingValue ? -INFINITY : value;
  });
}

void Mask::hideFuture() {
  for (int64_t row : llvm::seq(heads * tokens))
    for (int64_t key : llvm::seq(keys - tokens + row % tokens + 1, keys))
      values[row * keys + key] = -INFINITY;
}

void Mask::scale(double factor) {
  for (float &value : values)
    value = value > kHiding ? float(value * factor) : value;
}

bool Mask::isZero() const {
  return llvm::all_of(values, [](float value) { return value == 0; });
}

bool Mask::isCausal() const {
  for (int64_t row : llvm::seq(heads * tokens))
    for (int64_t key : llvm::seq(keys - tokens + row % tokens + 1, keys))
      if (values[row * keys + key] > kHiding)
        return false;
  return true;
}

void Mask::describe(CachedAttention &attention) const {
  int64_t seen = 0;
  while (seen < keys && at(0, tokens - 1, keys - 1 - seen) > kHiding)
    ++seen;
  attention.window = seen < keys ? seen : 0;
  attention.bias.assign(heads * keys, 0);
  for (int64_t head : llvm::seq(heads))
    for (int64_t distance : llvm::seq(seen))
      attention.bias[head * keys + distance] =
          at(head, tokens - 1, keys - 1 - distance) - at(head, tokens - 1, keys - 1);
  if (llvm::all_of(attention.bias, [](float value) { return value == 0; }))
    attention.bias.clear();
}

bool Mask::agreesWith(const CachedAttention &attention, int64_t context) const {
  // A bias that grows with the key's position loses bits as it does.
  constexpr float kTolerance = 1e-2F;
  for (int64_t head : llvm::seq(heads)) {
    for (int64_t token : llvm::seq(tokens)) {
      int64_t position = keys - tokens + token;
      for (int64_t distance : llvm::seq(position + 1)) {
        float value = at(head, token, position - distance);
        float bias = attention.bias.empty() ? 0 : attention.bias[head * context + distance];
        bool isHidden = attention.window > 0 && distance >= attention.window;
        bool agrees = isHidden ? value <= kHiding
                               : std::abs(value - at(head, token, position) - bias) <= kTolerance;
        if (!agrees)
          return false;
      }
    }
  }
  return true;
}

} // namespace deploy::frontend
