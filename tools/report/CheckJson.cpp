// A check's results as JSON, for the report and for Python.

#include "tools/report/JsonWriter.h"
#include "tools/report/Report.h"

namespace deploy {

static void describe(JsonWriter &json, const runtime::Comparison &comparison) {
  json.field("name", comparison.name);
  json.field("relative_l2", comparison.relativeL2);
  json.field("max_error", comparison.largestError);
  json.field("cosine", comparison.cosine);
  json.field("failure", comparison.failure);
}

static void describe(JsonWriter &json, const runtime::LayerErrors &errors) {
  json.field("inputs", errors.inputs);
  json.field("matches_bundle", errors.matchesBundle);
  json.objects("layers", errors.layers, [&](const runtime::LayerError &layer) {
    json.field("name", layer.name);
    json.field("nodes", layer.nodes);
    json.field("ops", layer.ops);
    json.field("device", bundle::deviceName(layer.device));
    json.attributeObject("alone", [&] { describe(json, layer.alone); });
    json.attributeObject("accumulated", [&] { describe(json, layer.accumulated); });
  });
}

std::string checkToJson(const runtime::CheckResult &result) {
  return writeJsonObject([&](JsonWriter &json) {
    json.field("device", result.device);
    json.field("passed", result.passed());
    json.field("tolerance", result.tolerance.relativeL2);
    json.objects("runs", result.runs, [&](const runtime::OutputErrors &run) {
      json.field("inputs", run.inputs);
      json.field("is_informative", run.isInformative);
      json.field("time_us", run.statistics.deviceUs);
      json.field("time_is_estimate", run.statistics.isEstimate);
      json.objects("outputs", run.outputs, [&](const auto &output) { describe(json, output); });
    });
    if (result.layers)
      json.attributeObject("trace", [&] { describe(json, *result.layers); });
  });
}

} // namespace deploy
