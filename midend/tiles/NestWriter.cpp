// The steps that any layer's nest is made of: buffers, loads, products and the store.

#include "midend/tiles/NestWriter.h"

#include "midend/kernel/Panels.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {

/// What the model asks of a layer, without padding or the split of an operand.
static WorkAttr describe(LayerOp layer, const DenseMap<Value, DimSet> &dims) {
  int64_t macs = 0, operations = 0;
  for (Operation &op : *layer.getBody()) {
    if (isa<array::LoadOp, array::StoreOp, arith::ConstantOp>(op))
      continue;
    DimSet varying = reducedDims(&op);
    for (Value operand : op.getOperands())
      varying |= dims.lookup(operand);
    int64_t points = 1;
    for (int64_t dim : toDims(varying))
      points *= layer.getSizes()[dim];
    (isa<ContractOp>(op) ? macs : operations) += points;
  }
  SetVector<Attribute> nodes;
  layer.getLoc()->walk([&](Location location) {
    if (auto node = dyn_cast<NameLoc>(location))
      nodes.insert(node.getName());
    return WalkResult::advance();
  });
  return WorkAttr::get(layer.getContext(), ArrayAttr::get(layer.getContext(), nodes.getArrayRef()),
                       macs, operations, layer.getPrecise());
}

NestOp NestWriter::begin(DimSet streamed, DimSet whole) {
  auto nest = NestOp::create(b, layer.getSizes());
  if (streamed != 0)
    nest.setReduces(ArrayRef(toDims(streamed)));
  if (whole != 0)
    nest.setWhole(ArrayRef(toDims(whole)));
  nest.setWorkAttr(describe(layer, dims));
  b.setInsertionPointToStart(nest.getBody());
  return nest;
}

AffineMap NestWriter::mapOf(Operation *access) const {
  View view = viewOf(access);
  return Indexing{view.offset, view.strides}.toMap(b.getContext());
}

Value NestWriter::load(array::LoadOp source, const Layout &layout) {
  Value buffer = AllocOp::create(b, layout);
  LoadOp::create(b, tensors.lookupOrDefault(source.getSource()), buffer, mapOf(source));
  return buffer;
}

Value NestWriter::load(Value constant, const Layout &layout) {
  Value buffer = AllocOp::create(b, layout);
  LoadOp::create(b, constant, buffer,
                 Indexing{0, Shape(layer.getSizes().size(), 0)}.toMap(b.getContext()));
  return buffer;
}

Value NestWriter::loadBlocks(array::LoadOp source, kernel::Storage storage, const Axis &rows,
                             const Axis &lanes) {
  Layout layout{storage, Encoding::Blocks, {rows, lanes}};
  for (Axis &axis : layout.axes)
    if (!tensorOf(source) && (axis.dimSet() & accessDims(source)) == 0)
      axis = {.granule = kernel::kBlockSide, .repeats = true};
  return load(source, layout);
}

Value NestWriter::loadRawFactor(array::LoadOp source, const Axis &rows, const Axis &k,
                                bool isTransposed) {
  Layout layout{tensorOf(source).getStorage(), Encoding::Blocks, {rows, k}};
  Value buffer = load(source, isTransposed ? transposed(layout) : layout);
  call(kernel::ClearOp::create(detached, kUnnamed), {}, buffer).setAlong(ArrayRef(k.dims));
  return buffer;
}

Value NestWriter::packPart(Value blocks, bool isTransposed, Encoding part) {
  Layout raw = layoutOf(blocks);
  Value panel = AllocOp::create(
      b, Layout{kernel::Storage::F32, part, (isTransposed ? transposed(raw) : raw).axes});
  call(kernel::PackOp::create(detached, kUnnamed, raw.storage, isTransposed,
                              part == Encoding::LowPanel),
       blocks, panel);
  return panel;
}

NestWriter::Factor NestWriter::pack(Value blocks, bool isTransposed, bool isSplit) {
  Factor panels = {packPart(blocks, isTransposed, Encoding::Panel)};
  if (isSplit)
    panels.push_back(packPart(blocks, isTransposed, Encoding::LowPanel));
  return panels;
}

void NestWriter::multiply(const Factor &lhs, const Factor &rhs, Value sums) {
  auto type =
      isFloat(layoutOf(sums).storage) ? kernel::MatmulType::Bfp16 : kernel::MatmulType::Int8;
  // The product of the two low parts is too small to show.
  for (size_t i = 0; i < lhs.size(); ++i)
    for (size_t j = 0; j < rhs.size() && i + j < 2; ++j)
      call(kernel::MatmulOp::create(detached, kUnnamed, type), {lhs[i], rhs[j]}, sums)
          .setAccumulates(true);
}

CallOp NestWriter::map(ValueRange inputs, Value result, Body body, bool isHigh,
                       kernel::MapKind kind) {
  auto operands =
      map_to_vector(inputs, [](Value input) { return kernel::MapInput{layoutOf(input).storage}; });
  auto kernel = kernel::MapOp::create(
      detached, kUnnamed, operands, layoutOf(result).storage, kind,
      kind == kernel::MapKind::Elementwise ? std::nullopt : std::optional(kernel::Combiner::Max),
      isHigh);
  auto inside = ImplicitLocOpBuilder::atBlockEnd(layer.getLoc(), &kernel.getBody());
  kernel::YieldOp::create(inside, body(inside, kernel.getBody().getArguments()));
  return call(kernel, inputs, result);
}

/// Integers that the user gets are compared exactly, so their ties must fall the right way.
bool NestWriter::needsHighMaps() {
  array::TensorOp stored = tensorOf(layer.getStore());
  return layer.getPrecise() ||
         (stored.getBuffer() == Buffer::Outputs && !isFloat(stored.getStorage()));
}

void NestWriter::store(Value buffer) {
  array::TensorOp tensor = tensorOf(layer.getStore());
  StoreOp::create(b, tensors.lookup(tensor.getResult()), buffer, mapOf(layer.getStore()))
      .setInPlace(tensor.getState().has_value());
}

} // namespace deploy::tile
