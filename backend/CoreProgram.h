// The one program that every core holds, and the scripts that drive it.
#pragma once

#include "midend/kernel/Script.h"

#include "llvm/ADT/StringMap.h"

#include <memory>
#include <string>
#include <vector>

namespace deploy::aie2p {
struct Program;
} // namespace deploy::aie2p

namespace deploy::backend {

class KernelGenerator;

/// The script interpreter and a set of kernels, as machine code.
class CoreProgram {
public:
  /// `kernels` are ops of the kernel dialect. They are not changed, and need not outlive the call.
  /// Problems are reported as diagnostics. A program that is too long for a core is no failure:
  /// bytesFor() tells the caller how to split the kernels among several. Each of those is compiled
  /// from the same `kernels`, with `isWanted` to choose its part.
  static mlir::FailureOr<CoreProgram>
  compile(mlir::MLIRContext *context, llvm::ArrayRef<mlir::Operation *> kernels,
          llvm::function_ref<bool(mlir::Operation *)> isWanted = nullptr,
          bool spacesBusStores = false);

  /// For program memory, from address 0.
  const std::vector<uint8_t> &code() const { return bytes; }
  int64_t interpreterBytes() const { return baseBytes; }
  /// Maps that differ only in their constants share their code, and each reports all of it.
  int64_t kernelBytes(llvm::StringRef name) const { return kernels.at(name).bytes; }
  /// The length of a program with only these of the kernels.
  int64_t bytesFor(llvm::ArrayRef<mlir::Operation *> part) const;
  const std::string &listing() const { return assembly; }

  /// The words of one page, to be received at kernel::kScriptAddress. Each Run must name one of
  /// this program's kernels and keep its rules of alignment.
  std::vector<uint32_t> encode(llvm::ArrayRef<kernel::script::Command> page) const;

  struct DataWord {
    uint32_t address = 0;
    uint32_t value = 0;
  };
  /// What the configuration must write to the data memory of a core in `column`.
  static std::vector<DataWord> initialData(int column);

private:
  struct Kernel {
    std::shared_ptr<const KernelGenerator> generator;
    std::string handler;
    /// Follow the generator's arguments.
    std::vector<uint32_t> parameters;
    int64_t bytes = 0;
  };

  void adopt(aie2p::Program linked);

  std::vector<uint8_t> bytes;
  int64_t baseBytes = 0;
  std::string assembly;
  llvm::StringMap<Kernel> kernels;
  llvm::StringMap<uint32_t> addresses;
};

} // namespace deploy::backend
