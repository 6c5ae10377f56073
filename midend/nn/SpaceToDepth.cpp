// Finds a convolution of an image whose neighbouring pixels were moved into its channels.

#include "midend/nn/SpaceToDepth.h"

#include "midend/nn/Builder.h"
#include "midend/nn/Constants.h"

using namespace mlir;

namespace deploy::nn {

/// The operands, if each takes another pixel from every cell of one image and together they take
/// all.
static SmallVector<SliceOp> cellsOf(ConcatOp concat) {
  SmallVector<SliceOp> slices;
  DenseSet<Attribute> corners;
  for (Value input : concat.getInputs()) {
    auto slice = input.getDefiningOp<SliceOp>();
    if (!slice)
      return {};
    SliceOp first = slices.empty() ? slice : slices.front();
    ArrayRef<int64_t> steps = slice.getSteps();
    if (slice.getInput() != first.getInput() || steps != first.getSteps() || steps[0] != 1 ||
        steps[1] != 1 || !corners.insert(slice.getOffsetsAttr()).second)
      return {};
    for (auto [whole, size, offset, step] :
         llvm::zip_equal(shapeOf(slice.getInput()), shapeOf(slice), slice.getOffsets(), steps))
      if (whole != size * step || offset >= step)
        return {};
    slices.push_back(slice);
  }
  return std::ssize(slices) == product(slices.front().getSteps()) ? slices : SmallVector<SliceOp>();
}

LogicalResult foldSpaceToDepth(ConvOp conv, PatternRewriter &rewriter) {
  auto pad = conv.getInput().getDefiningOp<PadOp>();
  auto concat = (pad ? pad.getInput() : conv.getInput()).getDefiningOp<ConcatOp>();
  std::optional<ConstantData> weights = ConstantData::of(conv.getWeights());
  if (!concat || concat.getAxis() != 1 || !weights || !elementTypeOf(conv).isF32() ||
      conv.getGroups() != 1 || product(conv.getDilations()) != 1 ||
      shapeOf(conv.getInput())[1] != shapeOf(concat)[1])
    return failure();
  SmallVector<SliceOp> slices = cellsOf(concat);
  if (slices.size() < 2)
    return failure();

  ArrayRef<int64_t> steps = slices.front().getSteps(), old = shapeOf(conv.getWeights());
  auto scaled = [&](ArrayRef<int64_t> sizes) {
    Shape result(sizes);
    result.end()[-2] *= steps[2];
    result.back() *= steps[3];
    return result;
  };
  Shape shape = scaled(old);
  shape[1] /= std::ssize(slices);
  std::vector<float> values(product(shape));
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    int64_t column = index % old[3], row = index / old[3] % old[2];
    int64_t channel = index / (old[3] * old[2]) % old[1],
            filter = index / product(old.drop_front());
    ArrayRef<int64_t> corner = slices[channel / shape[1]].getOffsets();
    int64_t plane = filter * shape[1] + channel % shape[1];
    values[(plane * shape[2] + row * steps[2] + corner[2]) * shape[3] + column * steps[3] +
           corner[3]] = weights->at<float>(index);
  }

  SmallVector<Location> nodes = {conv.getLoc(), concat.getLoc()};
  llvm::append_range(nodes, llvm::map_range(slices, [](SliceOp slice) { return slice.getLoc(); }));
  Builder b(rewriter.getFusedLoc(nodes), rewriter);
  Value image = slices.front().getInput();
  if (pad)
    image = b.pad(image, scaled(pad.getLow()), scaled(pad.getHigh()),
                  cast<FloatAttr>(pad.getValue()).getValueAsDouble());
  rewriter.replaceOp(conv, b.conv(image, b.constant(shape, values), scaled(conv.getStrides()),
                                  conv.getDilations(), /*groups=*/1));
  return success();
}

} // namespace deploy::nn
