// What deploy-compile prints after a compile: what runs where and why, and what it takes.

#include "compiler/Summary.h"

#include "compiler/Rounding.h"
#include "runtime/check/ManifestOptions.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <set>

namespace deploy {

using bundle::NodeDevice;

constexpr size_t kMaxReasons = 12;
constexpr size_t kMaxNamesForReason = 3;

static std::string formatBytes(uint64_t bytes) {
  if (bytes < 1 << 20)
    return std::format("{:.1f} KiB", static_cast<double>(bytes) / (1 << 10));
  return std::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

std::vector<CpuNodes> groupCpuNodes(std::span<const bundle::Placement> placement) {
  std::vector<CpuNodes> groups;
  std::map<std::string_view, std::vector<const bundle::Placement *>> nodesByReason;
  for (const bundle::Placement &node : placement) {
    if (node.device != NodeDevice::Cpu)
      continue;
    if (!nodesByReason.contains(node.reason))
      groups.push_back({.reason = node.reason});
    nodesByReason[node.reason].push_back(&node);
  }
  for (CpuNodes &group : groups) {
    std::span nodes = nodesByReason[group.reason];
    size_t listed = std::min(nodes.size(), kMaxNamesForReason);
    group.names = joinWithCommas(nodes.first(listed), [](const bundle::Placement *node) {
      return std::format("{} {}", printable(node->op), quote(node->name));
    });
    if (listed < nodes.size())
      group.names += std::format(" and {} more", nodes.size() - listed);
  }
  return groups;
}

static void printCpuNodes(std::ostream &out, std::span<const bundle::Placement> placement) {
  std::vector<CpuNodes> groups = groupCpuNodes(placement);
  for (const CpuNodes &group : std::span(groups).first(std::min(groups.size(), kMaxReasons)))
    out << "  on the CPU: " << group.names << "\n    because " << group.reason << "\n";
  if (groups.size() > kMaxReasons)
    out << "  " << bundle::kManifestFile << " gives the reasons for the other nodes on the CPU\n";
}

static double sumOf(const bundle::Manifest &manifest, double bundle::Placement::*operations) {
  double sum = 0;
  for (const bundle::Placement &node : manifest.placement)
    sum += node.*operations;
  return sum;
}

static void printArithmetic(std::ostream &out, const bundle::Manifest &manifest) {
  double onNpu = sumOf(manifest, &bundle::Placement::npuOperations),
         onCpu = sumOf(manifest, &bundle::Placement::cpuOperations);
  // Rounded down, so that 100% is all.
  out << std::format("  arithmetic: {}% on the NPU",
                     onCpu == 0 ? 100 : std::floor(1000 * onNpu / (onNpu + onCpu)) / 10);
  if (std::ranges::any_of(manifest.placement, &bundle::Placement::isUncounted))
    out << ", not counting work on the CPU whose size is known only at run time";
  out << "\n";
  if (auto heavy = std::ranges::count_if(manifest.placement, &bundle::Placement::isHeavyOnCpu))
    out << std::format("  the time below leaves out heavy work on the CPU: products, convolutions "
                       "or recurrences in {} node{}\n",
                       heavy, heavy == 1 ? "" : "s");
}

static std::vector<const bundle::Stream *> streamsOf(const bundle::Variant &variant) {
  std::vector<const bundle::Stream *> streams;
  for (const bundle::Step &step : variant.steps)
    if (const auto *npu = std::get_if<bundle::NpuStep>(&step))
      for (const bundle::Stream &stream : npu->streams)
        streams.push_back(&stream);
  return streams;
}

static void printVariant(std::ostream &out, const CompileResult &result,
                         const bundle::Variant &variant) {
  std::vector<const bundle::Stream *> streams = streamsOf(variant);
  size_t dispatches = streams.size();
  auto npuSteps = std::ranges::count_if(variant.steps, [](const bundle::Step &step) {
    return std::holds_alternative<bundle::NpuStep>(step);
  });
  double launchUs = static_cast<double>(dispatches) * result.launchUs, estimateUs = launchUs;
  double slowUs = static_cast<double>(dispatches) * result.slowLaunchUs;
  for (const bundle::Stream *stream : streams)
    for (const bundle::Layer &layer : stream->layers) {
      estimateUs += layer.estimateUs;
      slowUs += layer.slowEstimateUs;
    }
  out << "  ";
  const std::optional<bundle::Decoding> &decoding = result.manifest.decoding;
  if (decoding && decoding->hasEncoder && &variant == &result.manifest.variants.back())
    out << "the encoder: ";
  else if (decoding)
    out << "a step of " << variant.dims.at("tokens") << ", with the context full: ";
  else if (result.manifest.variants.size() > 1)
    out << joinWithCommas(variant.dims, [](const auto &dim) {
      return std::format("{}={}", printable(dim.first), dim.second);
    }) << ": ";
  out << dispatches << (dispatches == 1 ? " dispatch" : " dispatches");
  if (npuSteps > 1)
    out << ", since nodes on the CPU lie between nodes on the NPU";
  if (dispatches != 0)
    out << std::format("; an estimated {:.3f} ms by the cost model, {:.1f} ms of it to launch; up "
                       "to {:.3f} ms with the slow costs",
                       estimateUs / 1000, launchUs / 1000, slowUs / 1000);
  out << "\n";
}

static void printMemory(std::ostream &out, const CompileResult &result) {
  using enum bundle::BufferId;
  auto bytes = [&](bundle::BufferId id) { return result.manifest.buffer(id).bytes; };
  out << std::format(
      "  memory: {} of weights, {} of inputs and outputs, {} between layers, {} of core program\n",
      formatBytes(bytes(Constants)), formatBytes(bytes(Inputs) + bytes(Outputs)),
      formatBytes(bytes(Scratch) + bytes(State)), formatBytes(result.programBytes));
  if (result.programCount > 1)
    out << std::format("  the kernels fill {} core programs, and switching between them is slow\n",
                       result.programCount);
}

void warnOfIdleChoices(std::ostream &out, const bundle::Manifest &manifest,
                       std::span<const std::string> precise) {
  std::set<std::string_view> inLayers;
  for (const bundle::Variant &variant : manifest.variants)
    for (const bundle::Stream *stream : streamsOf(variant))
      for (const bundle::Layer &layer : stream->layers)
        inLayers.insert(layer.nodes.begin(), layer.nodes.end());
  for (const std::string &choice : precise)
    if (std::ranges::none_of(manifest.placement, [&](const bundle::Placement &node) {
          return (node.name == choice || node.op == choice) && inLayers.contains(node.name);
        }))
      out << std::format("deploy-compile: warning: --precision names {}, but no layer on the NPU "
                         "goes by such a node; --layers lists those that do\n",
                         quote(choice));
}

static void warnOfLittleGain(std::ostream &out, const CompileResult &result) {
  /// Far fewer than one core does, so that the warning is right on any CPU.
  constexpr double kCpuOperationsPerUs = 1000;
  const bundle::Manifest &manifest = result.manifest;
  if (double launchUs = result.launchUs * double(streamsOf(manifest.variants.back()).size());
      sumOf(manifest, &bundle::Placement::npuOperations) < launchUs * kCpuOperationsPerUs)
    out << std::format("  warning: the launch alone, an estimated {:.1f} ms, is "
                       "likely to take longer than a CPU needs for the NPU's part\n",
                       launchUs / 1000);
}

void printSummary(std::ostream &out, const CompileResult &result,
                  const std::filesystem::path &bundle) {
  const bundle::Manifest &manifest = result.manifest;
  auto count = [&](NodeDevice device) {
    return std::ranges::count(manifest.placement, device, &bundle::Placement::device);
  };
  out << "Wrote " << printable(bundle.string()) << "\n";
  out << std::format("  nodes: {} on the NPU, {} on the CPU, {} folded\n", count(NodeDevice::Npu),
                     count(NodeDevice::Cpu), count(NodeDevice::Folded));
  for (const std::string &note : runtime::optionOf(manifest, "frozen_match"))
    out << "  --freeze: " << note << "\n";
  printCpuNodes(out, manifest.placement);
  if (count(NodeDevice::Npu) == 0) {
    out << "  warning: nothing runs on the NPU, so ONNX Runtime alone is as fast\n";
  } else {
    printArithmetic(out, manifest);
    if (manifest.options.contains(kUnrounded))
      out << "  activations stay floats, since rounding them to bytes gains nothing on a sample; "
             "--precision high rounds them\n";
    for (const bundle::SizeRange &range : manifest.ranges)
      out << std::format("  {} may be {} to {}: inputs are {} to fit\n", printable(range.name),
                         range.least, range.most, range.splits ? "split" : "padded");
    for (const bundle::Variant &variant : manifest.variants)
      printVariant(out, result, variant);
    printMemory(out, result);
    warnOfLittleGain(out, result);
  }
  out << "  report: " << printable((bundle / "report.html").string()) << "\n";
}

} // namespace deploy
