// What the compiler decided, as the JSON that page/report.js draws.

#include "backend/Binaries.h"
#include "compiler/report/Json.h"
#include "compiler/report/Report.h"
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

Json describeRoute(const Route &route) {
  return {{"kind", kindName(route.kind)}, {"column", route.column}, {"row", route.row}};
}

Json describeMachine(const Costs &costs) {
  return {{"columns", xdna::kColumns},
          {"rows", xdna::kCoreRows},
          {"coreMacsPerUs", Costs::kMacsPerCycle * costs.cyclesPerMicrosecond},
          {"dramBytesPerUs", costs.dramBytesPerMicrosecond},
          {"launchUs", costs.launchMicroseconds},
          {"slowLaunchUs", xdna::kSlowCosts.launchMicroseconds},
          {"programBytes", xdna::kProgramMemoryBytes},
          {"routes", jsonArray(backend::fabricRoutes(), describeRoute)}};
}

Json describeLayer(const bundle::Layer &layer, const LayerUsage &usage) {
  constexpr double kNanosecondsPerUs = 1000;
  return {{"name", layer.name},
          {"nodes", layer.nodes},
          {"us", std::round(layer.estimateUs * kNanosecondsPerUs) / kNanosecondsPerUs},
          {"slowUs", std::round(layer.slowEstimateUs * kNanosecondsPerUs) / kNanosecondsPerUs},
          {"kind", kindName(usage.kind)},
          {"precise", usage.isPrecise},
          {"sizes", usage.sizes},
          {"tile", usage.tile},
          {"rows", usage.rows},
          {"columns", usage.columns},
          {"macs", usage.macs},
          {"operations", usage.scalarOperations},
          {"routeBytes", usage.dramBytes}};
}

Json describeTensor(const backend::TensorUsage &tensor) {
  return {{"buffer", bundle::bufferName(tensor.buffer)},
          {"address", tensor.address},
          {"bytes", tensor.bytes},
          {"first", tensor.first},
          {"last", tensor.last}};
}

Json describeStep(const bundle::NpuStep &step, const backend::StepUsage &usage) {
  size_t index = 0;
  auto describeDispatch = [&](const bundle::Stream &stream) -> Json {
    return {{"layers", jsonArray(stream.layers, [&](const bundle::Layer &layer) {
               return describeLayer(layer, usage.layers.at(index++));
             })}};
  };
  return {{"dispatches", jsonArray(step.streams, describeDispatch)},
          {"tensors", jsonArray(usage.tensors, describeTensor)}};
}

Json describeValue(const bundle::TensorInfo &info) {
  return {{"name", info.name},
          {"type", bundle::typeName(info.type)},
          {"shape", bundle::formatShape(info.shape)}};
}

/// `compiled` begins with the variant's, and loses them.
Json describeVariant(const bundle::Variant &variant,
                     std::span<const backend::CompiledStep> &compiled) {
  auto describeDim = [](const auto &dim) -> Json {
    return {{"name", dim.first}, {"size", dim.second}};
  };
  auto describeAnyStep = [&](const bundle::Step &step) -> Json {
    if (const auto *cpu = std::get_if<bundle::CpuStep>(&step))
      return {{"cpuOutputs", cpu->outputs}};
    return describeStep(std::get<bundle::NpuStep>(step),
                        std::exchange(compiled, compiled.subspan(1)).front().usage);
  };
  return {{"dims", jsonArray(variant.dims, describeDim)},
          {"inputs", jsonArray(variant.inputs, describeValue)},
          {"outputs", jsonArray(variant.outputs, describeValue)},
          {"steps", jsonArray(variant.steps, describeAnyStep)}};
}

Json describeNode(const bundle::Placement &node) {
  Json json = {{"name", node.name}, {"op", node.op}, {"device", bundle::deviceName(node.device)}};
  if (!node.reason.empty())
    json["reason"] = node.reason;
  return json;
}

} // namespace

std::string designToJson(const bundle::Manifest &manifest, const backend::Binaries &design) {
  Json buffers;
  for (auto [index, buffer] : llvm::enumerate(manifest.buffers))
    buffers[bundle::bufferName(static_cast<bundle::BufferId>(index))] = buffer.bytes;
  std::span<const backend::CompiledStep> compiled = design.steps;
  return toText({{"name", manifest.name},
                 {"version", manifest.compilerVersion},
                 {"machine", describeMachine(design.costs)},
                 {"programBytes", design.programBytes},
                 {"programCount", design.programCount},
                 {"buffers", buffers},
                 {"nodes", jsonArray(manifest.placement, describeNode)},
                 {"variants", jsonArray(manifest.variants, [&](const bundle::Variant &variant) {
                    return describeVariant(variant, compiled);
                  })}});
}

} // namespace deploy
