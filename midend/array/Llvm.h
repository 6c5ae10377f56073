// Brings LLVM's range algorithms into the dialect's namespace, as MLIR does with its containers.
#pragma once

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace deploy::array {

using llvm::all_of, llvm::any_of, llvm::none_of, llvm::count_if, llvm::is_contained, llvm::IsaPred;
using llvm::append_range, llvm::erase_if, llvm::stable_sort, llvm::upper_bound;
using llvm::ArrayRef;
using llvm::drop_begin, llvm::make_early_inc_range, llvm::make_filter_range, llvm::make_range;
using llvm::enumerate, llvm::reverse, llvm::seq, llvm::zip_equal;
using llvm::map_to_vector, llvm::to_vector;

} // namespace deploy::array
