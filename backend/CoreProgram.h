// The program that every core holds, and the scripts that drive it.
#pragma once

#include "midend/kernel/Script.h"

#include "llvm/ADT/StringMap.h"

#include <map>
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
  /// With all of `kernels`, as KernelLibrary would link them.
  static mlir::FailureOr<CoreProgram> compile(mlir::MLIRContext *context,
                                              llvm::ArrayRef<mlir::Operation *> kernels);

  /// For program memory, from address 0.
  const std::vector<uint8_t> &code() const { return bytes; }
  /// The runs of `code` that hold something, each as its first address and its end.
  std::vector<std::pair<int64_t, int64_t>> extents() const;
  int64_t interpreterBytes() const { return baseBytes; }
  /// Maps that differ only in their constants share their code, and each reports all of it.
  int64_t kernelBytes(llvm::StringRef name) const { return kernels.at(name).bytes; }
  /// The first of the kernels that share this one's code.
  llvm::StringRef ownerOf(llvm::StringRef name) const { return kernels.at(name).owner; }
  /// The code of an overlay that was linked with the program.
  const std::vector<uint8_t> &overlay(llvm::StringRef kernel, int64_t address) const {
    return overlays.at({kernel.str(), address});
  }
  const std::string &listing() const { return assembly; }

  /// The words of one page, to be received at kernel::kScriptAddress. Each Run must name one of
  /// this program's kernels or an overlay, and keep its rules of alignment.
  std::vector<uint32_t> encode(llvm::ArrayRef<kernel::script::Command> page) const;

  struct DataWord {
    uint32_t address = 0;
    uint32_t value = 0;
  };
  /// What the configuration must write to the data memory of a core in `column`.
  static std::vector<DataWord> initialData(int column);

private:
  friend class KernelLibrary;

  struct Kernel {
    std::shared_ptr<const KernelGenerator> generator;
    std::string owner;
    /// Follow the generator's arguments.
    std::vector<uint32_t> parameters;
    int64_t bytes = 0;
  };

  std::vector<uint8_t> bytes;
  /// By address, the ends of the kernels that were given a place.
  std::map<int64_t, int64_t> places;
  int64_t baseBytes = 0;
  std::string assembly;
  llvm::StringMap<Kernel> kernels;
  llvm::StringMap<uint32_t> addresses;
  std::map<std::pair<std::string, int64_t>, std::vector<uint8_t>> overlays;
};

/// The interpreter and all of a model's kernels, scheduled. Programs are linked from parts of it.
class KernelLibrary {
public:
  /// `kernels` are ops of the kernel dialect. They are not changed, and need not outlive the call.
  /// Problems are reported as diagnostics.
  static mlir::FailureOr<KernelLibrary> compile(mlir::MLIRContext *context,
                                                llvm::ArrayRef<mlir::Operation *> kernels,
                                                bool spacesBusStores = false);

  /// With every kernel. It may be too long for a core.
  const CoreProgram &whole() const { return all; }

  /// Equal for equal code, whatever its name and its address.
  int64_t fingerprint(llvm::StringRef kernel) const;

  struct Placed {
    llvm::StringRef kernel;
    int64_t address = 0;
  };
  /// The program has either `kernels`, which follow the interpreter, or those of `placed`.
  mlir::FailureOr<CoreProgram> link(llvm::ArrayRef<llvm::StringRef> kernels,
                                    llvm::ArrayRef<Placed> overlays = {},
                                    llvm::ArrayRef<Placed> placed = {}) const;

private:
  mlir::FailureOr<aie2p::Program> linkAlone(Placed place) const;

  mlir::OwningOpRef<mlir::ModuleOp> module;
  CoreProgram all;
};

} // namespace deploy::backend
