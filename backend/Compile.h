// Compiles NPU segments, given as functions of nn ops, to the bytes that the NPU gets.
#pragma once

#include "backend/Usage.h"
#include "bundle/Manifest.h"
#include "midend/Passes.h"
#include "midend/array/Target.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Support/Timing.h"

namespace deploy::backend {

struct CompileOptions {
  /// Keeps activations in f32 and splits matrix operands in two.
  bool highPrecision = false;
  /// One of `stageNames`, or empty. The compile stops there and fills only `Design::listing`.
  std::string emit;
  /// Runs the verifiers after every pass.
  bool verify = true;
  array::Target target;
  /// Replaces array::kLongestDispatchUs.
  std::optional<double> longestDispatchUs;
  /// Called with each of `stageNames` as it begins. It may throw.
  std::function<void(llvm::StringRef)> beginStage = [](llvm::StringRef) {};
};

/// The stages after `nn` that can be printed, in order.
llvm::ArrayRef<llvm::StringRef> stageNames();

using array::kNarrowResultAttribute;

struct Dispatch {
  std::vector<uint8_t> stream;
  std::vector<bundle::Layer> layers;
};

struct Segment {
  std::vector<Dispatch> dispatches;
  /// One for each argument and each result of the function. Of `tensor`, only the shape is set.
  std::vector<bundle::Binding> inputs;
  std::vector<bundle::Binding> outputs;
  SegmentUsage usage;
};

struct Design {
  std::vector<uint8_t> xclbin;
  /// No buffer has a `file`: `constants` is the contents of the constants buffer.
  std::array<bundle::Buffer, bundle::kBufferCount> buffers;
  std::vector<uint8_t> constants;
  /// One for each function, in the module's order.
  std::vector<Segment> segments;
  /// Of the largest core program, and how many programs there are. All but the first are loaded
  /// by the stream, which is slow.
  uint32_t programBytes = 0;
  uint32_t programCount = 0;
  /// What the estimates assume.
  xdna::Costs costs;
  std::string listing;
};

/// Registers the dialects that `compile` needs.
void registerDialects(mlir::DialectRegistry &registry);

/// Lowers `module` in place; it may still hold nn.softmax, nn.layer_norm and nn.attention.
/// A failure has been reported as a diagnostic, unless the work is interrupted.
mlir::FailureOr<Design> compile(mlir::ModuleOp module, const CompileOptions &options,
                                mlir::TimingScope &timing);

} // namespace deploy::backend
