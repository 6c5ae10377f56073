// What coded weights ask of the layer that multiplies by them.

#include "midend/layers/CodedWeights.h"

#include "midend/nn/Codes.h"

namespace deploy::array {

bool isCoded(LoadOp load) { return load && load.getSource().getDefiningOp<nn::DequantizeOp>(); }

bool walksWholeUnits(const Roles &roles) {
  View view = viewOf(roles.b);
  int64_t depth = nn::shapeOf(view.source).back();
  return !roles.n.dims.empty() && view.strides[roles.n.dims.back()] == depth &&
         all_of(toDims(accessDims(roles.b) & ~roles.k.dimSet() & ~dimBit(roles.n.dims.back())),
                [&](int64_t dim) { return view.strides[dim] % (kernel::kBlockSide * depth) == 0; });
}

kernel::CodeFormat formatOf(LoadOp load) {
  nn::Codes codes = *nn::Codes::of(load.getSource());
  return {codes.bits, std::gcd(codes.block, kernel::kUnitDepth),
          load.getSplit() && !codes.hasNarrowScales(), codes.hasZeroPoints()};
}

} // namespace deploy::array
