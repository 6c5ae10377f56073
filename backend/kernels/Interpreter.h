// The threaded interpreter that runs a core's script, and the encoding of its commands.
#pragma once

#include "backend/kernels/Generator.h"

namespace deploy::backend {

/// Creates the interpreter's unscheduled aie2p functions at the builder's insertion point. The
/// first runs after reset, and must be placed at address 0.
void buildInterpreter(mlir::OpBuilder &builder, mlir::Location location);

/// The words of one page. `addresses` has the program address of every function. `encodeRun`
/// appends a whole Run command, its handler's address included.
std::vector<uint32_t> encodeScript(
    llvm::ArrayRef<kernel::script::Command> page, const llvm::StringMap<uint32_t> &addresses,
    llvm::function_ref<void(const kernel::script::Run &, std::vector<uint32_t> &)> encodeRun);

} // namespace deploy::backend
