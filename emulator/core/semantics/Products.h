// The multiplier array: two vectors in, an accumulator's worth of products out.
#pragma once

#include "emulator/core/Action.h"

namespace deploy::emulator {

/// The last operand of each instruction of the vec slot (llvm-aie, aie2p_vmult.h).
struct MultiplyConfig {
  enum Accumulator : uint8_t { Int32, Int64, Float32 };

  uint32_t word;

  bool zeroesFirst() const { return word & 1; }
  uint32_t accumulator() const { return (word >> 1) & 3; }
  /// amode, bmode and variant together, as they lie in the word.
  uint32_t shape() const { return word & 0xFE; }
  bool isSecondSigned() const { return (word >> 8) & 1; }
  bool isFirstSigned() const { return (word >> 9) & 1; }
  bool shiftsFirst() const { return (word >> 10) & 1; }
  /// Term 0 is the product, 1 and 2 are the accumulators.
  bool negates(int term) const { return (word >> (11 + term)) & 1; }
  bool negatesSomeProducts() const { return (word >> 16) != 0; }
};

struct Multiplier {
  Function function;
  Spread spread;
};

/// Takes (products, x, x, config).
Multiplier integerMultiplier();
/// Takes (products, x, x, config) or (products, y, y, config).
Multiplier bf16Multiplier(uint32_t sourceBytes);
/// Takes (products, x, e, x, e, config).
Multiplier bfp16Multiplier();

} // namespace deploy::emulator
