// The precision of one shape of a model, in a form that another shape can follow.
#pragma once

#include "midend/array/Lineage.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::precision {

/// The subjects of remedies, each by a name that does not depend on the shape: that of its ONNX
/// node.
class Choices {
public:
  /// For the functions of one shape, before any remedy.
  explicit Choices(llvm::ArrayRef<mlir::func::FuncOp> functions);

  /// Applies what a lineage records. Fails, and changes nothing, if that is for too unlike a graph.
  mlir::LogicalResult follow(const array::Lineage &lineage) const;
  void recordIn(array::Lineage &lineage) const;

private:
  std::vector<std::pair<mlir::Operation *, std::string>> subjects;
};

} // namespace deploy::precision
