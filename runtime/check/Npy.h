// NumPy's .npy format, as the documentation of numpy.lib.format gives it.
#pragma once

#include "runtime/Tensor.h"

namespace deploy::runtime {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Takes either byte order, and C or Fortran order. Throws InputError.
Tensor parseNpy(std::span<const uint8_t> bytes);

/// Writes bf16 as float32.
std::vector<uint8_t> formatNpy(const Tensor &tensor);

} // namespace deploy::runtime
