// Runs models through the importer and the nn evaluator, which stands in for the device.

#include "frontend/test/Harness.h"

#include "midend/nn/Evaluate.h"
#include "midend/nn/Passes.h"

#include "mlir/Pass/PassManager.h"
#include "onnx/defs/parser.h"

#include <gtest/gtest.h>

namespace deploy::frontend::test {

onnx::ModelProto parseGraph(int opset, const std::string &graph) {
  std::string text = std::format(
      R"(<ir_version: 10, opset_import: ["" : {}, "com.microsoft" : 1]> graph {})", opset, graph);
  onnx::ModelProto model;
  auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

Tensor floats(Shape shape, const std::vector<float> &values) {
  return Tensor::fromBytes(
      onnx::TensorProto::FLOAT, std::move(shape),
      {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float)});
}

static void runPasses(mlir::ModuleOp module, llvm::function_ref<void(mlir::OpPassManager &)> add) {
  mlir::PassManager passes(module.getContext());
  add(passes.nest<mlir::func::FuncOp>());
  EXPECT_TRUE(mlir::succeeded(passes.run(module)));
}

static bool isHeldInI32(DataType type) { return !isFloat(type) && bitWidth(type) > 8; }

static nn::Bytes toNn(const Tensor &tensor) {
  if (!isHeldInI32(tensor.type))
    return (isFloat(tensor.type) ? tensor.toFloat() : tensor).bytes.vec();
  std::vector<int64_t> wide = tensor.integers();
  std::vector<int32_t> narrow(wide.begin(), wide.end());
  const auto *first = reinterpret_cast<const char *>(narrow.data());
  return {first, first + narrow.size() * sizeof(int32_t)};
}

Outcome evaluateInNn(const Model &model, const Tensors &inputs) {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  ImportedModel imported = importModel(model, {.samples = inputs, .npuOnly = true}, context);
  Outcome outcome;
  if (imported.variants.front().steps.empty())
    return outcome;
  runPasses(*imported.module, nn::addSimplification);
  llvm::raw_string_ostream(outcome.ir) << *imported.module;
  runPasses(*imported.module,
            [](mlir::OpPassManager &passes) { passes.addPass(nn::createDecompose()); });

  const auto &step = std::get<bundle::NpuStep>(imported.variants.front().steps.front());
  std::vector<nn::Bytes> arguments;
  for (const bundle::Binding &binding : step.inputs) {
    const Tensor &input = inputs.at(binding.tensor.name);
    arguments.push_back(toNn(input));
  }
  auto function = *imported.module->getOps<mlir::func::FuncOp>().begin();
  std::optional<std::vector<nn::Bytes>> results = nn::evaluateFunction(function, arguments);
  for (auto [binding, bytes] : llvm::zip_equal(step.outputs, results.value())) {
    auto type = static_cast<DataType>(binding.tensor.type);
    type = isFloat(type)       ? onnx::TensorProto::FLOAT
           : isHeldInI32(type) ? onnx::TensorProto::INT32
                               : type;
    outcome.outputs[binding.tensor.name] =
        Tensor::fromBytes(type, binding.tensor.shape, {bytes.begin(), bytes.end()});
  }
  return outcome;
}

Outcome evaluateInNn(const onnx::ModelProto &model, const Tensors &inputs) {
  return evaluateInNn(parseModel(model.SerializeAsString(), "."), inputs);
}

void expectClose(const Tensor &actual, const Tensor &expected, double tolerance) {
  ASSERT_EQ(actual.shape, expected.shape);
  for (int64_t index : llvm::seq(expected.size())) {
    double want = expected.number(index);
    double got = actual.number(index);
    bool isSame = got == want || (std::isnan(got) && std::isnan(want));
    bool isNear = isFloat(expected.type) && std::isfinite(want) &&
                  std::abs(got - want) <= tolerance * (1 + std::abs(want));
    ASSERT_TRUE(isSame || isNear) << "element " << index << " is " << got << ", not " << want;
  }
}

} // namespace deploy::frontend::test
