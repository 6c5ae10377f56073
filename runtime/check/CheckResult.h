// What a check finds: errors by output and by layer. docs/accuracy.md says how to read them.
#pragma once

#include "runtime/Session.h"
#include "runtime/check/Compare.h"

namespace deploy::runtime {

/// How a decoder's next tokens compare with the reference's, at some positions of one text.
struct TokenAgreement {
  int positions = 0;
  /// Those at which both find the same token likeliest.
  int agreeing = 0;
  /// The mean Kullback-Leibler divergence of the bundle's probabilities from the reference's.
  double meanKl = 0;
};

/// The outputs' errors on the given inputs, or on those generated for one variant.
struct OutputErrors {
  std::string inputs; ///< In words: "the given inputs", "generated inputs with batch=2".
  RunStatistics statistics;
  std::vector<Comparison> outputs;
  /// False if on generated inputs an output of the reference has NaN or is all zeros.
  bool isInformative = true;
  std::string match; ///< Which arrays were taken under another name, if any.
  /// For a quantised model: the largest relative L2 error that the reference itself gets in an
  /// output when a few roundings tip.
  std::optional<double> tippedL2;
  std::optional<TokenAgreement> tokens;
};

/// The error of a value that a layer leaves in memory. Each Comparison is named after that value.
struct LayerError {
  std::string name; ///< The node that gives the value.
  /// The nodes that compute it from the stored values before it, in order. `name` is the last.
  std::vector<std::string> nodes;
  std::vector<std::string> ops; ///< One for each of `nodes`.
  bundle::NodeDevice device = bundle::NodeDevice::Npu;
  Comparison alone;       ///< Fed the reference's values.
  Comparison accumulated; ///< Fed the results of the layers before it.
};

struct LayerErrors {
  std::string inputs;             ///< In words.
  std::vector<LayerError> layers; ///< In the order in which they run.
  /// Whether the build that was traced gave the bundle's outputs, bit for bit.
  bool matchesBundle = true;

  /// The first layer whose accumulated error breaks the tolerance, or null.
  const LayerError *firstFailure() const;
};

struct CheckResult {
  std::string device;
  Tolerance tolerance;
  std::vector<OutputErrors> runs;
  std::optional<LayerErrors> layers;

  /// By the outputs alone.
  bool passed() const;
};

void printCheck(std::ostream &out, const CheckResult &result);

/// One line: the dispatches and the device's time, marked if it is an estimate.
std::string describeRun(const RunStatistics &statistics);

} // namespace deploy::runtime
