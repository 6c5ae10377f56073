// Decides how many good bits each value of a map's body needs.
//
// The core adds in f32 but multiplies only bf16, so a precise product costs several, of operands
// split into bf16 parts. A value that only reaches a bf16 result may take one bf16 rounding from
// each op on the way, as it would in a graph with no fusion. It needs more before anything that
// magnifies relative errors: a sum that may cancel, an exponential, a rounding to an integer.
#pragma once

#include "midend/kernel/Range.h"

namespace deploy::kernel {

/// The value of each is the number of bf16 parts that an operand is split into.
enum class Precision : uint8_t {
  Bf16 = 1, ///< 8 bits.
  Wide = 2, ///< About 15 bits.
  Full = 3, ///< About 23 bits for products and quotients; functions stay Wide.
};

/// The precision that each op's result needs. Ops that the result does not depend on are absent.
llvm::DenseMap<mlir::Value, Precision> analysePrecision(MapOp map, RangeAnalysis &ranges);

} // namespace deploy::kernel
