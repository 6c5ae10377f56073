// What an instruction does in one cycle of the pipeline, and how a C++ function becomes that.
#include "emulator/core/Action.h"

#include <cstdlib>
#include <cstring>

namespace deploy::emulator {
namespace {

template <size_t Bytes>
void copy(Raw<Bytes> &to, const Raw<Bytes> &from) {
  // In pieces, since a compiler calls the library for a longer move that may overlap.
  constexpr size_t kPiece = std::min<size_t>(Bytes, 32);
  for (size_t i = 0; i < Bytes; i += kPiece)
    std::memmove(&to[i], &from[i], kPiece);
}

template <size_t Bytes>
Function copyFunctionFrom(uint32_t bytes) {
  if (bytes == Bytes)
    return vectorised<copy<Bytes>>();
  if constexpr (Bytes < 256)
    return copyFunctionFrom<2 * Bytes>(bytes);
  fail("the emulator cannot move {} bytes at once", bytes);
}

} // namespace

bool useAvx2() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && !std::getenv("DEPLOY_NO_AVX2");
#else
  return false;
#endif
}

Function copyFunction(uint32_t bytes) { return copyFunctionFrom<kWordBytes>(bytes); }

} // namespace deploy::emulator
