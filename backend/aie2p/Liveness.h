// When each unit of each value is live, in the order of the program.
#pragma once

#include "backend/aie2p/Dialect.h"

namespace deploy::aie2p {

/// Ops are numbered in order, and a range holds the numbers of those after which a value is live.
/// Control flow is structured, so one range is enough.
struct LiveRange {
  int begin = 0;
  int end = 0;

  bool contains(int position) const { return begin <= position && position < end; }
  bool overlaps(LiveRange other) const { return begin < other.end && other.begin < end; }
};

/// One unit of what an instruction or a loop defines. Parts and joins only rename atoms.
struct Atom {
  mlir::Value value;
  int unit = 0;
  LiveRange range;
  llvm::SmallVector<int, 2> uses; ///< Positions, ascending.
};

class Liveness {
public:
  static constexpr int kUndefined = -1;

  explicit Liveness(FuncOp function);

  /// An index into atoms(), or kUndefined, for each unit.
  llvm::ArrayRef<int> atomsOf(mlir::Value value) const { return valueAtoms.at(value); }
  llvm::ArrayRef<Atom> atoms() const { return allAtoms; }

  /// An op with a region has the position before its body. Its results begin after the body.
  int positionOf(mlir::Operation *op) const { return positions.at(op); }
  mlir::Operation *opAt(int position) const { return ops[position]; }
  int size() const { return int(ops.size()); }

  /// Where something that is defined at `definition` must last to if `user` reads it.
  int endFor(int definition, mlir::Operation *user) const;

private:
  void number(mlir::Block &block);
  void analyze(mlir::Block &block);
  void define(mlir::ValueRange values, int position);
  void use(mlir::Value value, mlir::Operation *user);

  std::vector<mlir::Operation *> ops;
  llvm::DenseMap<mlir::Operation *, int> positions;
  std::vector<Atom> allAtoms;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<int, 4>> valueAtoms;
};

} // namespace deploy::aie2p
