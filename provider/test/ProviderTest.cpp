// The provider as a C++ application uses it, through ONNX Runtime's own API alone.

#include "support/File.h"

#include <gmock/gmock.h>
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <onnx/defs/parser.h>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

using Entries = std::unordered_map<std::string, std::string>;

constexpr const char *kModel = R"(
  <ir_version: 10, opset_import: ["" : 20]>
  twice (float[n,2] x) => (float[n,2] y) <float[2,2] w = {1, 2, 3, -4}> {
    product = MatMul(x, w)
    y = Relu(product)
  })";

class ProviderTest : public testing::Test {
protected:
  ProviderTest() {
    setenv("DEPLOY_CACHE_DIR", folder.path().c_str(), /*overwrite=*/1);
    env.RegisterExecutionProviderLibrary("deploy.emulator", DEPLOY_PROVIDER);
    for (Ort::ConstEpDevice device : env.GetEpDevices())
      if (device.EpName() == std::string_view("DeployExecutionProvider"))
        devices.push_back(device);
    onnx::ModelProto proto;
    EXPECT_TRUE(onnx::OnnxParser::Parse(proto, kModel).IsOK());
    model = proto.SerializeAsString();
  }

  Ort::SessionOptions optionsWith(Entries entries) {
    entries.emplace("device", "emulator");
    Ort::SessionOptions options;
    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    options.AppendExecutionProvider_V2(env, devices, entries);
    return options;
  }

  static std::vector<float> run(Ort::Session &session, std::vector<float> x) {
    const std::array<int64_t, 2> shape = {std::ssize(x) / 2, 2};
    auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
    Ort::Value input = Ort::Value::CreateTensor(memory, x.data(), x.size(), shape.data(), 2);
    const char *inputName = "x", *outputName = "y";
    std::vector<Ort::Value> outputs = session.Run({}, &inputName, &input, 1, &outputName, 1);
    const auto *y = outputs.front().GetTensorData<float>();
    return {y, y + x.size()};
  }

  deploy::TemporaryFolder folder;
  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  std::vector<Ort::ConstEpDevice> devices;
  std::string model;
};

TEST_F(ProviderTest, RunsEachShapeThatComes) {
  Ort::Session session(env, model.data(), model.size(), optionsWith({}));
  EXPECT_THAT(run(session, {1, 1}), ElementsAre(4, 0));
  EXPECT_THAT(run(session, {1, 0, 2, -1}), ElementsAre(1, 2, 0, 8));
}

TEST_F(ProviderTest, WritesAndLoadsAContextModel) {
  std::filesystem::path path = folder.path() / "compiled.onnx";
  Ort::ModelCompilationOptions compilation(env, optionsWith({{"dim", "n=1,2"}}));
  compilation.SetInputModelFromBuffer(model.data(), model.size()).SetOutputModelPath(path.c_str());
  ASSERT_EQ(Ort::CompileModel(env, compilation), nullptr);

  Ort::Session session(env, path.c_str(), optionsWith({}));
  EXPECT_THAT(run(session, {1, 0, 2, -1}), ElementsAre(1, 2, 0, 8));
  Ort::AllocatedStringPtr info = session.GetModelMetadata().LookupCustomMetadataMapAllocated(
      "ep_compatibility_info.DeployExecutionProvider", Ort::AllocatorWithDefaultOptions());
  ASSERT_TRUE(info);
  EXPECT_EQ(Ort::GetModelCompatibilityForEpDevices(devices, info.get()),
            OrtCompiledModelCompatibility_EP_SUPPORTED_OPTIMAL);
  EXPECT_EQ(Ort::GetModelCompatibilityForEpDevices(devices, "deploy-compile xdna2 format 99"),
            OrtCompiledModelCompatibility_EP_UNSUPPORTED);
}

TEST_F(ProviderTest, NamesAnOptionThatIsWrong) {
  auto opening = [&](const Entries &entries) {
    return [=, this] { Ort::Session(env, model.data(), model.size(), optionsWith(entries)); };
  };
  EXPECT_THAT(opening({{"speed", "1"}}), ThrowsMessage<Ort::Exception>(HasSubstr("\"speed\"")));
  EXPECT_THAT(opening({{"dim", "n"}}), ThrowsMessage<Ort::Exception>(HasSubstr("option dim")));
  EXPECT_THAT(opening({{"device", "gpu"}}), ThrowsMessage<Ort::Exception>(HasSubstr("\"gpu\"")));
}

} // namespace
