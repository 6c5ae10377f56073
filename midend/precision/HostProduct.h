// A layer's matrix product on the host, forwards and backwards.
#pragma once

#include "midend/layers/Roles.h"
#include "midend/precision/Tape.h"

namespace deploy::precision {

/// Leaves the sums on the tape.
void runProduct(array::ContractOp contract, const array::Roles &roles, Tape &tape);

/// Passes the slopes of the sums on to the operands. Returns the variance that comes of rounding
/// `roles.a` to bfp16, and that for `roles.b`.
std::array<double, 2> traceProduct(array::ContractOp contract, const array::Roles &roles,
                                   Tape &tape);

/// The variance that is left if both operands are split. It passes no slopes on.
double traceSplitProduct(array::ContractOp contract, const array::Roles &roles, Tape &tape);

} // namespace deploy::precision
