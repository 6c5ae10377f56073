// The code size and the cycles of typical maps. It prints the table of docs/kernels.md.
#include "backend/kernels/test/MapRunner.h"

#include <gtest/gtest.h>

#include <iostream>

namespace deploy::backend {
namespace {

using enum kernel::Storage;
using kernel::Combiner;
using kernel::MapKind;

struct Case {
  const char *name;
  int64_t maxBytes;
  emulator::Cycle maxCycles;
  MapSpec spec;
};

const char *const kFloatCopy = "%y = arith.bitcast %a : f32 to f32";
const char *const kShiftedExp = "%d = arith.subf %a, %b : f32\n %y = math.exp %d : f32";

std::vector<Case> cases() {
  return {
      {"convert", 350, 300, {{{F32}}, BF16, kFloatCopy}},
      {"add", 400, 300, {{{BF16}, {BF16}}, BF16, "%y = arith.addf %a, %b : f32"}},
      {"bias_relu",
       450,
       500,
       {{{F32}, {F32}},
        BF16,
        "%z = arith.constant 0.0 : f32\n %s = arith.addf %a, %b : f32\n"
        "%y = arith.maximumf %s, %z : f32"}},
      {"bias_gelu",
       1250,
       3700,
       {{{F32}, {F32}}, BF16, "%s = arith.addf %a, %b : f32\n %y = kernel.gelu %s"}},
      {"row_sum", 500, 2000, {{{BF16}}, F32, kFloatCopy, MapKind::ReduceLanes}},
      {"row_max", 450, 1400, {{{BF16}}, F32, kFloatCopy, MapKind::ReduceLanes, Combiner::Max}},
      {"row_max_f32", 500, 2100, {{{F32}}, F32, kFloatCopy, MapKind::ReduceLanes, Combiner::Max}},
      {"row_variance",
       700,
       2500,
       {{{BF16}, {F32, true}},
        F32,
        "%d = arith.subf %a, %b : f32\n %y = arith.mulf %d, %d : f32",
        MapKind::ReduceLanes}},
      {"normalise",
       900,
       1700,
       {{{BF16}, {F32, true}, {F32, true}, {F32}, {F32}},
        BF16,
        "%m = arith.subf %a, %b : f32\n %n = arith.mulf %m, %c fastmath<ninf> : f32\n"
        "%g = arith.mulf %n, %d fastmath<ninf> : f32\n %y = arith.addf %g, %e : f32"}},
      {"shifted_exp", 1000, 1900, {{{BF16}, {F32, true}}, BF16, kShiftedExp}},
      {"row_sum_of_exp",
       1000,
       8300,
       {{{BF16}, {F32, true}}, F32, kShiftedExp, MapKind::ReduceLanes}},
      {"scale_rows",
       550,
       700,
       {{{BF16}, {F32, true}}, BF16, "%y = arith.mulf %a, %b fastmath<ninf> : f32"}},
      {"depthwise",
       400,
       600,
       {{{BF16}, {BF16}}, F32, "%y = arith.mulf %a, %b : f32", MapKind::ReduceD1}},
      {"depthwise_int8",
       450,
       1100,
       {{{U8}, {I8}}, I32, "%y = arith.muli %a, %b : i32", MapKind::ReduceD1}},
      {"requantise",
       1150,
       3200,
       {{{I32}, {I32}, {F32}, {F32}},
        I8,
        "%lo = arith.constant -128.0 : f32\n %hi = arith.constant 127.0 : f32\n"
        "%step = arith.constant 0.07 : f32\n %zero = arith.constant 39.0 : f32\n"
        "%s = arith.subi %a, %b : i32\n %f = arith.sitofp %s : i32 to f32\n"
        "%p = arith.mulf %f, %c : f32\n %t = arith.addf %p, %d : f32\n"
        "%q = arith.divf %t, %step : f32\n %r = math.roundeven %q : f32\n"
        "%z = arith.addf %r, %zero : f32\n %m = arith.maximumf %z, %lo : f32\n"
        "%u = arith.minimumf %m, %hi : f32\n %y = arith.fptosi %u : f32 to i32"}},
  };
}

/// Over dense rows of 128 lanes. The operands take the banks in turn.
emulator::Cycle cyclesOf(ScriptRunner &runner, const MapSpec &spec, int64_t rows) {
  constexpr int64_t kLanes = 128;
  std::vector<kernel::MapInput> operands = spec.inputs;
  operands.push_back({spec.result, spec.kind == MapKind::ReduceLanes});
  kernel::Call call{.sizes = {1, rows, kLanes}};
  for (auto [index, operand] : llvm::enumerate(operands)) {
    int64_t stride = operand.isScalar ? 4 : kernel::mapRowBytes(operand.storage, kLanes);
    auto address = static_cast<int64_t>(0x1000 + index % 4 * xdna::kCoreBankBytes);
    call.operands.push_back({address, {0, stride}});
  }
  return runner.call("map", call);
}

class MapCost : public testing::TestWithParam<Case> {};

TEST_P(MapCost, DoesNotGrow) {
  const Case &test = GetParam();
  ScriptRunner runner(test.spec.text());
  int64_t bytes = runner.program().kernelBytes("map");
  emulator::Cycle cycles = cyclesOf(runner, test.spec, 16);
  EXPECT_LE(bytes, test.maxBytes) << runner.program().listing();
  EXPECT_LE(cycles, test.maxCycles);
  std::cout << std::format("| {} | {} | {} | {} |\n", test.name, bytes,
                           cyclesOf(runner, test.spec, 1), cycles);
}

INSTANTIATE_TEST_SUITE_P(All, MapCost, testing::ValuesIn(cases()),
                         [](const auto &info) { return info.param.name; });

} // namespace
} // namespace deploy::backend
