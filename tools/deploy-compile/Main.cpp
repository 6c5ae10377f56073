// deploy-compile: compiles an ONNX model to a bundle for the NPU.

#include "compiler/Audit.h"
#include "compiler/Options.h"
#include "compiler/Summary.h"
#include "compiler/accuracy/Accuracy.h"
#include "compiler/report/Report.h"
#include "emulator/evidence/Report.h"
#include "runtime/check/ManifestOptions.h"
#include "runtime/cli/CommandLine.h"
#include "runtime/cli/StatusLine.h"
#include "support/Error.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <iostream>

namespace deploy {
namespace {

constexpr const char *kUsage = "usage: deploy-compile MODEL.onnx [-o DIR] [OPTIONS]";

constexpr const char *kExamples = R"(  deploy-compile model.onnx --check
  deploy-compile model.onnx --check --layers --inputs in.npz
  deploy-compile detector.onnx --precision auto --inputs samples/ --max-error 0.5
  deploy-compile decoder.onnx --context 4096
  deploy-compile model.onnx -o model.npu --dim batch=1 --dim sequence=32,128
  deploy-compile model.onnx --shape input=1x3x224x224 --npu-only --emit nn)";

constexpr const char *kHintForSpare =
    "name the bundle with -o, a tensor file with --inputs, and repeat a flag for each value";

struct Command {
  std::filesystem::path model;
  std::filesystem::path output;
  CompileOptions compile;
  bool choosesPrecision = false;
  std::optional<std::string> emit;
  bool audit = false;
  bool check = false;
  runtime::CheckOptions checking;
  bool quiet = false;
  /// What was typed, with --check.
  std::string checkingCommand = "deploy-compile --check";
};

void setPrecision(std::string_view argument, Command &command) {
  if (argument == "auto" || precisionNamed(argument))
    command.choosesPrecision = argument == "auto";
  // After fast, auto starts from there.
  if (argument != "auto")
    parsePrecision(argument, command.compile);
  else if (command.compile.precision != Precision::Fast)
    command.compile.precision = Precision::Default;
}

void addCompileOptions(CLI::App &app, Command &command) {
  CompileOptions &options = command.compile;
  app.add_option("MODEL", command.model, "An ONNX file")->option_text(" ");
  app.add_option("-o,--output", command.output, "The bundle to write (default: MODEL.npu)")
      ->option_text("DIR");
  auto addRepeated = [&](const char *flag, const char *value, const char *help, auto parse) {
    app.add_option_function<std::string>(flag, parse, help)->trigger_on_parse()->option_text(value);
  };
  addRepeated(
      "--dim", "NAME=N[,N...]|N..N",
      "Fix a symbolic size. Several values build several shapes, and a range takes any size "
      "in it. Sizes that go together: h,w=224x224,480x640",
      [&](const std::string &text) { parseDim(text, options); });
  addRepeated("--shape", "INPUT=AxBxC", "Fix the shape of an input",
              [&](const std::string &text) { parseShape(text, options); });
  addRepeated("--pin", "INPUT=V[,V...]",
              "Make a constant of an input: all its elements, or one for all",
              [&](const std::string &text) { parsePin(text, options); });
  addRepeated("--freeze", "FILE",
              "Take sizes, and the inputs that decide shapes, from tensor files",
              [&](const std::string &file) { options.freeze.emplace_back(file); });
  addRepeated("--precision", "fast|default|high|auto|NODE=high",
              "default spends bits where the outputs need them. fast keeps 8 bits everywhere, and "
              "high about twice that; NODE may be an op type. auto raises layers from the default "
              "until the check passes",
              [&](const std::string &text) { setPrecision(text, command); });
  addRepeated("--cpu", "NODE|OP", "Run a node, or all nodes of an op type, on the CPU",
              [&](const std::string &name) { options.cpu.push_back(name); });
  addRepeated("--state", "INPUT=OUTPUT", "Keep an output on the device as the next run's input",
              [&](const std::string &text) {
                auto [input, output] = llvm::StringRef(text).split('=');
                if (input.empty() || output.empty() || !options.state.emplace(input, output).second)
                  throw InputError("--state takes each input once, with an output, as in "
                                   "--state past=present, not {}",
                                   quote(text));
              });
  app.add_option("--context", options.context,
                 "For a decoder with a key-value cache: the most tokens that it is to hold")
      ->option_text("TOKENS");
  app.add_flag("--npu-only", options.npuOnly, "Refuse the model instead of using the CPU");
  app.add_flag("--conservative", options.conservative,
               "Give up speed for the best-attested ways to use the NPU");
  app.add_option("--costs", options.costs,
                 "What to plan for, and the emulator's clock in a check (default: typical)")
      ->option_text("typical|slow|FILE");
  app.add_option("--longest-dispatch-us", options.longestDispatchUs,
                 "Split work that is estimated to take longer (default: 0.4 s)")
      ->option_text("TIME")
      ->check(CLI::PositiveNumber);
}

/// Returns the options that mean nothing without a check.
std::vector<CLI::Option *> addCheckOptions(CLI::App &app, Command &command) {
  const char *group = "Checking";
  runtime::CheckOptions &options = command.checking;
  app.add_flag("--check", command.check, "Run the bundle and compare it with ONNX Runtime")
      ->group(group);
  app.add_flag("--layers", options.layers, "Check each layer too, both alone and accumulated")
      ->group(group);
  auto add = [&](const char *flag, auto &target, const char *value, const std::string &help) {
    return app.add_option(flag, target, help)
        ->group(group)
        ->option_text(value)
        ->allow_extra_args(false);
  };
  add("--inputs", options.inputs, "FILE|DIR",
      "Real inputs, for the default precision and the check: an .npz, .npy or .pb file, or a "
      "folder with one for each sample; repeats. Without it, inputs are generated");
  std::vector<CLI::Option *> settings = {
      add("--seed", options.seed, "N", "The seed of generated inputs"),
      add("--device", options.device, "auto|npu[:N]|emulator",
          "Default: $DEPLOY_DEVICE, else auto")};
  llvm::append_range(settings, cli::addToleranceOptions(app, options.tolerance));
  return settings;
}

void addPrintingOptions(CLI::App &app, Command &command) {
  const char *group = "Printing";
  app.add_option("--emit", command.emit,
                 "Print a stage instead of writing a bundle: " +
                     joinWithCommas(stageNames(), std::identity()))
      ->group(group)
      ->option_text("STAGE");
  app.add_flag("--audit", command.audit,
               "Print what the bundle asks of the hardware, and the evidence for each use")
      ->group(group)
      ->excludes("--emit")
      ->option_text(" ");
  app.add_flag("--timing", command.compile.timing, "Print the time of each pass")->group(group);
  app.add_flag("-q,--quiet", command.quiet, "Print no progress and no summary")->group(group);
  app.add_flag("--list-operators", "Print which ops run on the NPU")->group(group);
}

/// Returns `action(options)`, for options whose progress shows on a terminal.
template <typename Action>
auto withProgress(const Command &command, Action action) {
  cli::StatusLine line(!command.quiet && !command.compile.timing);
  CompileOptions options = command.compile;
  options.progress = [&](const Progress &progress) {
    line.show(progress.stage, progress.fraction);
    return true;
  };
  return action(options);
}

void raisePrecision(Command &command) {
  bundle::checkReplaceable(command.output);
  PrecisionChoice choice = withProgress(command, [&](const CompileOptions &options) {
    return choosePrecision({command.model}, options, command.checking);
  });
  printPrecisionChoice(std::cout, choice);
  llvm::append_range(command.compile.precise, choice.nodes);
}

ExitStatus runCheck(const Command &command) {
  runtime::CheckResult result = withProgress(command, [&](const CompileOptions &options) {
    return check({command.model}, command.output, options, command.checking);
  });
  printCheck(std::cout, result);
  addCheckToReport(command.output, result);
  if (!result.passed() && !result.layers && !command.choosesPrecision && !command.quiet) {
    auto tryHigh = [&](const CompileOptions &options) {
      return passesWithHighPrecision({command.model}, options, command.checking);
    };
    if (command.compile.precision != Precision::High)
      std::cout
          << (withProgress(command, tryHigh)
                  ? "It passes with --precision high; --precision auto looks for a faster way\n"
                  : "It does not pass with --precision high either\n");
    if (!command.compile.context)
      std::cout << "Add --layers to see where the error arises\n";
  }
  return result.passed() ? kSuccess : kOutputsDiffer;
}

ExitStatus execute(Command &command) {
  if (command.emit) {
    std::cout << withProgress(command, [&](const CompileOptions &options) {
      return emitStage({command.model}, *command.emit, options);
    });
    return kSuccess;
  }
  if (command.output.empty())
    command.output = std::filesystem::path(command.model).replace_extension(".npu");
  if (command.checking.inputs.empty())
    command.checking.inputs = command.compile.freeze;
  const std::vector<std::string> namedPrecise = command.compile.precise;
  if (command.choosesPrecision)
    raisePrecision(command);
  CompileResult result = withProgress(command, [&](const CompileOptions &options) {
    return compile({command.model}, command.output, options);
  });
  for (const std::string &warning : runtime::optionOf(result.manifest, "warnings"))
    std::cerr << "deploy-compile: warning: " << warning << "\n";
  warnOfIdleChoices(std::cerr, result.manifest, namedPrecise);
  if (!command.quiet)
    printSummary(std::cout, result, command.output);
  if (command.audit)
    std::cout << emulator::describeEvidence(audit(bundle::Bundle(command.output)));
  ExitStatus status = command.check ? runCheck(command) : kSuccess;
  if (!command.quiet && !command.check)
    std::cout << "Check it with: " << command.checkingCommand << "\n";
  if (!command.quiet && status == kSuccess)
    std::cout << "Run it with: " << (command.compile.context ? "deploy-chat " : "deploy-run ")
              << shellWord(command.output.string()) << "\n";
  return status;
}

ExitStatus runCommand(int argc, char **argv) {
  Command command;
  CLI::App app("Compiles an ONNX model for AMD's XDNA2 NPU.", "deploy-compile");
  cli::describeCommand(app, kUsage, kExamples);
  addCompileOptions(app, command);
  std::vector<CLI::Option *> checkSettings = addCheckOptions(app, command);
  addPrintingOptions(app, command);
  if (!cli::parseArguments(app, argc, argv, kHintForSpare))
    return kSuccess;
  if (app.count("--list-operators") != 0) {
    std::cout << describeOperators();
    return kSuccess;
  }
  if (command.model.empty())
    throw InputError("name an ONNX file to compile; see deploy-compile --help");
  command.compile.samples = command.checking.inputs;
  command.checking.deviceOptions.costs = command.compile.costs;
  command.check |= command.checking.layers || command.choosesPrecision;
  for (const CLI::Option *setting : checkSettings)
    if (!setting->empty() && !command.check)
      throw InputError("{} needs --check or --precision auto", setting->get_name());
  if (command.compile.context && command.checking.layers)
    throw InputError("a decoder is checked by its logits alone, so --context excludes --layers");
  if (command.emit && command.check)
    throw InputError(
        "--emit writes no bundle, so it excludes --check, --layers and --precision auto");
  for (const char *argument : std::span(argv, argc).subspan(1))
    command.checkingCommand += " " + shellWord(argument);
  return execute(command);
}

} // namespace
} // namespace deploy

int main(int argc, char **argv) {
  return deploy::cli::runMain("deploy-compile", [&] { return deploy::runCommand(argc, argv); });
}
