// The models of the kernels that walk rows of lanes, and what all models share.
#pragma once

#include "midend/kernel/Panels.h"
#include "midend/tiles/ir/KernelModel.h"

namespace deploy::tile {

using kernel::Call;
using kernel::kBlockSide;
using kernel::Storage;
using Calls = llvm::SmallVector<Call, 1>;
using Sizes = ArrayRef<int64_t>;
using Wanted = std::optional<std::string>;

constexpr int64_t kVectorBytes = kernel::kBlockAlignmentBytes;
inline std::array<int64_t, 2> swapped(std::array<int64_t, 2> pair) { return {pair[1], pair[0]}; }

inline Wanted unless(bool holds, const char *wanted) { return holds ? Wanted() : wanted; }

inline bool isBlocks(const Layout &layout) { return layout.encoding == Encoding::Blocks; }

std::unique_ptr<KernelModel> modelOf(kernel::MapOp op);
std::unique_ptr<KernelModel> modelOf(kernel::DepthwiseOp op);

} // namespace deploy::tile
