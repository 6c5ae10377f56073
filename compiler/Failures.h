// Turns the errors of passes into exceptions that say whose fault they are.
#pragma once

#include "midend/Pipeline.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"

namespace deploy {

class Failures {
public:
  /// Collects the context's errors for as long as it lives.
  explicit Failures(mlir::MLIRContext &context);

  /// Keeps a copy of a module at the stage `imported`, for a reproducer. It shares the weights.
  void keep(mlir::ModuleOp module, LayerOptions options);
  /// For when those are freed. A reproducer ends before the stream is written in any case.
  void drop() { start = nullptr; }
  bool hasModule() const { return bool(start); }

  /// Throws InputError if each error was a refusal (midend/array/Refusal.h). Otherwise it writes a
  /// reproducer to the folder for temporary files, and throws InternalError.
  [[noreturn]] void raise() const;
  /// The same for an exception that no part of the compiler is meant to throw.
  [[noreturn]] void raise(const std::exception &unexpected);

  /// What the passes have warned the user of.
  const std::vector<std::string> &warnings() const { return warned; }

private:
  void record(mlir::Diagnostic &diagnostic);
  std::string writeReproducer() const;

  mlir::ScopedDiagnosticHandler handler;
  std::string errors;
  std::vector<std::string> warned;
  bool isInternal = false;
  mlir::OwningOpRef<mlir::ModuleOp> start;
  LayerOptions layerOptions;
};

} // namespace deploy
