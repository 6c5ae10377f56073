// Keeps as codes the weights that a DequantizeLinear with blocks gives to a product.

#include "frontend/BlockedWeights.h"

#include "frontend/Protos.h"

#include "llvm/ADT/StringMap.h"

using onnx::NodeProto;
using onnx::TensorProto;

namespace deploy::frontend {
namespace {

constexpr const char *kRuntimeDomain = "com.microsoft";

/// A DequantizeLinear of a constant matrix, seen as [rows, depth] with its blocks along the rows.
struct Blocked {
  static std::optional<Blocked> of(const NodeProto &node, const Model &model);

  int64_t blocks() const { return llvm::divideCeilSigned(depth, block); }
  /// Each row is `length` unsigned codes, and begins a byte.
  Tensor repack(const Tensor *source, int64_t count, int64_t length) const;
  Tensor scalesByRow() const;

  const Tensor *codes, *scales, *zeroPoints;
  int64_t axis, rows, depth, block, bits;
  bool isSigned;
};

std::optional<Blocked> Blocked::of(const NodeProto &node, const Model &model) {
  constexpr int64_t kLeastBlock = 16, kMostBlock = 256;
  auto constant = [&](int index) -> const Tensor * {
    auto found = model.initializers.find(inputOf(node, index));
    return found == model.initializers.end() ? nullptr : &found->second;
  };
  Blocked found{constant(0), constant(1), constant(2), integerOf(node, "axis", 1)};
  found.block = integerOf(node, "block_size");
  if (!node.domain().empty() || node.op_type() != "DequantizeLinear" || !found.codes ||
      !found.scales || !found.zeroPoints != inputOf(node, 2).empty() ||
      found.codes->shape.size() != 2 || found.axis < -2 || found.axis > 1 ||
      found.block < kLeastBlock || found.block > kMostBlock ||
      !std::has_single_bit(uint64_t(found.block)))
    return std::nullopt;
  DataType type = found.codes->type;
  found.axis &= 1;
  found.isSigned = type == TensorProto::INT4 || type == TensorProto::INT8;
  found.bits = bitWidth(type).value_or(0);
  Shape shape = found.codes->shape;
  std::tie(found.rows, found.depth) = std::pair(shape[1 - found.axis], shape[found.axis]);
  shape[found.axis] = found.blocks();
  bool isValid =
      (found.isSigned || type == TensorProto::UINT4 || type == TensorProto::UINT8) &&
      found.scales->shape == shape && found.rows > 1 && found.depth > 0 &&
      (found.scales->type == TensorProto::FLOAT || found.scales->type == TensorProto::FLOAT16) &&
      integerOf(node, "output_dtype", found.scales->type) == found.scales->type &&
      (!found.zeroPoints || (found.zeroPoints->shape == shape && found.zeroPoints->type == type));
  return isValid ? std::optional(found) : std::nullopt;
}

/// `source` has `count` elements for each row, or is null for zeros.
Tensor Blocked::repack(const Tensor *source, int64_t count, int64_t length) const {
  const int64_t rowBytes = llvm::divideCeilSigned(length * bits, CHAR_BIT);
  const int mask = (1 << bits) - 1, sign = isSigned ? 1 << (bits - 1) : 0;
  std::string bytes(rows * rowBytes, 0);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t index = 0; index < count; ++index) {
      int64_t from = (axis == 1 ? row * count + index : index * rows + row) * bits,
              to = index * bits;
      int code = source ? uint8_t(source->bytes[from / CHAR_BIT]) >> from % CHAR_BIT & mask : 0;
      char &byte = bytes[row * rowBytes + to / CHAR_BIT];
      byte = char(byte | (code ^ sign) << to % CHAR_BIT);
    }
  }
  return Tensor::fromBytes(TensorProto::UINT8, {rows, rowBytes}, std::move(bytes));
}

Tensor Blocked::scalesByRow() const {
  if (axis == 1)
    return *scales;
  const int64_t width = std::ssize(scales->bytes) / scales->size();
  std::string bytes;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t index = 0; index < blocks(); ++index)
      bytes.append(&scales->bytes[(index * rows + row) * width], width);
  return Tensor::fromBytes(scales->type, {rows, blocks()}, std::move(bytes));
}

/// `name` is that of the dequantised weights.
NodeProto makeProduct(const NodeProto &product, const std::string &name, const Blocked &weights,
                      Model &model) {
  NodeProto node = makeNode(
      "MatMulNBits", {product.input(0), name + "#codes", name + "#scales", name + "#zero points"},
      product.output(0));
  node.set_domain(kRuntimeDomain);
  node.set_name(product.name());
  for (auto [attribute, value] : {std::pair("N", weights.rows),
                                  {"K", weights.depth},
                                  {"bits", weights.bits},
                                  {"block_size", weights.block}})
    setInteger(node, attribute, value);
  if (!model.initializers.contains(node.input(1))) {
    Tensor codes = weights.repack(weights.codes, weights.depth, weights.blocks() * weights.block);
    codes.shape = {weights.rows, weights.blocks(), weights.block * weights.bits / CHAR_BIT};
    model.initializers[node.input(1)] = codes;
    model.initializers[node.input(2)] = weights.scalesByRow();
    model.initializers[node.input(3)] =
        weights.repack(weights.zeroPoints, weights.blocks(), weights.blocks());
  }
  return node;
}

bool isPlainProduct(const NodeProto &node) {
  return node.domain().empty() && node.input_size() >= 2 && node.output_size() == 1 &&
         (node.op_type() == "MatMul" ||
          (node.op_type() == "Gemm" && integerOf(node, "transA") == 0 &&
           realOf(node, "alpha", 1) == 1 && realOf(node, "beta", 1) == 1));
}

bool swapsAxes(const NodeProto &node) {
  const onnx::AttributeProto *order = findAttribute(node, "perm");
  return node.domain().empty() && node.op_type() == "Transpose" && node.input_size() == 1 &&
         (!order || std::ranges::equal(order->ints(), std::array{1, 0}));
}

} // namespace

void codeBlockedWeights(Model &model) {
  struct Weights {
    Blocked blocked;
    std::string name;
    bool isTransposed;
  };
  llvm::StringMap<Weights> known;
  onnx::GraphProto &graph = *model.proto.mutable_graph();
  google::protobuf::RepeatedPtrField<NodeProto> nodes;
  bool hasChanged = false;
  for (NodeProto &node : *graph.mutable_node()) {
    if (std::optional<Blocked> blocked = Blocked::of(node, model);
        blocked && node.output_size() == 1)
      known.try_emplace(node.output(0), Weights{*blocked, node.output(0), false});
    if (auto source = known.find(inputOf(node, 0));
        source != known.end() && swapsAxes(node) && node.output_size() == 1)
      known.try_emplace(node.output(0), Weights{source->second.blocked, source->second.name,
                                                !source->second.isTransposed});
    auto weights = isPlainProduct(node) ? known.find(node.input(1)) : known.end();
    if (weights == known.end() ||
        (weights->second.isTransposed != (integerOf(node, "transB") != 0)) !=
            (weights->second.blocked.axis == 1)) {
      nodes.Add(std::move(node));
      continue;
    }
    hasChanged = true;
    NodeProto &product = *nodes.Add() =
        makeProduct(node, weights->second.name, weights->second.blocked, model);
    if (!inputOf(node, 2).empty()) {
      product.mutable_output(0)->append("#before its bias");
      NodeProto sum = makeNode("Add", {product.output(0), node.input(2)}, node.output(0));
      (*nodes.Add() = std::move(sum)).set_name(node.name());
    }
  }
  graph.mutable_node()->Swap(&nodes);
  if (!hasChanged)
    return;
  model.opsets.try_emplace(kRuntimeDomain, 1);
  if (!opsetsOf(model.proto.opset_import()).contains(kRuntimeDomain)) {
    onnx::OperatorSetIdProto &import = *model.proto.add_opset_import();
    import.set_domain(kRuntimeDomain);
    import.set_version(1);
  }
  // Or else the weights would be expanded for nothing.
  std::set<std::string> read = prune(graph);
  std::erase_if(model.initializers, [&](const auto &entry) { return !read.contains(entry.first); });
}

} // namespace deploy::frontend
