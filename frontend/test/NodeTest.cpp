// Checks the op rules against the standard's own node tests, with the nn evaluator as the device.

#include "frontend/Import.h"
#include "midend/nn/Evaluate.h"
#include "midend/nn/Passes.h"
#include "support/Error.h"

#include "mlir/Pass/PassManager.h"

#include <gtest/gtest.h>

#include <fstream>

namespace deploy::frontend {
namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, Tensor>;

// A rule that stops taking its tests would otherwise go unnoticed.
constexpr int kLeastEvaluated = 900;

Tensors readTensors(const fs::path &folder, std::string_view role,
                    const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> &infos) {
  Tensors tensors;
  for (auto [index, info] : llvm::enumerate(infos)) {
    if (!info.type().has_tensor_type())
      throw InputError("not a tensor");
    std::ifstream file(folder / "test_data_set_0" / std::format("{}_{}.pb", role, index),
                       std::ios::binary);
    onnx::TensorProto proto;
    EXPECT_TRUE(proto.ParseFromIstream(&file));
    tensors[info.name()] = Tensor::take(proto);
  }
  return tensors;
}

Tensors evaluate(ImportedModel &imported, const Tensors &inputs) {
  mlir::PassManager passes(imported.module->getContext());
  mlir::OpPassManager &functionPasses = passes.nest<mlir::func::FuncOp>();
  nn::addSimplification(functionPasses);
  functionPasses.addPass(nn::createDecompose());
  EXPECT_TRUE(mlir::succeeded(passes.run(*imported.module)));

  const auto &step = std::get<bundle::NpuStep>(imported.variants.front().steps.front());
  std::vector<nn::Bytes> arguments;
  for (const bundle::Binding &binding : step.inputs) {
    const Tensor &input = inputs.at(binding.tensor.name);
    arguments.push_back((isFloat(input.type) ? input.toFloat() : input).bytes.vec());
  }
  auto function = *imported.module->getOps<mlir::func::FuncOp>().begin();
  std::optional<std::vector<nn::Bytes>> results = nn::evaluateFunction(function, arguments);
  Tensors outputs;
  for (auto [binding, bytes] : llvm::zip_equal(step.outputs, results.value())) {
    auto type = static_cast<DataType>(binding.tensor.type);
    outputs[binding.tensor.name] =
        Tensor::fromBytes(isFloat(type) ? onnx::TensorProto::FLOAT : type, binding.tensor.shape,
                          {bytes.begin(), bytes.end()});
  }
  return outputs;
}

void expectClose(const Tensor &actual, const Tensor &expected) {
  ASSERT_EQ(actual.shape, expected.shape);
  // The expected values of a 16-bit test were rounded, and ours are not.
  double tolerance = bitWidth(expected.type) == 16 ? 1e-2 : 1e-4;
  for (int64_t index : llvm::seq(expected.size())) {
    double want = expected.number(index);
    double got = actual.number(index);
    bool isSame = got == want || (std::isnan(got) && std::isnan(want));
    ASSERT_TRUE(isSame || (isFloat(expected.type) &&
                           std::abs(got - want) <= tolerance * (1 + std::abs(want))))
        << "element " << index << " is " << got << ", not " << want;
  }
}

/// Whether the test ran wholly in nn ops.
bool check(const fs::path &folder, mlir::MLIRContext &context) {
  SCOPED_TRACE(folder.filename().string());
  ImportOptions options{.npuOnly = true};
  ImportedModel imported;
  Tensors expected;
  try {
    Model model = loadModel(folder / "model.onnx");
    options.samples = readTensors(folder, "input", model.proto.graph().input());
    expected = readTensors(folder, "output", model.proto.graph().output());
    imported = importModel(model, options, context);
  } catch (const InputError &) {
    return false;
  }
  if (imported.variants.front().steps.empty())
    return false;
  for (const auto &[name, actual] : evaluate(imported, options.samples))
    expectClose(actual, expected.at(name));
  return true;
}

TEST(NodeTests, EachThatTheRulesTakeGivesTheStandardsAnswer) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  int evaluated = 0;
  for (const fs::directory_entry &entry : fs::directory_iterator(fs::path(ONNX_TEST_DATA) / "node"))
    evaluated += check(entry.path(), context);
  EXPECT_GE(evaluated, kLeastEvaluated);
}

} // namespace
} // namespace deploy::frontend
