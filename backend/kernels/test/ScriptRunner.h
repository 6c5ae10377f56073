// Runs scripts on a lone emulated core, for the tests of the interpreter and the kernels.
#pragma once

#include "backend/CoreProgram.h"
#include "emulator/core/LoneCore.h"

namespace deploy::backend {

///     ScriptRunner runner("kernel.transpose @t 8 bits");
///     runner.core().write(0x4000, blocks);
///     Cycle cycles = runner.call("t", {.sizes = {2, 3}, .operands = {...}});
///
/// It stands in for the DMA channel that delivers pages, and grants every other lock at once.
/// Failures are exceptions.
class ScriptRunner {
public:
  using Page = std::vector<kernel::script::Command>;

  /// Compiles the interpreter and these ops of the kernel dialect.
  explicit ScriptRunner(llvm::StringRef kernels = "", int column = 0);

  /// Runs from reset until the core asks for a page after the last. Adds the NextPage commands.
  /// Returns the cycles from the first command of the last page to the request that ends it.
  emulator::Cycle run(std::vector<Page> pages);

  /// Runs a script of one call, and returns the cycles that this adds to an empty script.
  emulator::Cycle call(llvm::StringRef kernel, const kernel::Call &call);

  /// The lock and bus requests of the latest run, without those that concern pages.
  const std::vector<emulator::CoreRequest> &requests() const { return seen; }

  const CoreProgram &program() const { return compiled; }
  emulator::LoneCore &core() { return loneCore; }

private:
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  CoreProgram compiled;
  emulator::LoneCore loneCore;
  std::vector<emulator::CoreRequest> seen;
};

} // namespace deploy::backend
