// deploy-run BUNDLE
#include "runtime/check/Check.h"
#include "runtime/check/SampleInputs.h"
#include "runtime/check/TensorFiles.h"
#include "support/Text.h"
#include "tools/cli/StatusLine.h"
#include "tools/deploy-run/Report.h"

#include <iostream>

namespace deploy::run {

using namespace runtime;

static TensorMap gatherInputs(const Options &options, const Session &session) {
  if (!options.inputs.empty())
    return matchTensors(readTensorFiles(options.inputs), session.inputs(), "input");
  if (session.inputs().empty())
    return {};
  if (!options.expected.empty())
    throw InputError("--expect needs the --inputs that the expected outputs come from");
  if (!options.quiet)
    std::cout << "inputs: generated, since there is no --inputs\n";
  // Without the graph, nothing says how large an index may be.
  return sampleInputs(session.inputs(), {}, SampleStyle::Cautious, options.seed);
}

static void printOutputs(std::span<const NamedTensor> outputs) {
  for (const auto &[name, tensor] : outputs)
    std::cout << std::format("  {}  {} {}\n", printable(name), bundle::typeName(tensor.type()),
                             bundle::formatShape(tensor.shape()));
}

ExitStatus runBundle(const Options &options) {
  Device device = Device::open(options.device, options.deviceOptions);
  printDevice(device.name());
  Session session = cli::whileShowing("loading the bundle", !options.quiet,
                                      [&] { return Session(options.bundle, device); });
  TensorMap inputs = gatherInputs(options, session);
  TensorMap expected;
  if (!options.expected.empty())
    expected = matchTensors(readTensorFiles(options.expected), session.outputs(), "output");

  RunResult result = cli::whileShowing("running on " + device.name(), !options.quiet,
                                       [&] { return session.run(inputs); });
  if (!options.quiet)
    std::cout << describeRun(result.statistics) << "\n";
  std::vector<NamedTensor> outputs;
  for (const TensorInfo &output : session.outputs())
    outputs.push_back({output.name, result.outputs.at(output.name)});
  if (!options.outputs.empty())
    writeNpz(options.outputs, outputs);

  std::vector<Comparison> comparisons;
  if (!options.expected.empty()) {
    comparisons = compareOutputs(session.outputs(), result.outputs, expected, options.tolerance);
    printComparisons(std::cout, comparisons);
  } else if (!options.quiet) {
    printOutputs(outputs);
  }
  if (options.toleranceGiven && options.expected.empty())
    std::cerr << "deploy-run: warning: without --expect, --tolerance has nothing to judge\n";
  writeJson(options, device.name(), result.statistics, comparisons);
  if (options.profile)
    profileBundle(options);
  bool agrees = !options.againstEmulator || agreesWithEmulator(options, inputs);
  return agrees && allPassed(comparisons) ? kSuccess : kOutputsDiffer;
}

} // namespace deploy::run
