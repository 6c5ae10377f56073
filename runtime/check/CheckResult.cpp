// A check's results as text.
#include "runtime/check/CheckResult.h"

#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <ostream>

namespace deploy::runtime {
namespace {

constexpr size_t kMaxListedOps = 6;

std::string describeOps(const LayerError &layer) {
  std::span ops = layer.ops;
  std::string text = joinWithCommas(ops.last(std::min(ops.size(), kMaxListedOps)), printable);
  if (ops.size() > kMaxListedOps)
    text = "..., " + text;
  return layer.device == bundle::NodeDevice::Cpu ? text + "; on the CPU" : text;
}

/// NaN is the worst error of all.
double errorAlone(const LayerError &layer) {
  return std::isnan(layer.alone.relativeL2) ? INFINITY : layer.alone.relativeL2;
}

void printConclusion(std::ostream &out, const LayerErrors &errors, bool outputsPass) {
  const LayerError *first = errors.firstFailure();
  if (first)
    out << std::format("the first layer that breaks the tolerance is {}: {}; alone it {}\n",
                       quote(first->name), first->accumulated.failure,
                       first->alone.passed() ? "passes" : "fails too");
  else
    out << "no layer breaks the tolerance\n";
  if (first && outputsPass)
    out << "later layers lessen that error, and the outputs pass\n";
  const LayerError &worst = *std::ranges::max_element(errors.layers, {}, errorAlone);
  if (errorAlone(worst) > 0)
    out << std::format("the largest error alone, {}, is that of {}\n",
                       formatShare(worst.alone.relativeL2), quote(worst.name));
  if (!errors.matchesBundle)
    out << "note: the build that was traced does not give the bundle's outputs bit for bit, so "
           "these errors are near the bundle's and not exact\n";
}

void printLayers(std::ostream &out, const LayerErrors &errors, bool outputsPass) {
  if (errors.layers.empty()) {
    out << "no layer computes anything\n";
    return;
  }
  constexpr std::string_view kRow = "  {:>9}  {:>11}  {:>13}  {:4}  {}\n";
  out << "by layer, on " << errors.inputs << ":\n"
      << std::format(kRow, "L2 alone", "accumulated", "largest error", "", "layer");
  std::map<std::string_view, int> rowsOfNode;
  for (const LayerError &layer : errors.layers)
    ++rowsOfNode[layer.name];
  for (const LayerError &layer : errors.layers) {
    std::string label = std::format("{} ({})", printable(layer.name), describeOps(layer));
    if (rowsOfNode[layer.name] > 1)
      label += ", its result " + quote(layer.accumulated.name);
    out << std::format(kRow, formatShare(layer.alone.relativeL2),
                       formatShare(layer.accumulated.relativeL2),
                       std::format("{:.3g}", layer.accumulated.largestError),
                       layer.accumulated.passed() ? "" : "FAIL", label);
  }
  printConclusion(out, errors, outputsPass);
}

} // namespace

const LayerError *LayerErrors::firstFailure() const {
  auto first = std::ranges::find_if(
      layers, [](const LayerError &layer) { return !layer.accumulated.passed(); });
  return first == layers.end() ? nullptr : &*first;
}

bool CheckResult::passed() const {
  return std::ranges::all_of(runs, [](const OutputErrors &run) { return allPassed(run.outputs); });
}

void printCheck(std::ostream &out, const CheckResult &result) {
  out << "device: " << result.device << "\n";
  // The verdict comes last, where a long table does not push it off the screen.
  if (result.layers)
    printLayers(out, *result.layers, result.passed());
  for (const OutputErrors &run : result.runs) {
    if (!run.match.empty())
      out << run.match << "\n";
    out << describeRun(run.statistics) << "\nagainst ONNX Runtime, on " << run.inputs << ":\n";
    printComparisons(out, run.outputs);
    if (run.tokens)
      out << std::format("{} of {} next tokens agree, and the mean KL divergence is {:.5f}\n",
                         run.tokens->agreeing, run.tokens->positions, run.tokens->meanKl);
    if (run.tippedL2)
      out << std::format("the model is quantised, and ONNX Runtime itself moves by {} when "
                         "a few of its first roundings tip. An error of that size is no fault\n",
                         formatShare(*run.tippedL2));
    if (!run.isInformative)
      out << "note: on these inputs an output of the reference has NaN or is all zeros, so this "
             "check shows little; give real inputs with --inputs\n";
  }
  if (result.tolerance.relativeL2 >= 1)
    out << std::format("note: a tolerance is a fraction, so {:g} allows an error of {:g}%\n",
                       result.tolerance.relativeL2, 100 * result.tolerance.relativeL2);
}

std::string describeRun(const RunStatistics &statistics) {
  if (statistics.dispatches == 0)
    return "no dispatch: nothing ran on the device";
  return std::format("{} {}, {:.3f} ms on the device ({})", statistics.dispatches,
                     statistics.dispatches == 1 ? "dispatch" : "dispatches",
                     statistics.deviceUs / 1000,
                     statistics.isEstimate ? "the emulator's estimate" : "measured");
}

} // namespace deploy::runtime
