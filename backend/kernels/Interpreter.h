// The threaded interpreter that runs a core's script, and the encoding of its commands.
#pragma once

#include "backend/kernels/Generator.h"

namespace deploy::backend {

/// The bundles from one store through the processor bus to the next, where they are spaced.
constexpr int kWideBusSpacing = 8;

/// Creates the interpreter's unscheduled aie2p functions at the builder's insertion point. The
/// first runs after reset, and must be placed at address 0. It needs the processor bus enabled.
void buildInterpreter(mlir::OpBuilder &builder, mlir::Location location, bool spacesStores);

/// Appends a whole Run command, its handler's address included.
using RunEncoder = llvm::function_ref<void(const kernel::script::Run &, std::vector<uint32_t> &)>;

/// The words of one page, which ends with a NextPage and closes every block that it opens.
/// `addresses` has the program address of every function.
std::vector<uint32_t> encodeScript(llvm::ArrayRef<kernel::script::Command> page,
                                   const llvm::StringMap<uint32_t> &addresses,
                                   RunEncoder encodeRun);

} // namespace deploy::backend
