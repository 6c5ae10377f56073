// One run of the compiler, which takes a model through the stages, in order.
#pragma once

#include "backend/array/Programs.h"
#include "compiler/Assemble.h"
#include "compiler/Failures.h"
#include "compiler/KnownInputs.h"
#include "frontend/Import.h"
#include "midend/array/Lineage.h"
#include "midend/array/Target.h"

#include "mlir/Support/Timing.h"

namespace deploy {

enum class Stage : uint8_t { Imported, Nn, Layers, Tiles, Asm, Phases, Steps, Stream };

/// By Stage: its name, and what is reported as it begins. The fractions suit a model of some tens
/// of megabytes.
constexpr std::pair<const char *, Progress> kStages[] = {
    {"imported", {"placing nodes", 0.05}},     {"nn", {"simplifying the graph", 0.1}},
    {"layers", {"fusing layers", 0.15}},       {"tiles", {"choosing tiles", 0.2}},
    {"asm", {"generating code", 0.4}},         {"phases", {"scheduling and packing weights", 0.6}},
    {"steps", {"sequencing transfers", 0.85}}, {"stream", {"writing the instruction stream", 0.9}}};

/// Throws InputError.
frontend::Model loadSource(const ModelSource &source);

bundle::ModelMetadata metadataOf(const frontend::Model &model);

class Compilation {
public:
  explicit Compilation(const CompileOptions &options);

  void runTo(Stage last, const ModelSource &source);
  /// Compiles a model that is loaded. It follows the `lineage` of its other shapes, and adds to it.
  bundle::Bundle compileShape(const frontend::Model &model, const std::string &name,
                              KnownInputs known, array::Lineage &lineage);
  /// Each of these needs the stage that it is for to be the last that ran.
  std::string print(Stage stage);
  bundle::Bundle assemble(Extras extras = Extras::All);

  /// Returns `action()`, and turns an exception that nothing is meant to throw into InternalError.
  template <typename Action>
  auto guarded(Action action) {
    try {
      return action();
    } catch (const std::runtime_error &) {
      throw; // Our own errors, an interruption, or the system's.
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &unexpected) {
      failures.raise(unexpected);
    }
  }

  backend::Binaries binaries;
  // Threads gain little on passes this short, and would reorder diagnostics.
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};

private:
  void begin(Progress reached);
  bool isCancelled() const { return options.progress && !options.progress(progress); }
  void check(mlir::LogicalResult result) const;
  void import(const ModelSource &source, Stage last);
  /// `rounds` is given if another shape has made the choice of Rounding.h.
  void importModel(const frontend::Model &model, const std::string &name, KnownInputs known,
                   bool takesSamples, std::optional<bool> rounds = {});
  void importInstead(frontend::ImportedModel unrounded);
  void importDecoder(frontend::Model model, const ModelSource &source, Stage last);
  void adopt(frontend::ImportedModel imported, const std::string &name);
  void markFunctions(const frontend::Model &model);
  void addPassesTo(Stage stage, mlir::OpPassManager &passes);
  void lowerTo(Stage stage);
  void lowerThrough(Stage last);

  Failures failures{context};
  const CompileOptions &options;
  LayerOptions layerOptions = {.precise = options.precision == Precision::High,
                               .keepsBits = options.precision != Precision::Fast};
  array::Target target;
  Progress progress;
  InterruptScope cancellation{[this] { return isCancelled(); }};
  mlir::DefaultTimingManager timers;
  mlir::TimingScope timing;
  Draft draft;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::vector<backend::CoreProgram> programs;
};

} // namespace deploy
