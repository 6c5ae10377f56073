// What the midend knows of a kernel: the layouts that it takes, its calls and its cycles.
//
// The verifier, the cost model, the placement of buffers and the scripts all go through this
// interface. A new kernel implements it, and backend/kernels/Generator.h for its code.
#pragma once

#include "midend/tiles/ir/TileOps.h"

namespace deploy::tile {

/// A tile.call, as far as its kernel cares.
struct CallSite {
  /// The inputs, then the result.
  llvm::SmallVector<Layout, 3> operands;
  /// For kernel.clear, the dimensions of the axis whose spare end it zeroes. For kernel.pack, if it
  /// takes only some of its source's lanes, the dimension whose size says where they begin, or -1.
  /// For a kernel.map over rows, the nest's dimension for each of the kernel's three, or -1. Over
  /// windows, those of its two outer levels come first, as for kernel.depthwise. With none, a map
  /// goes once through whole buffers.
  Shape along;

  static CallSite of(CallOp call);
  const Layout &result() const { return operands.back(); }
};

class KernelModel {
public:
  /// Null unless `kernel` is one.
  static std::unique_ptr<KernelModel> of(mlir::Operation *kernel);
  virtual ~KernelModel() = default;

  /// What the kernel takes, if the site gives it something else.
  virtual std::optional<std::string> whatItTakes(const CallSite &site) const = 0;
  /// Whether it can walk a tile of these sizes.
  virtual bool suits(const CallSite &, ArrayRef<int64_t>) const { return true; }
  /// The runs of the kernel for a tile of which `extent` is left. Addresses count from the start of
  /// each buffer. A run accumulates if it must add to an earlier one of these.
  virtual llvm::SmallVector<kernel::Call, 1> calls(const CallSite &site, ArrayRef<int64_t> tile,
                                                   ArrayRef<int64_t> extent) const = 0;
  /// An estimate for a whole tile.
  virtual double cycles(const CallSite &site, ArrayRef<int64_t> tile) const = 0;
  /// How many times in a cycle it reads or writes an operand. Most kernels pass over each once.
  virtual double accessRate(const CallSite &site, size_t operand, ArrayRef<int64_t> tile) const;
  /// How much more often than by chance it accesses two of its operands in one cycle.
  virtual double coincidence(const CallSite &, size_t, size_t) const { return 1; }
  /// How far past the end of an input it may read, which must still be the core's memory.
  virtual int64_t overrunBytes(const CallSite &, size_t, ArrayRef<int64_t>) const { return 0; }
  virtual int64_t resultOverrunBytes() const { return 0; }

  /// Whether it multiplies two matrices, with the axes [m][k] first and [m][n] last.
  virtual bool isProduct() const { return false; }
  /// How many such products a call sums.
  virtual int64_t productsAt(const CallSite &) const { return 1; }
};

/// The models of one module's kernels, each made once.
class KernelModels {
public:
  const KernelModel &of(CallOp call);

private:
  llvm::DenseMap<mlir::Attribute, std::unique_ptr<KernelModel>> models;
};

} // namespace deploy::tile
