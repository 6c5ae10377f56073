// kernel.transpose and kernel.clear on the emulated core.
#include "backend/kernels/test/ScriptRunner.h"

#include <gtest/gtest.h>

#include <random>

namespace deploy::backend {
namespace {

using kernel::Call;
using kernel::CallOperand;

constexpr int64_t kFirstByte = 0x1000;
constexpr int64_t kMemoryBytes = 0x10000;

/// Compares all of memory above the script, so that a stray store shows.
class GridKernels : public testing::Test {
protected:
  void fill() {
    for (uint8_t &byte : memory)
      byte = static_cast<uint8_t>(random());
    runner.core().write(kFirstByte, std::span(memory).subspan(kFirstByte));
  }

  bool memoryIsAsExpected() {
    return std::ranges::equal(runner.core().read<uint8_t>(kFirstByte, kMemoryBytes - kFirstByte),
                              std::span(memory).subspan(kFirstByte));
  }

  /// Cells that do not overlap, in either order and either direction, with gaps. The grid touches
  /// the end of memory at `end`, so that a load beyond it would fault.
  CallOperand randomGrid(const Call &call, int64_t cellBytes, int64_t end) {
    CallOperand grid{.address = end - cellBytes};
    int64_t stride = cellBytes;
    size_t inner = random() % 2;
    for (size_t axis : {inner, 1 - inner}) {
      stride += 64 * int64_t(random() % 2);
      bool backwards = random() % 4 == 0;
      grid.strides[axis] = backwards ? -stride : stride;
      grid.address -= backwards ? 0 : (call.sizes[axis] - 1) * stride;
      stride *= call.sizes[axis];
    }
    return grid;
  }

  uint8_t *cell(const CallOperand &grid, int64_t index, const Call &call) {
    return &memory[grid.address + index / call.sizes[1] * grid.strides[0] +
                   index % call.sizes[1] * grid.strides[1]];
  }

  void checkTranspose(llvm::StringRef kernel, int64_t bytes, Call call) {
    fill();
    call.operands = {randomGrid(call, 64 * bytes, kMemoryBytes),
                     randomGrid(call, 64 * bytes, kMemoryBytes / 2)};
    for (int64_t block = 0; block < call.sizes[0] * call.sizes[1]; ++block)
      for (int64_t element = 0; element < 64; ++element)
        std::copy_n(cell(call.operands[0], block, call) + element * bytes, bytes,
                    cell(call.operands[1], block, call) + (element % 8 * 8 + element / 8) * bytes);
    runner.call(kernel, call);
    EXPECT_TRUE(memoryIsAsExpected())
        << kernel.str() << ", " << call.sizes[0] << " x " << call.sizes[1];
  }

  void checkClear(Call call) {
    fill();
    call.operands = {randomGrid(call, 64, kMemoryBytes)};
    call.clearMask = uint64_t(random()) << 32 | random();
    for (int64_t vector = 0; vector < call.sizes[0] * call.sizes[1]; ++vector)
      for (int byte = 0; byte < 64; ++byte)
        if ((call.clearMask >> byte & 1) != 0)
          cell(call.operands[0], vector, call)[byte] = 0;
    runner.call("clear", call);
    EXPECT_TRUE(memoryIsAsExpected()) << call.sizes[0] << " x " << call.sizes[1];
  }

  ScriptRunner runner{"kernel.transpose @t8 8 bits  kernel.transpose @t16 16 bits  "
                      "kernel.clear @clear"};
  std::vector<uint8_t> memory = std::vector<uint8_t>(kMemoryBytes);
  std::mt19937 random{1};
};

TEST_F(GridKernels, ChangeExactlyTheirCells) {
  for (int64_t rows : {1, 2, 3, 7}) {
    for (int64_t columns : {1, 2, 5, 16}) {
      Call call{.sizes = {rows, columns, 1}};
      checkTranspose("t8", 1, call);
      checkTranspose("t16", 2, call);
      checkClear(call);
    }
  }
}

TEST_F(GridKernels, TakeFewCyclesACell) {
  fill();
  constexpr emulator::Cycle kCells = 128;
  constexpr emulator::Cycle kOverhead = 40;
  Call call{.sizes = {8, 16, 1}, .operands = {{0x4000, {2048, 128}}, {0x8000, {128, 1024}}}};
  EXPECT_LE(runner.call("t8", call), kCells + kOverhead);
  EXPECT_LE(runner.call("t16", call), 3 * kCells + kOverhead);
  call.operands.pop_back();
  EXPECT_LE(runner.call("clear", call), 2 * kCells + kOverhead);
}

} // namespace
} // namespace deploy::backend
