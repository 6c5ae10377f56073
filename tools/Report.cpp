// A bundle's report.html: one page, which needs no network, on what the compiler decided.

#include "tools/Report.h"

#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

namespace deploy {

using Row = std::vector<std::string>;

constexpr const char *kHead = R"(<!DOCTYPE html>
<meta charset="utf-8">
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2em auto; max-width: 70em; padding: 0 1em }
table { border-collapse: collapse }
th, td { border-bottom: 1px solid #8884; padding: .2em 1.5em .2em 0; text-align: left; overflow-wrap: anywhere }
</style>
)";

/// Every text passes through here, since names come from the model.
static void writeElement(llvm::raw_ostream &out, const char *tag, std::string_view text) {
  out << '<' << tag << '>';
  llvm::printHTMLEscaped(printable(text), out);
  out << "</" << tag << '>';
}

static void writeTable(llvm::raw_ostream &out, std::string_view title, const Row &headings,
                       const std::vector<Row> &rows) {
  if (rows.empty())
    return;
  auto writeRow = [&](const char *tag, const Row &row) {
    out << "<tr>";
    for (const std::string &cell : row)
      writeElement(out, tag, cell);
    out << "</tr>\n";
  };
  writeElement(out, "h2", title);
  out << "\n<table>\n";
  writeRow("th", headings);
  for (const Row &row : rows)
    writeRow("td", row);
  out << "</table>\n";
}

static void writeVariant(llvm::raw_ostream &out, const bundle::Variant &variant) {
  std::string sizes = joinWithCommas(
      variant.dims, [](const auto &dim) { return std::format("{}={}", dim.first, dim.second); });
  std::string suffix = sizes.empty() ? "" : " at " + sizes;
  std::vector<Row> tensors;
  for (auto [role, infos] : {std::pair("input", &variant.inputs), {"output", &variant.outputs}})
    for (const bundle::TensorInfo &info : *infos)
      tensors.push_back({role, info.name, std::string(bundle::typeName(info.type)),
                         bundle::formatShape(info.shape)});
  writeTable(out, "Inputs and outputs" + suffix, {"", "name", "type", "shape"}, tensors);

  std::vector<Row> layers;
  for (const bundle::Step &step : variant.steps)
    if (const auto *npu = std::get_if<bundle::NpuStep>(&step))
      for (const bundle::Stream &stream : npu->streams)
        for (const bundle::Layer &layer : stream.layers)
          layers.push_back({stream.file, layer.name, llvm::join(layer.nodes, ", "),
                            std::format("{:.1f}", layer.estimateUs)});
  writeTable(out, "Layers" + suffix, {"dispatch", "layer", "nodes", "estimated µs"}, layers);
}

std::string writeReport(const bundle::Manifest &manifest) {
  std::string page = kHead;
  llvm::raw_string_ostream out(page);
  writeElement(out, "title", manifest.name);
  writeElement(out, "h1", manifest.name);
  writeElement(out, "p",
               std::format("Compiled for {} by deploy-compile {}.", manifest.target,
                           manifest.compilerVersion));
  for (const bundle::Variant &variant : manifest.variants)
    writeVariant(out, variant);

  std::vector<Row> buffers;
  for (auto [index, buffer] : llvm::enumerate(manifest.buffers))
    buffers.push_back({std::string(bundle::bufferName(static_cast<bundle::BufferId>(index))),
                       std::to_string(buffer.bytes)});
  writeTable(out, "Device memory", {"buffer", "bytes"}, buffers);

  std::vector<Row> nodes;
  for (auto device : {bundle::NodeDevice::Cpu, bundle::NodeDevice::Npu, bundle::NodeDevice::Folded})
    for (const bundle::Placement &node : manifest.placement)
      if (node.device == device)
        nodes.push_back({node.name, node.op, std::string(bundle::deviceName(device)), node.reason});
  writeTable(out, "Placement", {"node", "op", "device", "reason"}, nodes);
  return page;
}

} // namespace deploy
