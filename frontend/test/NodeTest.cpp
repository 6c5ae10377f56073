// Checks the op rules against the standard's own node tests, and against damaged copies of them.

#include "frontend/test/Harness.h"
#include "support/Error.h"
#include "support/File.h"

#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

#include <random>

namespace deploy::frontend::test {
namespace {

namespace fs = std::filesystem;

// A rule that stops taking its tests would otherwise go unnoticed.
constexpr int kLeastEvaluated = 900;

std::set<fs::path> testFolders() {
  return {fs::directory_iterator(fs::path(ONNX_TEST_DATA) / "node"), fs::directory_iterator()};
}

Tensors readTensors(const fs::path &folder, std::string_view role,
                    const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto> &infos) {
  Tensors tensors;
  for (auto [index, info] : llvm::enumerate(infos)) {
    onnx::TensorProto proto;
    fs::path file = folder / "test_data_set_0" / std::format("{}_{}.pb", role, index);
    if (!info.type().has_tensor_type() || !proto.ParseFromString(asText(readFile(file))))
      throw InputError("not a tensor");
    tensors[info.name()] = Tensor::take(proto);
  }
  return tensors;
}

TEST(NodeTests, EachThatTheRulesTakeGivesTheStandardsAnswer) {
  int evaluated = 0;
  for (const fs::path &folder : testFolders()) {
    SCOPED_TRACE(folder.filename().string());
    try {
      Model model = loadModel(folder / "model.onnx");
      Tensors expected = readTensors(folder, "output", model.proto.graph().output());
      Outcome outcome =
          evaluateInNn(model, readTensors(folder, "input", model.proto.graph().input()));
      // The expected values of a 16-bit test were rounded, and ours are not.
      for (const auto &[name, actual] : outcome.outputs)
        expectClose(actual, expected.at(name),
                    bitWidth(expected.at(name).type) == 16 ? 1e-2 : 1e-4);
      evaluated += !outcome.outputs.empty();
    } catch (const InputError &) {
      continue;
    }
  }
  EXPECT_GE(evaluated, kLeastEvaluated);
}

/// Changes one attribute, one size or one value of an int64 input.
void damage(onnx::GraphProto &graph, Tensors &inputs, std::mt19937 &random) {
  constexpr std::array<int64_t, 10> kOdd = {0,  1,   -1,        2,         3,
                                            -7, 100, INT32_MAX, INT64_MAX, INT64_MIN};
  auto pick = [&](auto &items) -> auto & {
    return items[static_cast<int>(random() % items.size())];
  };
  onnx::NodeProto &node = pick(*graph.mutable_node());
  if (node.attribute_size() > 0 && random() % 2 == 0) {
    onnx::AttributeProto &attribute = pick(*node.mutable_attribute());
    if (attribute.has_i())
      attribute.set_i(pick(kOdd));
    else if (attribute.ints_size() > 0 && random() % 4 != 0)
      pick(*attribute.mutable_ints()) = pick(kOdd);
    else if (attribute.ints_size() > 0)
      attribute.mutable_ints()->RemoveLast();
    return;
  }
  onnx::ValueInfoProto &input = pick(*graph.mutable_input());
  Tensor &sample = inputs.at(input.name());
  if (sample.type == onnx::TensorProto::INT64 && sample.size() > 0) {
    std::vector<int64_t> values = sample.integers();
    pick(values) = pick(kOdd);
    sample = Tensor::fromIntegers(sample.shape, values);
    return;
  }
  auto &sizes = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
  if (sizes.empty() || random() % 4 == 0)
    sizes.Add()->set_dim_value(2);
  else if (random() % 3 == 0)
    sizes.RemoveLast();
  else
    pick(sizes).set_dim_value(static_cast<int64_t>(random() % 4));
}

TEST(NodeTests, DamagedOnesAreRefusedOrGiveValidIr) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  for (const fs::path &folder : testFolders()) {
    SCOPED_TRACE(folder.filename().string());
    try {
      Model model = loadModel(folder / "model.onnx");
      Tensors inputs = readTensors(folder, "input", model.proto.graph().input());
      if (inputs.empty() || model.proto.graph().node_size() != 1)
        continue;
      damage(*model.proto.mutable_graph(), inputs, random);

      ImportedModel imported = importModel(model, {.samples = inputs, .npuOnly = true}, context);
      EXPECT_TRUE(mlir::succeeded(mlir::verify(*imported.module)));
    } catch (const InputError &) {
      continue;
    }
  }
}

} // namespace
} // namespace deploy::frontend::test
