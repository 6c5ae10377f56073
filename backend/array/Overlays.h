// Chooses the kernels that stay in program memory, and where the others take turns.
//
// The stream can write a kernel into a core without a reset, while the core runs its interpreter
// far enough away. It writes each core on its own, and nothing runs meanwhile. So as little is
// written as can be: the kernels that most cores use most often stay, and the rest share the top of
// the memory.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <vector>

namespace deploy::backend {

/// What one nest needs. Kernels are numbers here, and those that share their code are one.
struct KernelUse {
  llvm::SmallVector<int> kernels;
  /// As fabric::coreSet gives them.
  uint64_t cores = 0;
  /// The cores may hold any overlay before it.
  bool isFirst = false;
};

struct OverlayPlan {
  /// By kernel.
  std::vector<bool> stays;
  /// By nest: each kernel that does not stay, and its address.
  std::vector<llvm::SmallVector<std::pair<int, int64_t>>> overlays;
  /// What the stream writes for all the nests, to all cores together.
  int64_t writtenBytes = 0;
};

/// Nothing if some nest's kernels cannot be in the memory together.
std::optional<OverlayPlan> planOverlays(llvm::ArrayRef<KernelUse> nests,
                                        llvm::ArrayRef<int64_t> kernelBytes,
                                        int64_t interpreterBytes, int64_t memoryBytes);

} // namespace deploy::backend
