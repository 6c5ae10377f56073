// Decides whether a dynamically quantised model's activations need to be rounded to bytes.
#include "compiler/Rounding.h"

#include "frontend/Unrounded.h"
#include "runtime/check/Compare.h"
#include "support/Error.h"

namespace deploy {

/// The most by which bf16 rounds a number just below a power of two. The NPU's errors are no less.
constexpr float kBf16Error = 0x1p-9F;
/// Two runs whose roundings have parted differ by chance, so their errors do too.
constexpr double kChance = 1.25;
/// What the default precision's bound leaves beside the errors of floats.
constexpr double kHarmlessError = 0.01;

std::optional<frontend::Model> offerWithoutRounding(const frontend::Model &model,
                                                    const CompileOptions &options) {
  std::optional<frontend::Model> unrounded =
      options.precision == Precision::High ? std::nullopt : withoutRounding(model);
  if (!unrounded)
    return std::nullopt;
  // --cpu must select the same nodes in both.
  for (auto [node, original] :
       llvm::zip_equal(unrounded->proto.graph().node(), model.proto.graph().node()))
    if (node.op_type() != original.op_type() &&
        (llvm::is_contained(options.cpu, node.op_type()) ||
         llvm::is_contained(options.cpu, original.op_type())))
      return std::nullopt;
  return unrounded;
}

bool canDoWithoutRounding(const SampleSources &sources, const frontend::Model &unrounded) try {
  std::optional<frontend::Model> tipped = withErrorsBeforeRounding(sources.model, kBf16Error);
  std::optional<runtime::TensorMap> inputs = tipped ? firstSample(sources) : std::nullopt;
  if (!inputs)
    return false;

  const std::vector<bundle::TensorInfo> &outputs = sources.draft.manifest.variants.back().outputs;
  std::set<std::string> names;
  for (const bundle::TensorInfo &output : outputs)
    names.insert(output.name);
  auto run = [&](const frontend::Model &model) {
    std::optional<runtime::Reference> reference = openPart(model, names, sources.frozen);
    return reference ? reference->run(*inputs) : runtime::TensorMap();
  };
  const runtime::TensorMap exact = run(sources.model), withErrors = run(*tipped),
                           without = run(unrounded);
  return !exact.empty() && llvm::all_of(exact, [&](const auto &output) {
    const auto &[name, expected] = output;
    auto errorOf = [&](const runtime::TensorMap &other) {
      return other.contains(name) && other.at(name).shape() == expected.shape()
                 ? compare(name, other.at(name), expected).relativeL2
                 : std::numeric_limits<double>::quiet_NaN();
    };
    const double error = errorOf(without);
    return error <= kHarmlessError || error <= kChance * errorOf(withErrors);
  });
} catch (const InputError &) {
  return false;
}

} // namespace deploy
