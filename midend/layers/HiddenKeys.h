// Finds the keys that attention's constant masks hide, as a causal mask or a sliding window does.
#pragma once

#include "midend/layers/Attention.h"

namespace deploy::array {

class HiddenKeys {
public:
  explicit HiddenKeys(const Attention &attention);

  struct Keys {
    int64_t first, end;
  };
  /// The keys outside these have no weight for any of some queries.
  Keys seenBy(int64_t firstQuery, int64_t queries) const;

private:
  void findMasks(mlir::Value scores);
  void narrow(LoadOp mask, llvm::function_ref<bool(double)> hides);

  int64_t queryDim, keyDim;
  /// By query.
  std::vector<Keys> seen;
};

} // namespace deploy::array
