// Turns nodes into a function of nn ops, by their rules.

#include "frontend/FunctionBuilder.h"

#include "frontend/Limits.h"
#include "frontend/rules/Rule.h"
#include "midend/kernel/Body.h"
#include "midend/nn/Evaluate.h"

#include "mlir/IR/Verifier.h"

using onnx::TensorProto;

namespace deploy::frontend {

mlir::Type toElementType(DataType type, mlir::MLIRContext &context) {
  mlir::Builder builder(&context);
  switch (type) {
  case TensorProto::INT8:
    return builder.getI8Type();
  case TensorProto::UINT8:
  case TensorProto::BOOL:
    return builder.getIntegerType(8, /*isSigned=*/false);
  case TensorProto::INT16:
  case TensorProto::UINT16:
  case TensorProto::INT32:
  case TensorProto::INT64:
    return builder.getI32Type();
  default:
    return isFloat(type) ? builder.getF32Type() : mlir::Type();
  }
}

static mlir::Location locationOf(llvm::StringRef name, mlir::MLIRContext *context) {
  return mlir::NameLoc::get(mlir::StringAttr::get(context, name));
}

FunctionBuilder::FunctionBuilder(mlir::MLIRContext &context, llvm::StringRef name)
    : function(mlir::func::FuncOp::create(mlir::UnknownLoc::get(&context), name,
                                          mlir::FunctionType::get(&context, {}, {}))) {
  function->addEntryBlock();
}

mlir::Value FunctionBuilder::valueOf(const GraphValue &value) {
  if (!values.contains(&value) && value.producer && value.producer->isDeferred)
    add(*value.producer);
  if (mlir::Value known = values.lookup(&value))
    return known;
  mlir::MLIRContext *context = function->getContext();
  auto type = mlir::RankedTensorType::get(value.shape().value(),
                                          toElementType(value.elementType(), *context));
  mlir::Location loc = locationOf(value.name, context);
  if (!value.constant) {
    argumentValues.push_back(&value);
    return values[&value] = body().addArgument(type, loc);
  }
  if (!value.elements && type.getElementType().isInteger(32) &&
      value.elementType() != TensorProto::INT32) {
    auto words = llvm::to_vector_of<int32_t>(value.constant->integers());
    llvm::ArrayRef bytes(reinterpret_cast<const char *>(words.data()), words.size_in_bytes());
    value.elements = nn::makeElements(type, bytes.vec());
  } else if (!value.elements) {
    Tensor data = isFloat(value.elementType()) ? value.constant->toFloat() : *value.constant;
    value.elements = nn::makeElements(type, data.bytes, data.owner);
  }
  return values[&value] = mlir::OpBuilder::atBlockEnd(&body()).create<mlir::arith::ConstantOp>(
             loc, value.elements);
}

std::optional<Quantized> FunctionBuilder::quantizedFormOf(mlir::Value tensor) const {
  auto form = quantizedForms.find(tensor);
  return form == quantizedForms.end() ? std::nullopt : std::optional(form->second);
}

static Results applyRule(Lowering &n, const Rule &rule) {
  n.requireKindOfInput(rule.kinds);
  for (int operand : rule.constants)
    if (n.has(operand))
      n.constantInput(operand);
  std::optional<Quantized> quantized = rule.selectsValues ? n.quantizedInput(0) : std::nullopt;
  if (!quantized || !quantized->hasOnePositiveScale())
    return rule.lower(n);
  // Selecting among the integers moves half the bytes, and lets a QuantizeLinear after it cancel.
  n.replaceFirstInput(quantized->data);
  Results results = rule.lower(n);
  for (mlir::Value &result : results)
    if (result)
      result = dequantize(n, quantized->withData(n, result));
  return results;
}

void FunctionBuilder::add(const Node &node) {
  if (!node.rule) {
    for (const Node *part : node.body)
      add(*part);
    for (auto [output, result] : node.bodyResults) {
      mlir::Value computed = valueOf(*result);
      values[output] = computed;
    }
    return;
  }
  Lowering lowering(node, *this, locationOf(node.name(), function->getContext()));
  Results results = applyRule(lowering, *node.rule);
  for (auto [index, output] : llvm::enumerate(node.outputs)) {
    if (!output || output->isEmpty())
      continue;
    if (index >= results.size())
      throw Unsupported(std::format("the NPU does not compute output {} of {}", index, node.op()));
    values[output] = results[index];
  }
}

mlir::OwningOpRef<mlir::func::FuncOp>
FunctionBuilder::finish(llvm::ArrayRef<const GraphValue *> results) {
  auto returned =
      llvm::map_to_vector(results, [&](const GraphValue *value) { return valueOf(*value); });
  auto builder = mlir::OpBuilder::atBlockEnd(&body());
  builder.create<mlir::func::ReturnOp>(function->getLoc(), returned);
  function->setFunctionType(
      builder.getFunctionType(body().getArgumentTypes(), mlir::ValueRange(returned).getTypes()));
  return std::move(function);
}

//===----------------------------------------------------------------------===//
// Trying a rule
//===----------------------------------------------------------------------===//

static void checkOp(mlir::Operation &op, const Node &node) {
  double elements = 1;
  for (int64_t size : nn::shapeOf(op.getResult(0)))
    elements *= static_cast<double>(std::max<int64_t>(size, 0));
  if (elements < 1 || elements > kMaxTensorElements)
    throw Unsupported("on the NPU it would need a tensor that is empty or beyond the size limit");
  std::string message;
  mlir::ScopedDiagnosticHandler handler(
      op.getContext(), [&](mlir::Diagnostic &diagnostic) { message = diagnostic.str(); });
  if (mlir::failed(mlir::verify(&op)))
    throw InputError("{} is not valid: {}", node.describe(), message);
  if (auto map = mlir::dyn_cast<nn::MapOp>(op))
    if (std::optional<std::string> reason = kernel::whyUnsupported(*map.getBody()))
      throw Unsupported(*reason);
}

static Work workOf(mlir::Operation &op) {
  if (mlir::isa<nn::MatmulOp, nn::ConvOp, nn::AttentionOp, nn::AttendOp, nn::RecurOp>(op))
    return Work::Products;
  if (mlir::isa<nn::MapOp, nn::ReduceOp, nn::PoolOp, nn::SoftmaxOp, nn::LayerNormOp>(op))
    return Work::Arithmetic;
  return Work::Movement;
}

/// The type of an output that inference left open, as it does for ops outside the standard.
static DataType toDataType(mlir::Type element, const Node &node) {
  for (const GraphValue *input : node.inputs)
    if (input && element.isInteger(32) && bitWidth(input->elementType()) == 16 &&
        !isFloat(input->elementType()))
      return input->elementType();
  if (element.isInteger(32))
    return TensorProto::INT32;
  if (element.isInteger(8))
    return element.isUnsignedInteger() ? TensorProto::UINT8 : TensorProto::INT8;
  for (const GraphValue *input : node.inputs)
    if (input && isFloat(input->elementType()))
      return input->elementType();
  return TensorProto::FLOAT;
}

void tryRule(Node &node, mlir::MLIRContext &context) {
  FunctionBuilder trial(context, "trial");
  auto outputs = llvm::filter_to_vector(
      node.outputs, [](const GraphValue *output) { return output && !output->isEmpty(); });
  try {
    trial.add(node);
    for (mlir::Operation &op : trial.body()) {
      checkOp(op, node);
      node.work = std::max(node.work, workOf(op));
      (workOf(op) == Work::Products ? node.multiplyAdds : node.elementSteps) += nn::countSteps(&op);
    }
    for (const GraphValue *output : outputs)
      if (DataType type = output->elementType();
          type != TensorProto::UNDEFINED &&
          toElementType(type, context) != nn::elementTypeOf(trial.valueOf(*output)))
        throw Unsupported(
            std::format("its result is {}, which the NPU does not compute here", typeName(type)));
  } catch (const Unsupported &unsupported) {
    node.cpuReason = unsupported.what();
    return;
  }
  // Whatever its means, this is not the work that a dispatch is for.
  if (node.rule->selectsValues)
    node.work = std::min(node.work, Work::Arithmetic);
  // The rule has the last word on shapes: before opset 22, libonnx counts a pooling window that
  // starts in the padding.
  for (GraphValue *output : outputs) {
    mlir::RankedTensorType type = nn::typeOf(trial.valueOf(*output));
    DataType inferred = output->elementType();
    output->type = makeTensorType(
        inferred != TensorProto::UNDEFINED ? inferred : toDataType(type.getElementType(), node),
        type.getShape());
    output->isSmall = inferred == TensorProto::INT64;
  }
}

} // namespace deploy::frontend
