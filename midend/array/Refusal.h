// Tells the errors that a model causes from those that the compiler does.
#pragma once

#include "mlir/IR/Diagnostics.h"

namespace deploy::array {

/// Reports a limit that the user's model or options exceed. The message says what to do about it.
/// Any other error of a pass is reported as an internal one.
inline mlir::InFlightDiagnostic emitRefusal(mlir::Location location, const llvm::Twine &message) {
  mlir::InFlightDiagnostic error = mlir::emitError(location, message);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back("refusal");
  return error;
}

inline bool isRefusal(mlir::Diagnostic &diagnostic) { return !diagnostic.getMetadata().empty(); }

} // namespace deploy::array
