// Lays handlers out in program memory and encodes them.
#pragma once

#include "backend/aie2p/Dialect.h"

#include <map>

namespace deploy::aie2p {

struct Program {
  struct Handler {
    uint32_t address = 0;
    uint32_t bytes = 0;
  };

  std::vector<uint8_t> code; ///< From address 0, where the module's first handler lies.
  std::map<std::string, Handler, std::less<>> handlers;
  std::string listing; ///< Assembly with labels and addresses.
};

/// Links the module's aie2p.code ops, in order. Whether the result fits is for the caller to judge.
mlir::FailureOr<Program> link(mlir::ModuleOp module);

/// Links some of them, for program memory from `address` on. The code before that is zeros.
mlir::FailureOr<Program> link(llvm::ArrayRef<CodeOp> handlers, int address = 0);

/// Schedules every aie2p.func of the module, and links.
mlir::FailureOr<Program> compileAndLink(mlir::ModuleOp module);

} // namespace deploy::aie2p
