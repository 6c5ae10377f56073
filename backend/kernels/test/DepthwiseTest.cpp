// kernel.depthwise on the emulated core.
#include "backend/kernels/test/ScriptRunner.h"

#include <gtest/gtest.h>

#include <format>
#include <random>

namespace deploy::backend {
namespace {

struct Shape {
  int64_t rows, columns, windowRows, windowColumns, lanes, stride;
};

constexpr int64_t kPartBytes = 0x2800, kFirstPart = 0x1000, kResult = 0xC000;

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> fillPart(ScriptRunner &runner, int64_t address, std::mt19937 &random) {
  std::vector<float> values(kPartBytes / 2);
  std::vector<uint16_t> bits;
  for (float &value : values) {
    value = float(int(random() % 31) - 15);
    bits.push_back(std::bit_cast<uint32_t>(value) >> 16);
  }
  runner.core().write(address, std::span(reinterpret_cast<uint8_t *>(bits.data()), kPartBytes));
  return values;
}

void check(ScriptRunner &runner, size_t pixelParts, size_t weightParts, const Shape &shape) {
  std::mt19937 random(1);
  auto [rows, columns, windowRows, windowColumns, lanes, stride] = shape;
  int64_t pixel = 2 * lanes, line = ((columns - 1) * stride + windowColumns) * pixel;
  kernel::Call call{.sizes = {columns, windowColumns, lanes}};
  call.outerSizes = {rows, windowRows};
  std::vector<std::vector<float>> parts;
  for (size_t part = 0; part < pixelParts + weightParts; ++part) {
    kernel::CallOperand &operand = call.operands.emplace_back();
    operand.address = kFirstPart + int64_t(part) * kPartBytes;
    operand.strides = {part < pixelParts ? stride * pixel : 0, pixel};
    operand.outerStrides = {stride * line, line};
    parts.push_back(fillPart(runner, operand.address, random));
  }
  call.operands.push_back({kResult, {2 * pixel, 0}});
  call.operands.back().outerStrides = {2 * pixel * columns, 0};
  runner.call("kernel", call);

  std::vector<float> expected(rows * columns * lanes);
  for (auto [index, sum] : llvm::enumerate(expected)) {
    int64_t lane = int64_t(index) % lanes, place = int64_t(index) / lanes;
    for (int64_t tap = 0; tap < windowRows * windowColumns; ++tap) {
      int64_t at = (place / columns * stride + tap / windowColumns) * line / 2 +
                   (place % columns * stride + tap % windowColumns) * lanes;
      for (size_t x = 0; x < pixelParts; ++x)
        for (size_t w = 0; w < weightParts && x + w < 2; ++w)
          sum += parts[x][at + lane] * parts[pixelParts + w][tap * lanes + lane];
    }
  }
  EXPECT_EQ(runner.core().read<float>(kResult, expected.size()), expected);
}

TEST(Depthwise, SumsEachWindow) {
  for (size_t pixelParts : {1, 2}) {
    for (size_t weightParts : {1, 2}) {
      const std::string kernel =
          std::format("kernel.depthwise @kernel {} {}", pixelParts == 2 ? "split_pixels" : "",
                      weightParts == 2 ? "split_weights" : "");
      SCOPED_TRACE(kernel);
      ScriptRunner runner(kernel);
      for (const Shape &shape : {Shape{3, 8, 3, 3, 64, 1}, Shape{2, 4, 5, 2, 32, 2},
                                 Shape{1, 12, 1, 7, 96, 1}, Shape{4, 4, 2, 1, 32, 3}})
        check(runner, pixelParts, weightParts, shape);
    }
  }
}

} // namespace
} // namespace deploy::backend
