// A check's results as JSON, for the report and for Python.

#include "compiler/report/Json.h"
#include "compiler/report/Report.h"

#include <cmath>

namespace deploy {

static Json describeNumber(double number) {
  if (std::isfinite(number))
    return number;
  return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

static Json describeComparison(const runtime::Comparison &comparison) {
  return {{"name", comparison.name},
          {"relative_l2", describeNumber(comparison.relativeL2)},
          {"max_error", describeNumber(comparison.largestError)},
          {"cosine", describeNumber(comparison.cosine)},
          {"failure", comparison.failure}};
}

static Json describeLayer(const runtime::LayerError &layer) {
  return {{"name", layer.name},
          {"nodes", layer.nodes},
          {"ops", layer.ops},
          {"device", bundle::deviceName(layer.device)},
          {"alone", describeComparison(layer.alone)},
          {"accumulated", describeComparison(layer.accumulated)}};
}

static Json describeRun(const runtime::OutputErrors &run) {
  Json json = {{"inputs", run.inputs},
               {"is_informative", run.isInformative},
               {"time_us", run.statistics.deviceUs},
               {"time_is_estimate", run.statistics.isEstimate},
               {"outputs", jsonArray(run.outputs, describeComparison)}};
  if (run.tokens) {
    json["token_agreement"] = double(run.tokens->agreeing) / run.tokens->positions;
    json["mean_kl"] = describeNumber(run.tokens->meanKl);
  }
  return json;
}

std::string checkToJson(const runtime::CheckResult &result) {
  Json json = {{"device", result.device},
               {"passed", result.passed()},
               {"tolerance", describeNumber(result.tolerance.relativeL2)},
               {"runs", jsonArray(result.runs, describeRun)}};
  if (result.layers)
    json["trace"] = {{"inputs", result.layers->inputs},
                     {"matches_bundle", result.layers->matchesBundle},
                     {"layers", jsonArray(result.layers->layers, describeLayer)}};
  return toText(json);
}

} // namespace deploy
