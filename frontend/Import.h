// The frontend's entry: an ONNX model becomes nn functions, CPU models and a plan that joins them.
#pragma once

#include "bundle/Bundle.h"
#include "frontend/Model.h"
#include "frontend/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace deploy::frontend {

struct Decoder;

struct ImportedModel {
  /// One function for each NpuStep, in the order of the variants and their steps. Its arguments and
  /// results are the step's inputs and outputs.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// Complete but for the NPU steps, which have no streams, and in whose bindings only `tensor` is
  /// set.
  std::vector<bundle::Variant> variants;
  /// For each node of the model. It is on the CPU if any part of it is, in any variant.
  std::vector<bundle::Placement> placement;
  /// The CPU segments with their weights, and the outputs that are constant.
  bundle::Files files;
  /// The inputs that became constants.
  std::vector<std::string> frozen;
};

/// Throws InputError.
ImportedModel importModel(const Model &model, const ImportOptions &options,
                          mlir::MLIRContext &context);

/// A variant for each of the decoder's pieces, and then one for its encoder. Of the options, only
/// those for placement count.
ImportedModel importDecoder(const Decoder &decoder, const ImportOptions &options,
                            mlir::MLIRContext &context);

/// The indices of the nodes whose name or op type is `choice`. Throws InputError, which names
/// `flag`, if there is none.
std::vector<size_t> selectNodes(llvm::ArrayRef<bundle::Placement> nodes, std::string_view flag,
                                std::string_view choice);

} // namespace deploy::frontend
