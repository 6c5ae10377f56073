// deploy-run -t: compiles each folder's model with deploy-compile, runs it and compares.
#include "runtime/Ranges.h"
#include "runtime/check/Check.h"
#include "runtime/check/Reference.h"
#include "runtime/check/TensorFiles.h"
#include "runtime/commands/Report.h"
#include "runtime/commands/TestCase.h"
#include "support/File.h"
#include "support/Text.h"

#include <algorithm>
#include <cstring>
#include <iostream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace deploy::run {
namespace {

using namespace runtime;

/// deploy-compile prints its own reasons.
void compile(const TestCase &test, const Options &options, const fs::path &output) {
  fs::path beside = programFolder() / "deploy-compile";
  std::vector<std::string> words = {fs::exists(beside) ? beside : beside.filename(), "--quiet",
                                    "-o", output};
  words.insert(words.end(), options.compilerFlags.begin(), options.compilerFlags.end());
  for (const fs::path &file : test.inputs)
    words.push_back("--freeze=" + file.string());
  words.insert(words.end(), {"--", test.model});
  std::vector<char *> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string &word) { return word.data(); });

  std::cout.flush();
  pid_t child = 0;
  int status = 0;
  if (int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ))
    throw InputError("-t needs deploy-compile, beside deploy-run or on PATH: {}",
                     std::strerror(error));
  if (waitpid(child, &status, 0) < 0 || WIFSIGNALED(status))
    throw DeviceError("deploy-compile ended by signal {}", WTERMSIG(status));
  if (WEXITSTATUS(status) != kSuccess)
    throw InputError("deploy-compile refused the model");
}

/// The graph's inputs in order, with those that the compiler made constants of.
std::vector<TensorInfo> graphInputs(const Session &session) {
  const auto &options = session.manifest().options;
  auto names = options.find("graph_inputs");
  if (names == options.end())
    return session.inputs();
  std::vector<TensorInfo> inputs;
  for (const std::string &name : std::get<std::vector<std::string>>(names->second))
    inputs.push_back({name});
  return inputs;
}

/// Deeploy compares flat arrays, so its folders need not keep their shapes.
void restoreShapes(TensorMap &tensors, std::span<const TensorInfo> infos) {
  for (const TensorInfo &info : infos) {
    Tensor &tensor = tensors.at(info.name);
    if (std::ranges::count(info.shape, bundle::kUnknownSize) == 0 &&
        tensor.size() == bundle::elementCount(info.shape))
      tensor = tensor.reshape(info.shape);
  }
}

/// No stored answer can judge a model that draws random numbers.
void refuseRandomNodes(const bundle::Manifest &manifest) {
  for (const bundle::Placement &node : manifest.placement)
    if (node.op.starts_with("Random") || node.op == "Bernoulli" || node.op == "Multinomial" ||
        (node.op == "Dropout" && node.reason.find("training_mode") != std::string::npos))
      throw InputError("the node {} ({}) draws random numbers, so its result cannot be compared",
                       quote(node.name), printable(node.op));
}

/// One test case, compiled and run.
class TestRun {
public:
  TestRun(const TestCase &test, const fs::path &bundle, const Device &device)
      : test(test), session(bundle, device) {
    graphValues = readTensors(test.inputs, graphInputs(session), "input", Matching::Lenient);
    expected = readTensors(test.outputs, session.outputs(), "output", Matching::Lenient);
    if (test.isDeeploy) {
      restoreShapes(graphValues, session.inputs());
      restoreShapes(expected, session.outputs());
    }
    TensorMap inputs;
    for (const TensorInfo &input : session.inputs())
      inputs[input.name] = graphValues.at(input.name);
    result = session.run(inputs);
  }

  const RunStatistics &statistics() const { return result.statistics; }

  std::vector<Comparison> judge(const Options &options) {
    std::vector<Comparison> stored = compareWith(expected, options.tolerance);
    auto isBf16 = [](const TensorInfo &info) { return info.type == ElementType::BFloat16; };
    if (test.isDeeploy && allPassed(stored) && !options.toleranceGiven &&
        std::ranges::all_of(session.outputs(), isBf16)) {
      std::cout << "  by Deeploy's rule for bf16: within 1 ULP of the result on rounded inputs\n";
      return compareWith(referenceOnRoundedInputs(), {.bf16Ulps = 1});
    }
    if (!allPassed(stored))
      refuseRandomNodes(session.manifest());
    if (test.isDeeploy || allPassed(stored) || result.statistics.dispatches == 0)
      return stored;
    return judgeOnRoundedInputs(options).value_or(stored);
  }

private:
  /// A step function, such as Floor, changes its result when an input is rounded. That is the
  /// arithmetic's limit and no mistake, provided that ONNX Runtime is right on the stored inputs.
  std::optional<std::vector<Comparison>> judgeOnRoundedInputs(const Options &options) try {
    TensorMap exact = Reference(test.model).run(graphValues);
    if (!allPassed(compareOutputs(session.outputs(), exact, expected, options.tolerance)))
      return std::nullopt;
    std::vector<Comparison> rounded = compareWith(referenceOnRoundedInputs(), options.tolerance);
    if (!allPassed(rounded))
      return std::nullopt;
    std::cout << "  against ONNX Runtime on inputs rounded to bf16, which changes the result\n";
    return rounded;
  } catch (const InputError &) {
    return std::nullopt;
  }

  TensorMap referenceOnRoundedInputs() const {
    TensorMap rounded = graphValues;
    for (const TensorInfo &input : session.inputs())
      if (bundle::isFloat(input.type))
        rounded[input.name] = rounded[input.name].convert(ElementType::BFloat16);
    return Reference(test.model).run(rounded);
  }

  std::vector<Comparison> compareWith(const TensorMap &reference,
                                      const Tolerance &tolerance) const {
    return compareOutputs(session.outputs(), result.outputs, reference, tolerance);
  }

  const TestCase &test;
  Session session;
  TensorMap graphValues, expected;
  RunResult result;
};

struct Totals {
  RunStatistics statistics;
  std::vector<Comparison> comparisons;
};

ExitStatus runFolder(const fs::path &folder, const Options &options, const Device &device,
                     Totals &totals) try {
  bool passed = true;
  for (const TestCase &test : findTestCases(folder)) {
    TemporaryFolder work;
    fs::path bundle = work.path() / "test.npu";
    compile(test, options, bundle);
    TestRun run(test, bundle, device);
    std::cout << "  " << describeRun(run.statistics()) << "\n";
    std::vector<Comparison> comparisons = run.judge(options);
    printComparisons(std::cout, comparisons);
    passed &= allPassed(comparisons);
    totals.statistics += run.statistics();
    std::ranges::move(comparisons, std::back_inserter(totals.comparisons));
  }
  return passed ? kSuccess : kOutputsDiffer;
} catch (const Error &error) {
  std::cerr << "deploy-run: error: " << folder.string() << ": " << error.what() << "\n";
  return error.exitStatus();
}

} // namespace

ExitStatus runTestFolders(const Options &options) {
  constexpr std::array kVerdicts = {"PASS", "FAIL", "REFUSED", "FAULT"};
  Device device = Device::open(options.device, options.deviceOptions);
  printDevice(device.name());
  Totals totals = {{.isEstimate = device.estimatesTime()}};
  std::vector<ExitStatus> statuses;
  for (const fs::path &folder : options.testFolders) {
    statuses.push_back(runFolder(folder, options, device, totals));
    std::cout << kVerdicts.at(statuses.back()) << " " << printable(folder.string()) << "\n";
  }
  std::cout << std::format("{} of {} folders passed\n", std::ranges::count(statuses, kSuccess),
                           statuses.size());
  writeJson(options, device.name(), totals.statistics, totals.comparisons);
  // A refusal must not hide a wrong answer.
  for (ExitStatus status : {kDeviceFault, kOutputsDiffer, kBadInput})
    if (std::ranges::count(statuses, status) != 0)
      return status;
  return kSuccess;
}

} // namespace deploy::run
