// Finds the maps that can share their code, since they differ only in constants.
//
// Each layer of a quantised model has scales and zero points of its own. The maps are compared
// after their expansion, so each has been specialised for its constants, and what a call passes is
// ready for use: the bf16 parts of a reciprocal, say.
#pragma once

#include "backend/kernels/Generator.h"

namespace deploy::backend {

struct MapFamily {
  struct Member {
    kernel::MapOp op;
    /// The words that follow a call's other arguments.
    std::vector<uint32_t> parameters;
  };

  /// An expanded copy of the first member.
  mlir::OwningOpRef<kernel::MapOp> map;
  /// The constants of its body that stand for a parameter, and for which.
  llvm::DenseMap<mlir::Value, size_t> parameterOf;
  std::vector<Member> members;
};

/// A constant's bits, sign-extended; nothing for any other value.
std::optional<int32_t> constantBits(mlir::Value value);

/// Every map is a member of one family. Fails, with a diagnostic, if one cannot be expanded.
mlir::FailureOr<std::vector<MapFamily>> groupMaps(llvm::ArrayRef<kernel::MapOp> maps);

/// How many parameters a call of `map` has room for.
size_t maxParameters(kernel::MapOp map);

/// The family must live until the generator has built its function.
std::unique_ptr<KernelGenerator> makeGenerator(const MapFamily &family);

} // namespace deploy::backend
