// What the generator of a kernel provides, and the convention that all handlers of commands keep.
//
// A command is a handler's address followed by its arguments, in 32-bit words. A handler starts
// with p7 at its first argument. It ends by loading the next command's first word, leaving p7 just
// past that word, and jumping there with none of its own results or stores still in flight.
//
// Between commands crRnd is nearest-even; crSat, crSRSMode and crUPSMode are 0; and sp is
// kernel::kScriptAddress in the core's own memory, with kSpillBytes free below it. No other
// register carries anything from one command to the next.
#pragma once

#include "midend/kernel/Script.h"

#include <memory>
#include <vector>

namespace deploy::backend {

/// The interpreter keeps its state in the rest of the memory below the script.
constexpr int64_t kSpillBytes = kernel::kScriptAddress - 64;

/// The value of a pointer register for an address in the core's own data memory.
constexpr uint32_t corePointer(int64_t address) {
  constexpr uint32_t kOwnMemory = 0x70000;
  return kOwnMemory + static_cast<uint32_t>(address);
}

/// A generator keeps no reference to the op that it was made from.
class KernelGenerator {
public:
  virtual ~KernelGenerator() = default;

  /// Creates, at the builder's insertion point, one unscheduled aie2p function called `name`.
  virtual mlir::LogicalResult build(mlir::OpBuilder &builder, mlir::Location location,
                                    llvm::StringRef name) = 0;

  /// Appends the words that follow the handler's address. With that address they take at most
  /// kernel::script::runBytes. Only called after build().
  virtual void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const = 0;
};

std::unique_ptr<KernelGenerator> makeGenerator(kernel::MatmulOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::CodedMatmulOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::DepthwiseOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::PackOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::UnpackOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::RebaseOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::TransposeOp op);
std::unique_ptr<KernelGenerator> makeGenerator(kernel::ClearOp op);

} // namespace deploy::backend
