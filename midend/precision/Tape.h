// What a run of layers on the host keeps: each element's value, and its slope.
//
// A *slope* says how much the results change with an element. They are many numbers, so it is the
// derivative of one sum of them, with random signs.
#pragma once

#include "midend/layers/Nest.h"

#include <map>

namespace deploy::precision {

using array::Shape;

/// A view into a tensor or a constant.
struct Access {
  array::View view;
  const float *values = nullptr;
  /// Null unless they were asked for.
  float *slopes = nullptr;

  /// The points of `dims`, which are outermost first.
  int64_t count(llvm::ArrayRef<int64_t> dims) const;
  /// How far from the view's offset `count` of those points lie, from the `first` on.
  std::vector<int64_t> steps(llvm::ArrayRef<int64_t> dims, int64_t first, int64_t count) const;
  std::vector<int64_t> steps(llvm::ArrayRef<int64_t> dims) const {
    return steps(dims, 0, count(dims));
  }
};

/// Integers are held as floats too, which is near enough for what they select or scale.
class Tape {
public:
  /// For an array.load, an array.store or an array.bind. An array.contract stands for its sums,
  /// which are as `addSums` has laid them out.
  Access read(mlir::Operation *op);
  Access readWithSlopes(mlir::Operation *op);
  /// The memory that the view of `read` counts in.
  float *write(mlir::Operation *op);

  /// The same for all of an array.tensor or a constant.
  float *writeAll(mlir::Value source) { return memoryOf(source).values.data(); }
  std::vector<float> elementsOf(mlir::Value source, int64_t count);

  void addSums(array::ContractOp contract, const array::View &view);
  /// Frees the memory that `op` lies in.
  void drop(mlir::Operation *op);

  /// Room for a product's two operands, kept since fresh pages cost more than filling them does.
  struct Scratch {
    std::vector<float> values, slopes;
  };
  std::array<Scratch, 2> scratch;

private:
  struct Memory {
    /// Empty for a constant that is read where it lies.
    std::vector<float> values;
    const float *data = nullptr;
    std::vector<float> slopes;
    int64_t size = 0;
    /// Whether one element stands for all.
    bool isUniform = false;
  };
  /// What a state will hold in the next run is apart from what it holds in this one.
  using Key = std::pair<void *, bool>;

  array::View viewOf(mlir::Operation *op) const;
  Key keyOf(mlir::Operation *op) const;
  Memory &memoryOf(mlir::Operation *op) { return memoryOf(keyOf(op), viewOf(op)); }
  Memory &memoryOf(mlir::Value source) {
    return memoryOf({source.getAsOpaquePointer(), false}, {source});
  }
  Memory &memoryOf(Key key, const array::View &view);

  std::map<Key, Memory> memories;
  llvm::DenseMap<mlir::Operation *, array::View> sums;
};

/// The dimensions of `set`, from the longest stride of `view` to the shortest.
Shape inMemoryOrder(const array::View &view, array::DimSet set);

} // namespace deploy::precision
