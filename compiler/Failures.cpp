// Turns the errors of passes into exceptions that say whose fault they are.

#include "compiler/Failures.h"

#include "compiler/Passes.h"
#include "midend/array/Refusal.h"
#include "support/Error.h"
#include "support/Text.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/FileSystem.h"

namespace deploy {

Failures::Failures(mlir::MLIRContext &context)
    : handler(&context, [this](mlir::Diagnostic &diagnostic) { record(diagnostic); }) {
  context.printOpOnDiagnostic(false);
}

void Failures::keep(mlir::ModuleOp module, LayerOptions options) {
  start = module.clone();
  layerOptions = options;
}

void Failures::record(mlir::Diagnostic &diagnostic) {
  std::string text = printable(diagnostic.str());
  if (auto node = diagnostic.getLocation()->findInstanceOf<mlir::NameLoc>())
    text = "node " + quote(node.getName().strref()) + ": " + text;
  if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning &&
      !llvm::is_contained(warned, text))
    warned.push_back(text);
  if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error)
    return;
  isInternal |= !array::isRefusal(diagnostic);
  errors += (errors.empty() ? "" : "\n") + text;
}

/// Returns what to attach to a report.
std::string Failures::writeReproducer() const {
  constexpr const char *kWithoutFile = "the model and the options";
  llvm::SmallString<128> path;
  int descriptor = -1;
  if (!start ||
      llvm::sys::fs::createTemporaryFile("deploy-compile-reproducer", "mlir", descriptor, path))
    return kWithoutFile;
  mlir::OpPassManager passes(mlir::ModuleOp::getOperationName());
  addAllPasses(passes, layerOptions);
  std::string pipeline;
  llvm::raw_string_ostream text(pipeline);
  passes.printAsTextualPipeline(text);

  // mlir::makeReproducer nests the pipeline one module too deep, so that none of it runs.
  mlir::AsmState state(*start, mlir::OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter("mlir_reproducer",
                              [&](mlir::Operation *, mlir::AsmResourceBuilder &resources) {
                                resources.buildString("pipeline", pipeline);
                                resources.buildBool("disable_threading", true);
                              });
  llvm::raw_fd_ostream file(descriptor, /*shouldClose=*/true);
  (*start)->print(file, state);
  file.close();
  if (file.has_error()) {
    file.clear_error();
    std::ignore = llvm::sys::fs::remove(path);
    return kWithoutFile;
  }
  return std::format("{0}, which holds the model's graph and weights.\n"
                     "It fails again with: deploy-opt --run-reproducer {0}",
                     path.c_str());
}

void Failures::raise() const {
  if (!isInternal && !errors.empty())
    throw InputError("{}", errors);
  throw InternalError(
      "{}\nThis is a fault of deploy-compile, and not of the model. --cpu NODE may get "
      "round it.\nPlease report it, with {}",
      errors.empty() ? "a pass failed without saying why" : errors, writeReproducer());
}

void Failures::raise(const std::exception &unexpected) {
  errors = printable(unexpected.what());
  isInternal = true;
  raise();
}

} // namespace deploy
