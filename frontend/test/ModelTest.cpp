// Files that are not models, models that are not well formed, and external data.

#include "frontend/test/Harness.h"
#include "support/Error.h"
#include "support/File.h"

#include <gmock/gmock.h>

namespace deploy::frontend::test {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;
using testing::HasSubstr;

constexpr const char *kAddBias =
    "(float[2] x) => (float y) <float[2] b = {10, 20}> { y = Add(x, b) }";

class Models : public testing::Test {
protected:
  Models() { fs::create_directory(folder); }

  Model load(std::string_view bytes) {
    writeFile(folder / "model.onnx", asBytes(bytes));
    return loadModel(folder / "model.onnx");
  }

  std::string errorOf(std::string_view bytes) {
    try {
      mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
      importModel(load(bytes), {}, context);
    } catch (const InputError &error) {
      return error.what();
    }
    return "no error";
  }

  std::string errorOf(int opset, const std::string &graph) {
    return errorOf(parseGraph(opset, graph).SerializeAsString());
  }

  /// A model whose bias lies in a file, which this writes as `file`.
  static std::string withExternalBias(const fs::path &file,
                                      const std::map<std::string, std::string> &fields) {
    Tensor bias = floats({3}, {0, 10, 20});
    writeFile(file, asBytes({bias.bytes.data(), bias.bytes.size()}));
    onnx::ModelProto model = parseGraph(13, kAddBias);
    onnx::TensorProto &tensor = *model.mutable_graph()->mutable_initializer(0);
    tensor.clear_float_data();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto &[key, value] : fields) {
      tensor.add_external_data()->set_key(key);
      tensor.mutable_external_data()->rbegin()->set_value(value);
    }
    return model.SerializeAsString();
  }

  TemporaryFolder root;
  fs::path folder = root.path() / "a model";
};

TEST_F(Models, OtherFilesAreNamedForWhatTheyAre) {
  EXPECT_THAT(errorOf(""), HasSubstr("empty"));
  EXPECT_THAT(errorOf("hello, world\n"), HasSubstr("not an ONNX model"));
  EXPECT_THAT(errorOf("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(errorOf("PK\x03\x04 archive/data.pkl"), HasSubstr("PyTorch"));
  EXPECT_THAT(errorOf("\x80\x02\x8a\x0al"), HasSubstr("PyTorch"));
  EXPECT_THAT(errorOf("\x40\0\0\0\0\0\0\0{\"weight\":"sv), HasSubstr("safetensors"));
  EXPECT_THROW(loadModel(folder / "absent.onnx"), InputError);
}

TEST_F(Models, EveryTruncationIsRefused) {
  onnx::ModelProto model = parseGraph(13, kAddBias);
  model.mutable_opset_import()->RemoveLast();
  std::string bytes = model.SerializeAsString();
  for (size_t size = 1; size < bytes.size(); ++size)
    EXPECT_THAT(errorOf(bytes.substr(0, size)), HasSubstr("truncated")) << size;
}

TEST_F(Models, ExternalDataIsFoundBesideTheModel) {
  Model model = load(withExternalBias(folder / "data", {{"location", "data"}, {"offset", "4"}}));
  expectClose(model.initializers.at("b"), floats({2}, {10, 20}));
}

TEST_F(Models, ExternalDataElsewhereIsRefused) {
  fs::path outside = root.path() / "data";
  fs::create_symlink(outside, folder / "link");
  for (const std::string &location : {"../data"s, outside.string(), "link"s})
    EXPECT_THAT(errorOf(withExternalBias(outside, {{"location", location}})),
                HasSubstr("outside the model's folder"));
}

TEST_F(Models, WeightsOfTheWrongLengthAreRefused) {
  EXPECT_THAT(errorOf(13, "(float[2] x) => (float y) <float[2] b = {1}> { y = Add(x, b) }"),
              HasSubstr("holds 4 bytes"));
  EXPECT_THAT(errorOf(withExternalBias(folder / "data", {{"location", "data"}, {"offset", "8"}})),
              HasSubstr("has only 12 bytes"));
  EXPECT_THAT(errorOf(withExternalBias(folder / "data", {{"location", "data"}, {"length", "12"}})),
              HasSubstr("need 8"));
}

TEST_F(Models, MalformedGraphsAreRefused) {
  EXPECT_THAT(errorOf(13, "(float[2] x) => (float y) { a = Add(x, y)  y = Relu(a) }"),
              HasSubstr("cycle"));
  EXPECT_THAT(errorOf(13, "(float[2] x) => (float y) { y = Add(x, z) }"),
              HasSubstr("reads \"z\", which nothing defines"));
  EXPECT_THAT(errorOf(13, "(float[2] x) => (float y) { y = Relu(x)  y = Neg(x) }"),
              HasSubstr("defined twice"));
  EXPECT_THAT(errorOf(13, "(float[2] x, float[3] z) => (float y) { y = Add(x, z) }"),
              HasSubstr("its inputs are float 2, float 3"));
  EXPECT_THAT(errorOf(13, "(float[2] x) => (float y) { y = Frobnicate(x) }"),
              HasSubstr("neither the NPU nor ONNX Runtime"));
  EXPECT_THAT(errorOf(13, "() => (int64 y) <int64 zero = {0}> { y = Div(zero, zero) }"),
              HasSubstr("by zero"));
  EXPECT_THAT(errorOf(6, "(float[2] x) => (float y) { y = Add(x, x) }"),
              HasSubstr("opset 7 or later"));
}

TEST_F(Models, NodesNeedNotBeInOrder) {
  onnx::ModelProto model =
      parseGraph(13, "(float[1] x) => (float y) { y = Neg(a)  a = Add(x, x) }");
  expectClose(evaluateInNn(model, {{"x", floats({1}, {2})}}).outputs.at("y"), floats({1}, {-4}));
}

TEST_F(Models, LimitsAreMetBeforeMemoryIs) {
  EXPECT_THAT(
      errorOf(13, "() => (float y) <int64[2] s = {500000, 500000}> { y = ConstantOfShape(s) }"),
      HasSubstr("the limit for a tensor"));
  EXPECT_THAT(errorOf(13, R"((float[2] x) => (float y) { y = local.Again(x) }
      <domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again(a) })"),
              HasSubstr("more than 32 deep"));
}

} // namespace
} // namespace deploy::frontend::test
