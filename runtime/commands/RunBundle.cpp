// deploy-run BUNDLE
#include "runtime/Drivers.h"
#include "runtime/Stopwatch.h"
#include "runtime/check/Check.h"
#include "runtime/check/SampleInputs.h"
#include "runtime/check/TensorFiles.h"
#include "runtime/cli/StatusLine.h"
#include "runtime/commands/Report.h"
#include "support/Text.h"

#include <algorithm>
#include <iostream>

namespace deploy::run {

using namespace runtime;

static TensorMap gatherInputs(const Options &options, const Session &session) {
  if (!options.inputs.empty())
    return readTensors(options.inputs, session.inputs(), "input");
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

/// The first run has been made. Its outputs are the ones that are kept, since those of a model with
/// state change from run to run.
static SteadyTime timeRepeatedRuns(Session &session, const TensorMap &inputs, int runs) {
  Stopwatch warming;
  while (!session.device().estimatesTime() && warming.microseconds() < kWarmUpMicroseconds)
    if (session.run(inputs).statistics.dispatches == 0)
      break;
  std::vector<double> deviceUs, wallUs;
  for (int run = 0; run < runs; ++run) {
    RunStatistics statistics = session.run(inputs).statistics;
    deviceUs.push_back(statistics.deviceUs);
    wallUs.push_back(statistics.wallUs);
  }
  std::ranges::sort(deviceUs);
  std::ranges::sort(wallUs);
  return {runs, deviceUs[runs / 2], deviceUs.front(), deviceUs.back(), wallUs[runs / 2]};
}

static void printTimes(const Device &device, const RunStatistics &first,
                       const std::optional<SteadyTime> &steady) {
  std::cout << (steady ? "first run: " : "") << describeRun(first) << "\n";
  if (first.dispatches == 0)
    return;
  if (steady)
    std::cout << std::format(
        "steady: {:.3f} ms on the device ({}), the median of {} run{} from {:.3f} to {:.3f} ms\n",
        steady->medianUs / 1000, first.isEstimate ? "the emulator's estimate" : "measured",
        steady->runs, steady->runs == 1 ? "" : "s", steady->leastUs / 1000, steady->mostUs / 1000);
  else if (!device.isEmulator())
    std::cout << "note: this run was cold. An NPU starts at less than half its clock, and needs "
                 "seconds of work to reach it; --repeat N gives the steady time\n";
}

ExitStatus runBundle(const Options &options) {
  Device device = Device::open(options.device, options.deviceOptions);
  printDevice(device.name());
  Session session = cli::whileShowing("loading the bundle", !options.quiet,
                                      [&] { return Session(options.bundle, device); });
  if (session.manifest().decoding && !options.quiet)
    std::cout << "note: this runs one step of a decoder; deploy-chat or a Generator runs a text\n";
  TensorMap inputs = gatherInputs(options, session);
  TensorMap expected;
  if (!options.expected.empty())
    expected = readTensors(options.expected, session.outputs(), "output");

  RunResult result = cli::whileShowing("running on " + device.name(), !options.quiet,
                                       [&] { return session.run(inputs); });
  std::optional<SteadyTime> steady;
  if (options.repeat)
    steady = cli::whileShowing("timing repeated runs", !options.quiet,
                               [&] { return timeRepeatedRuns(session, inputs, *options.repeat); });
  if (!options.quiet)
    printTimes(device, result.statistics, steady);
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
  writeJson(options, device.name(), result.statistics, comparisons, steady);
  if (options.profile)
    profileBundle(options);
  bool agrees = !options.againstEmulator || agreesWithEmulator(options, inputs);
  return agrees && allPassed(comparisons) ? kSuccess : kOutputsDiffer;
}

} // namespace deploy::run
