// What a compiled step asks of the array and of DRAM, read off the IR for the report.
#pragma once

#include "bundle/Manifest.h"
#include "xdna/array/Geometry.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::backend {

/// One stream of the fabric. It passes the shim and the memory tile of `column`.
struct Route {
  enum class Kind : uint8_t {
    /// From DRAM to the cores of `row`.
    Row,
    /// From DRAM to the cores of the column.
    Column,
    /// From the cores of the column to DRAM.
    Output,
  };
  Kind kind;
  int column = 0;
  int row = 0;
};

/// The routes are the same for every model.
std::vector<Route> fabricRoutes();

struct LayerUsage {
  enum class Kind : uint8_t {
    Product,
    Reduction,
    Map,
    Copy,
    /// No layer of the model: the cores finish their work before they get another program.
    Wait,
  };
  Kind kind = Kind::Wait;
  bool isPrecise = false;
  /// Of the loop nest, and of the part that a core has at a time.
  std::vector<int64_t> sizes, tile;
  /// The first so many rows and columns of cores take part.
  int64_t rows = 0, columns = 0;
  /// What the model asks for, without padding or the split of an operand.
  int64_t macs = 0, scalarOperations = 0;
  /// For each of `fabricRoutes`, what passes its shim.
  std::vector<int64_t> dramBytes;
};

struct TensorUsage {
  bundle::BufferId buffer;
  int64_t address = 0, bytes = 0;
  /// The first and the last layer that touch it, as indices into StepUsage::layers.
  size_t first = 0, last = 0;
};

struct StepUsage {
  /// One for each layer of the step's dispatches, in order.
  std::vector<LayerUsage> layers;
  std::vector<TensorUsage> tensors;
};

/// Reads a function at the stage `steps`.
StepUsage readUsage(mlir::func::FuncOp function);

} // namespace deploy::backend
