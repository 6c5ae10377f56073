// Finds the words that the host must rewrite for the value of a run-time scalar.
#pragma once

#include "backend/Binaries.h"

namespace deploy::backend {

/// By name.
using ScalarValues = llvm::StringMap<int64_t>;

/// The values for which the streams and the pages of a bundle are written.
ScalarValues largestValuesIn(mlir::func::FuncOp function);

/// Each such word is a linear function of one scalar. So writing the function again, for a
/// neighbouring value, shows both where the words are and by how much they change. The
/// constants end as they were.
std::vector<bundle::RunTimeScalar> findPatches(mlir::func::FuncOp function,
                                               llvm::ArrayRef<CoreProgram> programs,
                                               llvm::ArrayRef<Dispatch> dispatches,
                                               llvm::MutableArrayRef<uint8_t> constants);

} // namespace deploy::backend
