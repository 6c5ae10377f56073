// What the compiler decided, as the JSON that page/report.js draws.

#include "backend/Compile.h"
#include "tools/report/JsonWriter.h"
#include "tools/report/Report.h"
#include "xdna/array/Costs.h"
#include "xdna/array/Limits.h"

namespace deploy {
namespace {

using backend::LayerUsage;
using backend::Route;
using xdna::Costs;

std::string_view kindName(LayerUsage::Kind kind) {
  using enum LayerUsage::Kind;
  return kind == Product     ? "product"
         : kind == Reduction ? "reduction"
         : kind == Map       ? "elementwise"
         : kind == Copy      ? "copy"
                             : "wait";
}

std::string_view kindName(Route::Kind kind) {
  return kind == Route::Kind::Row ? "row" : kind == Route::Kind::Column ? "column" : "output";
}

void describeMachine(JsonWriter &json, const Costs &costs) {
  json.field("columns", xdna::kColumns);
  json.field("rows", xdna::kCoreRows);
  json.field("coreMacsPerUs", Costs::kMacsPerCycle * costs.cyclesPerMicrosecond);
  json.field("dramBytesPerUs", costs.dramBytesPerMicrosecond);
  json.field("launchUs", costs.launchMicroseconds);
  json.field("slowLaunchUs", xdna::kSlowCosts.launchMicroseconds);
  json.field("programBytes", xdna::kProgramMemoryBytes);
  json.objects("routes", backend::fabricRoutes(), [&](const Route &route) {
    json.field("kind", kindName(route.kind));
    json.field("column", route.column);
    json.field("row", route.row);
  });
}

void describeLayer(JsonWriter &json, const bundle::Layer &layer, const LayerUsage &usage) {
  constexpr double kNanosecondsPerUs = 1000;
  json.field("name", layer.name);
  json.field("nodes", layer.nodes);
  json.field("us", std::round(layer.estimateUs * kNanosecondsPerUs) / kNanosecondsPerUs);
  json.field("slowUs", std::round(layer.slowEstimateUs * kNanosecondsPerUs) / kNanosecondsPerUs);
  json.field("kind", kindName(usage.kind));
  json.field("precise", usage.isPrecise);
  json.field("sizes", usage.sizes);
  json.field("tile", usage.tile);
  json.field("rows", usage.rows);
  json.field("columns", usage.columns);
  json.field("macs", usage.macs);
  json.field("operations", usage.scalarOperations);
  json.field("routeBytes", usage.dramBytes);
}

void describeStep(JsonWriter &json, const bundle::NpuStep &step,
                  const backend::SegmentUsage &usage) {
  size_t index = 0;
  json.objects("dispatches", step.streams, [&](const bundle::Stream &stream) {
    json.objects("layers", stream.layers, [&](const bundle::Layer &layer) {
      describeLayer(json, layer, usage.layers.at(index++));
    });
  });
  json.objects("tensors", usage.tensors, [&](const backend::TensorUsage &tensor) {
    json.field("buffer", bundle::bufferName(tensor.buffer));
    json.field("address", tensor.address);
    json.field("bytes", tensor.bytes);
    json.field("first", tensor.first);
    json.field("last", tensor.last);
  });
}

/// `segments` begins with the variant's, and loses them.
void describeVariant(JsonWriter &json, const bundle::Variant &variant,
                     std::span<const backend::Segment> &segments) {
  json.objects("dims", variant.dims, [&](const auto &dim) {
    json.field("name", dim.first);
    json.field("size", dim.second);
  });
  auto describeTensor = [&](const bundle::TensorInfo &info) {
    json.field("name", info.name);
    json.field("type", bundle::typeName(info.type));
    json.field("shape", bundle::formatShape(info.shape));
  };
  json.objects("inputs", variant.inputs, describeTensor);
  json.objects("outputs", variant.outputs, describeTensor);
  json.objects("steps", variant.steps, [&](const bundle::Step &step) {
    if (const auto *cpu = std::get_if<bundle::CpuStep>(&step))
      return json.field("cpuOutputs", cpu->outputs);
    describeStep(json, std::get<bundle::NpuStep>(step), segments.front().usage);
    segments = segments.subspan(1);
  });
}

} // namespace

std::string designToJson(const bundle::Manifest &manifest, const backend::Design &design) {
  return writeJsonObject([&](JsonWriter &json) {
    json.field("name", manifest.name);
    json.field("version", manifest.compilerVersion);
    json.attributeObject("machine", [&] { describeMachine(json, design.costs); });
    json.field("programBytes", design.programBytes);
    json.field("programCount", design.programCount);
    json.attributeObject("buffers", [&] {
      for (auto [index, buffer] : llvm::enumerate(manifest.buffers))
        json.field(bundle::bufferName(static_cast<bundle::BufferId>(index)), buffer.bytes);
    });
    json.objects("nodes", manifest.placement, [&](const bundle::Placement &node) {
      json.field("name", node.name);
      json.field("op", node.op);
      json.field("device", bundle::deviceName(node.device));
      if (!node.reason.empty())
        json.field("reason", node.reason);
    });
    std::span<const backend::Segment> segments = design.segments;
    json.objects("variants", manifest.variants,
                 [&](const bundle::Variant &variant) { describeVariant(json, variant, segments); });
  });
}

} // namespace deploy
