// The whole compiler as a library.

#include "compiler/Compile.h"

#include "compiler/Compilation.h"
#include "frontend/rules/Rule.h"
#include "support/Text.h"

namespace deploy {

/// Returns `finish(compilation)`, and puts the model's name before any error.
template <typename Finish>
static auto compileTo(Stage last, const ModelSource &source, const CompileOptions &options,
                      Finish finish) try {
  Compilation compilation(options);
  return compilation.guarded([&] {
    compilation.runTo(last, source);
    return finish(compilation);
  });
} catch (const InputError &error) {
  throw InputError("{}: {}", printable(source.path.string()), error.what());
}

bundle::Bundle compile(const ModelSource &source, const CompileOptions &options) {
  return compileTo(Stage::Stream, source, options,
                   [](Compilation &compilation) { return compilation.assemble(); });
}

CompileResult compile(const ModelSource &source, const std::filesystem::path &output,
                      const CompileOptions &options) {
  bundle::checkReplaceable(output);
  return compileTo(Stage::Stream, source, options, [&](Compilation &compilation) {
    const backend::Binaries &binaries = compilation.binaries;
    CompileResult result = {{},
                            binaries.programBytes,
                            binaries.programCount,
                            binaries.costs.launchMicroseconds,
                            xdna::kSlowCosts.launchMicroseconds};
    bundle::Bundle bundle = compilation.assemble();
    bundle.save(output);
    result.manifest = bundle.manifest();
    return result;
  });
}

std::string describeOperators() { return frontend::describeRules(); }

std::vector<std::string> stageNames() {
  auto names = llvm::make_first_range(kStages);
  return {names.begin(), names.end()};
}

std::string emitStage(const ModelSource &source, const std::string &name,
                      const CompileOptions &options) {
  std::vector<std::string> names = stageNames();
  auto found = llvm::find(names, name);
  if (found == names.end())
    throw InputError("there is no stage {}; the stages are {}", quote(name),
                     joinWithCommas(names, std::identity()));
  auto stage = static_cast<Stage>(found - names.begin());
  return compileTo(stage, source, options,
                   [&](Compilation &compilation) { return compilation.print(stage); });
}

} // namespace deploy
