// The steps that any nest is made of: buffers, loads, products and the store.

#include "midend/tiles/NestWriter.h"

#include "midend/kernel/Panels.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace deploy::tile {

Value NestWriter::constant(ArrayRef<float> elements) {
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get({std::ssize(elements)}, b.getF32Type()),
                                elements));
}

Value NestWriter::scalar(RunTimeAttr value, int64_t least) {
  Block *function = nest ? nest->getBlock() : b.getInsertionBlock();
  for (ScalarOp known : function->getOps<ScalarOp>())
    if (known.getNameAttr() == value.getName())
      return known;
  auto builder = OpBuilder::atBlockBegin(function);
  return ScalarOp::create(builder, b.getLoc(), value.getName().getValue(), least, value.getMost());
}

ArrayAttr NestWriter::nodeNames() {
  SetVector<Attribute> nodes;
  b.getLoc()->walk([&](Location location) {
    if (auto node = dyn_cast<NameLoc>(location))
      nodes.insert(node.getName());
    return WalkResult::advance();
  });
  return b.getArrayAttr(nodes.getArrayRef());
}

NestOp NestWriter::begin(ArrayRef<int64_t> sizes, DimSet streamed, DimSet whole, WorkAttr work) {
  nest = NestOp::create(b, sizes);
  if (streamed != 0)
    nest.setReduces(ArrayRef(toDims(streamed)));
  if (whole != 0)
    nest.setWhole(ArrayRef(toDims(whole)));
  nest.setWorkAttr(work);
  b.setInsertionPointToStart(nest.getBody());
  return nest;
}

Value NestWriter::load(Value source, Indexing indexing, const Layout &layout) {
  Value buffer = alloc(layout);
  indexing.strides.resize(nest.getSizes().size());
  LoadOp::create(b, tensors.lookupOrDefault(source), buffer, indexing.toMap(b.getContext()));
  return buffer;
}

void NestWriter::clear(Value buffer, const Axis &axis) {
  call(kernel::ClearOp::create(detached, kUnnamed), {}, buffer).setAlong(ArrayRef(axis.dims));
}

Value NestWriter::packPart(Value blocks, bool isTransposed, Encoding part) {
  Layout raw = layoutOf(blocks);
  Value panel = AllocOp::create(
      b, Layout{kernel::Storage::F32, part, (isTransposed ? transposed(raw) : raw).axes});
  call(kernel::PackOp::create(detached, kUnnamed, raw.storage, isTransposed,
                              part == Encoding::LowPanel, /*both=*/false),
       blocks, panel);
  return panel;
}

NestWriter::Factor NestWriter::pack(Value blocks, bool isTransposed, bool isSplit) {
  if (Layout raw = layoutOf(blocks); isSplit && !isTransposed) {
    Value high = alloc({kernel::Storage::F32, Encoding::Panel, raw.axes});
    Value low = alloc({kernel::Storage::F32, Encoding::LowPanel, raw.axes});
    call(kernel::PackOp::create(detached, kUnnamed, raw.storage, /*transposed=*/false,
                                /*low=*/false, /*both=*/true),
         blocks, low)
        .getUpdatesMutable()
        .assign(high);
    return {high, low};
  }
  Factor panels = {packPart(blocks, isTransposed, Encoding::Panel)};
  if (isSplit)
    panels.push_back(packPart(blocks, isTransposed, Encoding::LowPanel));
  return panels;
}

void NestWriter::multiply(const Factor &lhs, const Factor &rhs, Value sums) {
  auto type =
      isFloat(layoutOf(sums).storage) ? kernel::MatmulType::Bfp16 : kernel::MatmulType::Int8;
  auto add = [&](ValueRange factors) {
    call(kernel::MatmulOp::create(detached, kUnnamed, type), factors, sums).setAccumulates(true);
  };
  if (lhs.size() > 1)
    add({lhs[0], rhs[0], lhs[1], rhs[0]});
  else if (rhs.size() > 1)
    add({lhs[0], rhs[0], lhs[0], rhs[1]});
  else
    add({lhs[0], rhs[0]});
  // The product of the two low parts is too small to show.
  if (lhs.size() > 1 && rhs.size() > 1)
    add({lhs[0], rhs[1]});
}

void NestWriter::rebase(Value scores, ValueRange sums, Value base) {
  CallOp op = call(kernel::RebaseOp::create(detached, kUnnamed), scores, base);
  op.getUpdatesMutable().assign(sums);
  op.setAccumulates(true);
}

CallOp NestWriter::map(ValueRange inputs, Value result, Body body, bool isHigh) {
  auto operands = map_to_vector(inputs, [&](Value input) {
    Layout layout = layoutOf(input);
    return kernel::MapInput{layout.storage, layout.encoding != layoutOf(result).encoding};
  });
  auto kernel = kernel::MapOp::create(detached, kUnnamed, operands, layoutOf(result).storage,
                                      kernel::MapKind::Elementwise, std::nullopt, isHigh);
  auto inside = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), &kernel.getBody());
  kernel::YieldOp::create(inside, body(inside, kernel.getBody().getArguments()));
  return call(kernel, inputs, result);
}

void NestWriter::store(Value buffer, Value tensor, Indexing indexing, RunTimeAttr shift) {
  indexing.scalarStride = shift ? shift.getScale() : 0;
  auto op = StoreOp::create(b, tensors.lookup(tensor), buffer, indexing.toMap(b.getContext()));
  op.setInPlace(tensor.getDefiningOp<array::TensorOp>().getState().has_value());
  if (shift)
    op.getScalarMutable().assign(scalar(shift, /*least=*/0));
}

} // namespace deploy::tile
