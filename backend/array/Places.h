// Chooses where in program memory the kernels of one shape of a model lie.
//
// Shapes take turns in the cores, and only the words in which their programs differ are written
// (runtime/Context.h). So a kernel lies where the first shape has it, if there is room for that.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include <optional>
#include <vector>

namespace deploy::backend {

struct PlaceWish {
  int64_t bytes = 0;
  std::optional<int64_t> address;
};

/// An address for each kernel. Nothing if together they do not fit between `begin` and `end`.
std::optional<std::vector<int64_t>> choosePlaces(llvm::ArrayRef<PlaceWish> wishes, int64_t begin,
                                                 int64_t end);

} // namespace deploy::backend
