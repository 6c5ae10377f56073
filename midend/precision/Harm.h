// Measures how much each rounding in a function adds to the error of its results.
#pragma once

#include "midend/layers/Nest.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace deploy::precision {

/// The square of the relative error that a rounding gives the results, so that those of several add
/// up. For an array.tensor the rounding is that to bf16, with the coarser arithmetic and constants
/// of the layers that store it. For an array.load it is that of a product's operand to bfp16, and
/// for an array.contract what is left of that once both operands are split.
using Harm = llvm::DenseMap<mlir::Operation *, double>;

/// The elements of each of a function's arguments, as f32.
using Sample = mlir::ArrayAttr;

/// Whether a result looks like a score for each word of a language, at each token of some texts.
bool scoresWords(array::BindOp bind);

/// About how long `measureHarm` takes, in nanoseconds of an ordinary processor, and the elements
/// that it keeps. Nothing if the host cannot run the function.
struct Effort {
  double nanoseconds = 0, elements = 0;
};
std::optional<Effort> effortOf(mlir::func::FuncOp function);

/// Runs the function in f32, and then backwards for the slope of every value. The seed gives the
/// signs of the results (Tape.h). Nothing if the sample does not suit the arguments, or the numbers
/// are not finite.
std::optional<Harm> measureHarm(mlir::func::FuncOp function, Sample sample, uint32_t seed);

/// As if the values were normally distributed, and errors grew with the number of products, as
/// they do in the more sensitive of trained networks.
Harm assumeHarm(mlir::func::FuncOp function);

} // namespace deploy::precision
