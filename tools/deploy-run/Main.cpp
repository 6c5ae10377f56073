// deploy-run: runs a bundle, a test folder or a raw design on an NPU or the emulator.
#include "runtime/Drivers.h"
#include "runtime/cli/CommandLine.h"
#include "runtime/commands/Report.h"
#include "runtime/selftest/Report.h"
#include "support/Text.h"

#include <charconv>
#include <iostream>

namespace deploy::run {
namespace {

constexpr const char *kUsage = R"(usage:
  deploy-run BUNDLE [--inputs IN.npz] [--outputs OUT.npz] [--expect REF.npz]
  deploy-run -t FOLDER... [--npu-only]
  deploy-run --raw DESIGN STREAM (--in FILE | --out FILE:BYTES)...
  deploy-run --doctor
  deploy-run --self-test [--json FILE])";

constexpr const char *kExamples = R"(  deploy-run model.npu --inputs in.npz --outputs out.npz
  deploy-run model.npu --inputs in.npz --expect reference.npz --tolerance 0.02
  deploy-run model.npu --profile
  deploy-run model.npu --device npu --against emulator
  deploy-run --raw design.xclbin insts.bin --in a.bin --in b.bin --out c.bin:524288)";

RawBuffer parseRawOutput(std::string_view text) {
  size_t colon = text.rfind(':'), bytes = 0;
  auto [end, error] = std::from_chars(text.begin() + (colon + 1), text.end(), bytes);
  if (colon == text.npos || colon == 0 || error != std::errc() || end != text.end())
    throw InputError("--out takes FILE:BYTES, such as c.bin:4096, not {}", quote(text));
  return {text.substr(0, colon), bytes};
}

CLI::Option *addBundleOptions(CLI::App &app, Options &options) {
  const char *group = "Running a bundle";
  CLI::Option *bundle = app.add_option("BUNDLE", options.bundle, "A folder from deploy-compile");
  bundle->option_text(" ");
  auto add = [&](CLI::Option *option, const char *value) {
    option->group(group)->needs(bundle)->option_text(value)->allow_extra_args(false);
  };
  add(app.add_option("--inputs", options.inputs,
                     "An .npz, .npy or .pb file; repeats. Without it, inputs are generated"),
      "FILE");
  add(app.add_option("--outputs", options.outputs, "Write the outputs to an .npz file"), "FILE");
  add(app.add_option("--expect", options.expected, "Compare the outputs with these; repeats"),
      "FILE");
  add(app.add_option("--repeat", options.repeat, "Warm the device up, then time this many runs")
          ->check(CLI::Range(1, 1'000'000)),
      "N");
  add(app.add_option("--seed", options.seed, "The seed of generated inputs"), "N");
  add(app.add_option_function<std::string>(
             "--against", [&](const std::string &) { options.againstEmulator = true; },
             "Also run on the emulator, and say where the bits first differ")
          ->check(CLI::IsMember({"emulator"})),
      "emulator");
  app.add_flag("--profile", options.profile,
               "Print each layer's estimated time, and what bounds it")
      ->group(group)
      ->needs(bundle)
      ->option_text(" ");
  add(app.add_option("--trace", options.trace,
                     "Where --profile writes its trace for Perfetto (default: NAME.trace.json)")
          ->needs("--profile"),
      "FILE");
  return bundle;
}

CLI::Option *addTestOptions(CLI::App &app, Options &options) {
  const char *group = "Test folders";
  CLI::Option *test = app.add_option("-t,--test", options.testFolders,
                                     "Compile, run and compare Deeploy's or ONNX's test folders");
  test->group(group)->option_text("FOLDER...");
  app.add_flag_callback(
         "--npu-only", [&] { options.compilerFlags.emplace_back("--npu-only"); },
         "Refuse a model instead of using the CPU")
      ->group(group)
      ->needs(test)
      ->option_text(" ");
  app.add_option_function<std::string>(
         "--precision",
         [&](const std::string &value) { options.compilerFlags.push_back("--precision=" + value); },
         "As for deploy-compile")
      ->group(group)
      ->needs(test)
      ->option_text("fast|default|high");
  return test;
}

CLI::Option *addRawOptions(CLI::App &app, Options &options) {
  const char *group = "Raw designs";
  CLI::Option *raw = app.add_option_function<std::pair<std::string, std::string>>(
      "--raw", [&](const auto &files) { std::tie(options.rawDesign, options.rawStream) = files; },
      "Run an instruction stream on any xclbin or PDI");
  raw->group(group)->option_text("DESIGN STREAM");
  // Buffers keep the order in which they are given.
  auto add = [&](const char *flag, const char *value, const char *help, auto parse) {
    app.add_option_function<std::string>(
           flag,
           [&options, parse](const std::string &text) {
             options.rawBuffers.push_back(parse(text));
           },
           help)
        ->trigger_on_parse()
        ->group(group)
        ->needs(raw)
        ->option_text(value);
  };
  add("--in", "FILE", "The next buffer, read from a file",
      [](const std::string &file) { return RawBuffer{file}; });
  add("--out", "FILE:BYTES", "The next buffer, written to a file", parseRawOutput);
  return raw;
}

void addCommonOptions(CLI::App &app, Options &options) {
  app.add_option("--device", options.device, "Default: $DEPLOY_DEVICE, else auto")
      ->option_text("auto|npu[:N]|emulator");
  app.add_option("--jitter", options.deviceOptions.jitterSeed,
                 "Make the emulator delay its parts at random; results must not change")
      ->option_text("SEED");
  app.add_option("--costs", options.deviceOptions.costs,
                 "The costs of the emulator's clock (default: typical)")
      ->option_text("typical|slow|FILE");
  app.add_option("--json", options.json, "Write the device, times and errors")->option_text("FILE");
  app.add_flag("-q,--quiet", options.quiet, "Print no progress and no summary of a run");
  cli::addToleranceOptions(app, options.tolerance);
}

ExitStatus runCommand(int argc, char **argv) {
  Options options;
  CLI::App app("Runs compiled models on an AMD XDNA2 NPU or on its emulator.", "deploy-run");
  cli::describeCommand(app, kUsage, kExamples);
  addCommonOptions(app, options);
  CLI::Option *bundle = addBundleOptions(app, options);
  CLI::Option *test = addTestOptions(app, options)->excludes(bundle);
  CLI::Option *raw = addRawOptions(app, options)->excludes(bundle, test);
  CLI::Option *doctor = app.add_flag("--doctor", "Check that this machine can use its NPU");
  doctor->excludes(bundle, test, raw)->option_text(" ");
  CLI::Option *selfTest = app.add_flag(
      "--self-test",
      "Try each of our uses of the NPU, time it, and write a report (default: self-test.json)");
  selfTest->excludes(bundle, test, raw, doctor)->option_text(" ");
  if (!cli::parseArguments(app, argc, argv, "name a tensor file with --inputs"))
    return kSuccess;
  options.toleranceGiven = app.count("--tolerance") != 0;

  if (*bundle)
    return runBundle(options);
  if (*test)
    return runTestFolders(options);
  if (*raw)
    return runRaw(options);
  if (*doctor)
    return runDoctor();
  if (*selfTest) {
    const std::shared_ptr<runtime::Driver> driver =
        runtime::openDriver(options.device, options.deviceOptions);
    printDevice(driver->name);
    return selftest::runSelfTest(*driver, options.json.empty() ? "self-test.json" : options.json,
                                 std::cout);
  }
  throw InputError("nothing to run\n{}", kUsage);
}

} // namespace
} // namespace deploy::run

int main(int argc, char **argv) {
  return deploy::cli::runMain("deploy-run", [&] { return deploy::run::runCommand(argc, argv); });
}
