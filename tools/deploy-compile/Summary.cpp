// What deploy-compile prints after a compile: what runs where and why, and what it takes.

#include "tools/deploy-compile/Summary.h"

#include "support/Text.h"
#include "xdna/array/Costs.h"

#include <algorithm>
#include <ostream>

namespace deploy {

using bundle::NodeDevice;

constexpr size_t kMaxReasons = 12;
constexpr size_t kMaxNamesForReason = 3;

static std::string formatBytes(uint64_t bytes) {
  if (bytes < 1 << 20)
    return std::format("{:.1f} KiB", static_cast<double>(bytes) / (1 << 10));
  return std::format("{:.1f} MiB", static_cast<double>(bytes) / (1 << 20));
}

static void printCpuNodes(std::ostream &out, std::span<const bundle::Placement> placement) {
  std::vector<std::string_view> reasons;
  std::map<std::string_view, std::vector<const bundle::Placement *>> nodesByReason;
  for (const bundle::Placement &node : placement) {
    if (node.device != NodeDevice::Cpu)
      continue;
    if (!nodesByReason.contains(node.reason))
      reasons.emplace_back(node.reason);
    nodesByReason[node.reason].push_back(&node);
  }
  for (std::string_view reason : std::span(reasons).first(std::min(reasons.size(), kMaxReasons))) {
    std::span nodes = nodesByReason[reason];
    size_t listed = std::min(nodes.size(), kMaxNamesForReason);
    out << "  on the CPU: "
        << joinWithCommas(nodes.first(listed), [](const bundle::Placement *node) {
             return std::format("{} {}", printable(node->op), quote(node->name));
           });
    if (listed < nodes.size())
      out << " and " << nodes.size() - listed << " more";
    out << "\n    because " << reason << "\n";
  }
  if (reasons.size() > kMaxReasons)
    out << "  " << bundle::kManifestFile << " gives the reasons for the other nodes on the CPU\n";
}

static void printVariant(std::ostream &out, const bundle::Variant &variant, bool namesSizes) {
  size_t dispatches = 0;
  size_t npuSteps = 0;
  double estimateUs = 0;
  for (const bundle::Step &step : variant.steps)
    if (const auto *npu = std::get_if<bundle::NpuStep>(&step)) {
      ++npuSteps;
      dispatches += npu->streams.size();
      for (const bundle::Stream &stream : npu->streams)
        for (const bundle::Layer &layer : stream.layers)
          estimateUs += layer.estimateUs;
    }
  out << "  ";
  if (namesSizes)
    out << joinWithCommas(variant.dims, [](const auto &dim) {
      return std::format("{}={}", printable(dim.first), dim.second);
    }) << ": ";
  out << dispatches << (dispatches == 1 ? " dispatch" : " dispatches");
  if (npuSteps > 1)
    out << ", since nodes on the CPU lie between nodes on the NPU";
  double launchUs = static_cast<double>(dispatches) * xdna::kCosts.launchMicroseconds;
  if (dispatches != 0)
    out << std::format("; an estimated {:.3f} ms, of which {:.1f} ms to launch",
                       (estimateUs + launchUs) / 1000, launchUs / 1000);
  out << "\n";
}

void printSummary(std::ostream &out, const CompileResult &result,
                  const std::filesystem::path &bundle) {
  const bundle::Manifest &manifest = result.manifest;
  auto count = [&](NodeDevice device) {
    return std::ranges::count(manifest.placement, device, &bundle::Placement::device);
  };
  auto size = [&](bundle::BufferId id) { return formatBytes(manifest.buffer(id).bytes); };
  out << "Wrote " << printable(bundle.string()) << "\n";
  out << std::format("  nodes: {} on the NPU, {} on the CPU, {} folded\n", count(NodeDevice::Npu),
                     count(NodeDevice::Cpu), count(NodeDevice::Folded));
  printCpuNodes(out, manifest.placement);
  for (const bundle::Variant &variant : manifest.variants)
    printVariant(out, variant, manifest.variants.size() > 1);
  out << std::format("  memory: {} of weights, {} of scratch, {} of core program\n",
                     size(bundle::BufferId::Constants), size(bundle::BufferId::Scratch),
                     formatBytes(result.programBytes));
  if (result.programCount > 1)
    out << std::format("  the kernels fill {} core programs, and switching between them is slow\n",
                       result.programCount);
  out << "  report: " << printable((bundle / "report.html").string()) << "\n";
}

} // namespace deploy
