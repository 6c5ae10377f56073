// Lays coded weights out as the cores want them (kernel/Codes.h).
#pragma once

#include "midend/kernel/Codes.h"
#include "midend/nn/Codes.h"

namespace deploy::tile {

int64_t codedMatrixBytes(const nn::Codes &codes, kernel::CodeFormat format);

/// `bytes` must be that many zeros.
void encodeCodedMatrix(llvm::MutableArrayRef<uint8_t> bytes, const nn::Codes &codes,
                       kernel::CodeFormat format);

} // namespace deploy::tile
