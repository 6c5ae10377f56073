// The modes of vector instructions that several kernels use.
#pragma once

namespace deploy::backend {

/// A configuration word of the vec slot (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_vmult.h).
constexpr int kElementwiseBf16 = 60;

/// A mode of vshuffle (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_enums.h).
constexpr int kTranspose8Bit8x8 = 35;

} // namespace deploy::backend
