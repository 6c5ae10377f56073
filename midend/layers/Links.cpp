// What the passes that run layers piece by piece know of each layer.

#include "midend/layers/Links.h"

#include "midend/layers/CodedWeights.h"
#include "midend/layers/Roles.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

std::optional<Link> Link::of(LayerOp layer) {
  ArrayRef<int64_t> strides = layer.getStore().getStrides();
  if (strides.empty() || tensorOf(layer.getStore()).getState() || !assignRoles(layer))
    return std::nullopt;
  return Link{layer, llvm::max_element(strides) - strides.begin()};
}

double array::bytesOf(Operation *access) {
  TensorOp tensor = tensorOf(access);
  return double(tensor.getType().getNumElements() * elementBytes(tensor.getStorage()));
}

double array::bytesOfWeights(LayerOp layer) {
  LoadOp weights = contractionOf(layer) ? assignRoles(layer)->b : nullptr;
  if (!weights || tensorOf(weights))
    return 0;
  double each = isCoded(weights) ? double(formatOf(weights).unitBytes()) /
                                       (kernel::kUnitDepth * kernel::kBlockSide)
                                 : 1;
  return each * pointsOf(layer, accessDims(weights));
}
