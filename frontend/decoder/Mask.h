// Finds out what a mask does from its values, so that it does not matter how an exporter computes
// it.
#pragma once

#include "frontend/decoder/Step.h"

namespace deploy::frontend {

/// What is added to the scores [heads, tokens, keys] in one probe.
class Mask {
public:
  Mask(int64_t heads, const Probe &probe);

  /// Each takes a tensor that broadcasts to `shape`, which is a reshape of the scores, and says
  /// whether it does.
  bool add(const Tensor &term, const Shape &shape);
  bool hideWhere(const Tensor &condition, bool hidingValue, const Shape &shape);
  void hideFuture();
  void scale(double factor);
  bool isZero() const;

  /// Whether no query sees a later key.
  bool isCausal() const;
  /// Sets the window and the bias that the last query has.
  void describe(CachedAttention &attention) const;
  /// Whether every query has those. Their bias may differ by a constant.
  bool agreesWith(const CachedAttention &attention, int64_t context) const;

  /// No score makes up for less. Exporters write -10,000, -1e9, or the lowest value of a type.
  static constexpr float kHiding = -5000;

private:
  float at(int64_t head, int64_t token, int64_t key) const {
    return values[(head * tokens + token) * keys + key];
  }
  template <typename Visit>
  bool forEach(const Tensor &tensor, const Shape &shape, Visit visit);

  int64_t heads, tokens, keys;
  std::vector<float> values;
};

} // namespace deploy::frontend
