// Writes the bytes that the NPU gets, from a module at the stage `steps`.
#pragma once

#include "backend/CoreProgram.h"
#include "backend/Usage.h"
#include "xdna/array/Costs.h"

namespace deploy::backend {

struct Dispatch {
  std::vector<uint8_t> stream;
  std::vector<bundle::Layer> layers;
};

/// What one function becomes: the manifest's NPU step, but for the names.
struct CompiledStep {
  std::vector<Dispatch> dispatches;
  /// One for each of the function's binds. Of `tensor`, only the shape is set.
  std::vector<bundle::Binding> inputs;
  std::vector<bundle::Binding> outputs;
  std::vector<bundle::RunTimeScalar> scalars;
  StepUsage usage;
};

struct Binaries {
  std::vector<uint8_t> xclbin;
  /// No buffer has a `file`: `constants` is the contents of the constants buffer.
  std::array<bundle::Buffer, bundle::kBufferCount> buffers;
  std::vector<uint8_t> constants;
  /// In the module's order.
  std::vector<CompiledStep> steps;
  /// Of the largest core program, and how many programs there are. All but the first are loaded
  /// by the stream, which is slow.
  uint32_t programBytes = 0;
  uint32_t programCount = 0;
  /// What the estimates assume.
  xdna::Costs costs;
};

/// `programs` are those of the module's array.program ops. A failure has been reported as a
/// diagnostic.
mlir::FailureOr<Binaries> writeBinaries(mlir::ModuleOp module,
                                        llvm::ArrayRef<CoreProgram> programs);

/// Refuses binaries that the driver could not load.
mlir::LogicalResult checkHeap(mlir::ModuleOp module, const Binaries &binaries);

} // namespace deploy::backend
