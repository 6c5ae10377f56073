// Holds docs/evidence.md to what the compiler emits. DEPLOY_UPDATE=1 writes the page's lists.
#include "compiler/Audit.h"
#include "compiler/Compile.h"
#include "emulator/Emulator.h"
#include "emulator/evidence/PublicUses.h"
#include "emulator/evidence/Report.h"
#include "runtime/selftest/Probe.h"
#include "support/File.h"
#include "xdna/formats/Xclbin.h"

#include "llvm/Support/Program.h"

#include <gmock/gmock.h>

#include <format>

namespace deploy {
namespace {

constexpr std::string_view kMarker = "<!-- The rest of this page is generated. -->\n\n";

struct Model {
  /// A graph in ONNX's text form.
  std::string_view graph;
  Precision precision = Precision::Default;
  bool conservative = false;
  std::optional<int64_t> context;
};

/// Between them they call every kind of kernel, on every storage type.
constexpr auto kModels = std::to_array<Model>({
    {R"(attention (float[2,40,36] q, float[2,40,36] k, float[2,40,36] v, float[36] g)
          => (float[2,40,36] y) {
        kt = Transpose<perm = [0, 2, 1]>(k)
        s = MatMul(q, kt)
        p = Softmax(s)
        c = MatMul(p, v)
        y = LayerNormalization(c, g, g)
    })"},
    {R"(perceptron (float[256,512] x, float[512,256] w, float[256] b) => (float[256,256] y) {
        h = Gemm(x, w, b)
        y = Gelu(h)
    })"},
    {R"(convolution (float[1,3,20,20] x, float[16,3,3,3] w, float[16,1,3,3] d)
          => (float[1,16,1,1] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)
        r = Relu(c)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        e = Conv<group = 16>(p, d)
        y = GlobalAveragePool(e)
    })"},
    {R"(quantised (uint8[33,70] x, int8[70,50] w) => (uint8[33,50] y)
          <float scale = {0.02}, float wide = {0.3}, uint8 middle = {128}, int8 zero = {0}> {
        y = QLinearMatMul(x, scale, middle, w, scale, zero, wide, middle)
    })"},
    {R"(transposes (float[40,40] x, int8[40,40] w) => (float[40,40] y, int8[40,40] z) {
        r = Relu(x)
        rt = Transpose(r)
        y = Add(r, rt)
        m = Neg(w)
        mt = Transpose(m)
        z = Max(m, mt)
    })"},
    {R"(integers (int32[9,50] a, int32[9,50] b, int8[9,50] c, uint8[9,50] d)
          => (int32[9,1] y, int32[9,1] z, bool[9,50] m, int8[9,50] n, float[9,50] f)
          <int64[1] last = {1}> {
        p = Mul(a, b)
        less = Less(a, b)
        s = Sub(a, b)
        w = Where(less, p, s)
        y = ReduceMax(w, last)
        z = ReduceSum(w, last)
        equal = Equal(a, p)
        m = Xor(less, equal)
        n = Max(c, c)
        f = Cast<to = 1>(d)
    })"},
    {R"(functions (float[7,90] x, float[7,90] w)
          => (float[7,90] a, float[7,90] b, float[7,90] c, int32[7,90] i, float[7,1] m)
          <int64[1] last = {1}> {
        t = Tanh(x)
        a = Div(t, w)
        u = Abs(x)
        l = Log(u)
        r = Sqrt(u)
        b = Min(l, r)
        c = Sigmoid(w)
        i = Cast<to = 6>(x)
        m = ReduceMin(x, last)
    })"},
    {R"(precise (float[24,40] x, float[24,40] w) => (float[24,24] y) {
        h = Gemm<transB = 1>(x, w)
        y = Softmax(h)
    })",
     Precision::High},
    {R"(long_attention (float[4,700,32] q, float[4,32,700] k, float[4,700,32] v, float[700] mask)
          => (float[4,700,32] y) {
        s = MatMul(q, k)
        m = Add(s, mask)
        p = Softmax(m)
        y = MatMul(p, v)
    })"},
    {R"(brief (float[16,1024] x) => (float[16,1024] y) <int64[2] shape = {1024, 1024},
          float first = {0}, float last = {1048576}, float step = {1}> {
        r = Range(first, last, step)
        s = Sin(r)
        w = Reshape(s, shape)
        a = MatMul(x, w)  b = Softmax(a)  c = MatMul(b, w)  y = Tanh(c)
    })"},
    {R"(halos (float[1,64,56,56] x, float[1,64,1,1] gate) => (float[1,64,56,56] y) {
        a = Mul(x, gate)
        b = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
        y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(b)
    })"},
    {R"(overlays (float[4,64] x) => (float[4,64] a, float[4,64] b, float[4,64] c, float[4,64] d,
          float[4,64] e, float[4,64] f, float[4,64] g, float[4,64] h, float[4,64] i, float[4,64] j,
          float[4,64] k, float[4,64] l) {
        a = Tanh(x)  b = Erf(x)  c = Sigmoid(x)  d = Exp(x)  e = Gelu(x)  f = Softplus(x)
        g = Mish(x)  h = Elu(x)  i = Sinh(x)  j = Cosh(x)  k = Tan(x)  l = Selu(x)
    })",
     Precision::High},
    {R"(codes (float[40,64] x, float[1,64] v) => (float[40,16] y, float[1,16] z)
          <int64[3] small = {16, 2, 16}, int64[3] large = {16, 2, 32}, int64[1] blocks = {32},
           int64[1] pairs = {16}, uint8 code = {37}, float scale = {0.013}> {
        four = Expand(code, small)  eight = Expand(code, large)  scales = Expand(scale, blocks)
        four_zeros = Expand(code, pairs)  eight_zeros = Expand(code, blocks)
        y = com.microsoft.MatMulNBits<K = 64, N = 16, bits = 4, block_size = 32>(x, four, scales, four_zeros)
        z = com.microsoft.MatMulNBits<K = 64, N = 16, bits = 8, block_size = 32>(v, eight, scales, eight_zeros)
    })",
     Precision::High},
    {R"(decoder (int64[1,T] input_ids, float[1,2,P,32] keys, float[1,2,P,32] values) => (float[1,T,64] logits)
          <int64[2] shape = {64, 64}, float one = {1}> {
        table = Expand(one, shape)
        x = Gather(table, input_ids)
        logits, k, v = Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(x, x, x, , keys, values)
    })",
     Precision::Default, /*conservative=*/false, /*context=*/4096},
    {R"(conservative (float[512,512] x, float[512,512] w) => (float[512,512] y) {
        h = MatMul(x, w)
        y = MatMul(h, w)
    })",
     Precision::Default, /*conservative=*/true},
});

struct Survey {
  emulator::Uses uses;
  /// The models' IR at a stage that declares their kernels.
  std::string listings;
};

Survey surveyModels() {
  Survey survey;
  const TemporaryFolder folder;
  const ModelSource source = {folder.path() / "model.onnxtxt"};
  for (const auto &[graph, precision, conservative, context] : kModels) {
    writeFile(
        source.path,
        asBytes(std::format(R"(<ir_version: 10, opset_import: ["" : {}, "com.microsoft" : 1]> {})",
                            context ? 23 : 20, graph)));
    const CompileOptions options = {.precision = precision,
                                    .npuOnly = !context,
                                    .conservative = conservative,
                                    .context = context};
    compile(source, folder.path() / "model.npu", options);
    survey.uses.merge(audit(bundle::Bundle(folder.path() / "model.npu")));
    survey.listings += emitStage(source, "tiles", options);
  }
  for (const auto &program :
       std::filesystem::directory_iterator(DEPLOY_SOURCE_DIR "/test-cases/tiles")) {
    const std::filesystem::path bundle = folder.path() / "program.npu";
    const std::string write = "--write-bundle=folder=" + bundle.string();
    EXPECT_EQ(
        llvm::sys::ExecuteAndWait(DEPLOY_OPT, {DEPLOY_OPT, program.path().native(), "--to-tiles",
                                               "--tile-assign-programs", "--to-phases",
                                               "--to-steps", write, "-o=/dev/null"}),
        0)
        << program;
    survey.uses.merge(audit(bundle::Bundle(bundle)));
  }
  return survey;
}

const Survey &survey() {
  static const Survey result = surveyModels();
  return result;
}

TEST(EvidencePage, TheModelsCallEveryKindOfKernel) {
  for (const char *kind :
       {"kernel.matmul", "bfp16", "int8", "kernel.pack", "kernel.transpose", "kernel.clear",
        "kernel.unpack", "kernel.depthwise", "kernel.coded_matmul", "kernel.map", "reduce_lanes",
        "reduce_d1", "kernel.rebase"})
    EXPECT_TRUE(survey().listings.find(kind) != std::string::npos) << kind;
}

TEST(EvidencePage, TheAuditSeesCodeOperationsAndWhatScriptsDo) {
  EXPECT_THAT(survey().uses,
              testing::IsSupersetOf({"instruction: st.tm r, [p, #i]", "stream: write to shim queue",
                                     "core tile program memory: write while the core is enabled",
                                     "configuration: block write to core tile program memory",
                                     "memory tile descriptor: a neighbour's memory or lock",
                                     "stream: poll of memory tile lock request",
                                     "core tile descriptor: release without acquire"}));
}

TEST(EvidencePage, EveryUseHasEvidence) {
  EXPECT_THAT(emulator::usesWithoutEvidence(survey().uses), testing::IsEmpty())
      << "add a public source to emulator/evidence/Sources.cpp";
}

/// The networks are left out: they use everything at once, and so isolate nothing.
emulator::Uses usesOfTheProbes() {
  emulator::Uses uses;
  for (const selftest::Probe &probe : selftest::allProbes()) {
    if (probe.rung >= selftest::Rung::Timing)
      continue;
    selftest::Trial trial = probe.build();
    emulator::Emulator npu;
    npu.load(trial.xclbin);
    uses.merge(emulator::operationsOf(xdna::readConfiguration(trial.xclbin)));
    const std::vector<std::span<uint8_t>> buffers(trial.buffers.begin(), trial.buffers.end());
    for (const selftest::Bytes &stream : trial.streams) {
      uses.merge(emulator::operationsOf(xdna::readInstructionStream(stream)));
      uses.merge(npu.run(stream, buffers).features);
    }
    for (const std::string &form : npu.executedForms())
      uses.insert(emulator::instructionUse(form));
  }
  return uses;
}

TEST(EvidencePage, TheSelfTestProbesEveryUseThatNoPublicBinaryExercises) {
  const emulator::UseTable exercised = emulator::parseUseTable(emulator::kPublicUsesText);
  const emulator::Uses probed = usesOfTheProbes();
  for (const std::string &use : survey().uses)
    EXPECT_TRUE(exercised.contains(use) || probed.contains(use))
        << "add a probe to runtime/selftest/ for " << use;
}

TEST(EvidencePage, IsCurrent) {
  const auto file = std::filesystem::path(DEPLOY_SOURCE_DIR) / "docs/evidence.md";
  const std::string page(asText(readFile(file)));
  const size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current =
      page.substr(0, marker + kMarker.size()) + emulator::describeEvidence(survey().uses);
  if (std::getenv("DEPLOY_UPDATE"))
    writeFile(file, asBytes(current));
  else
    EXPECT_EQ(page, current) << "run DEPLOY_UPDATE=1 build/tests/evidence-page-test";
}

} // namespace
} // namespace deploy
