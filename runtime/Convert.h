// Copies a tensor's elements from one type and layout to another. This is not public API.
#pragma once

#include "bundle/ElementType.h"

namespace deploy::runtime {

struct Layout {
  bundle::ElementType type;
  std::span<const int64_t> strides; ///< In elements.
};

/// Converts as Tensor::convert describes, and writes nothing between the elements. Both addresses
/// must be aligned for their types.
void convertElements(std::span<const int64_t> shape, const void *source, Layout from, void *target,
                     Layout to);

} // namespace deploy::runtime
