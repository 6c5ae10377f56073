// Rearranges a convolution's constant weights to suit the multiplier.

#include "midend/layers/Filters.h"

#include "midend/layers/Layouts.h"
#include "midend/nn/Constants.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

namespace {

/// In bf16, these are a run from which DRAM reaches most of its rate.
constexpr int64_t kMergedChannels = 64;

/// How many groups become one. A depthwise convolution has kernels of its own.
int64_t groupsToMerge(const Filters &filters) {
  int64_t depth = filters.weights.shape[1];
  int64_t width = std::max(depth, filters.weights.shape[0] / filters.groups);
  int64_t count = depth == 1 ? 1 : std::clamp<int64_t>(kMergedChannels / width, 1, filters.groups);
  while (filters.groups % count != 0)
    --count;
  return count;
}

} // namespace

Filters array::arrangeFilters(OpBuilder &builder, Filters filters, ArrayRef<int64_t> order) {
  const View &from = filters.weights;
  std::optional<nn::ConstantData> source = nn::ConstantData::of(from.source);
  int64_t merged = groupsToMerge(filters), depth = from.shape[1];
  if (!source || (merged == 1 && (depth == 1 || from.shape[order[2]] == 1)))
    return filters;

  Shape shape = from.shape;
  shape[1] *= merged;
  View to = View::dense(shape, order);
  auto type = source->type().clone(map_to_vector(order, [&](int64_t dim) { return shape[dim]; }));
  int64_t width = type.getElementTypeBitWidth() / 8, perGroup = shape[0] / filters.groups;
  TypedAttr elements;
  if (source->isSplat() && merged == 1) {
    elements = cast<TypedAttr>(DenseElementsAttr::getFromRawBuffer(type, source->bytes()));
  } else {
    std::vector<char> bytes(type.getNumElements() * width);
    int64_t index = 0, inFilter = depth * shape[2] * shape[3];
    from.transposed(order).forEachOffset([&](int64_t offset) {
      int64_t member = index / inFilter / perGroup % merged;
      int64_t place = (index / depth * merged + member) * depth + index % depth;
      copy(source->bytes().slice(source->isSplat() ? 0 : offset * width, width),
           &bytes[place * width]);
      ++index;
    });
    elements = nn::makeElements(type, std::move(bytes));
  }
  to.source = arith::ConstantOp::create(builder, from.source.getLoc(), elements);
  return {to, filters.groups / merged};
}
