// Measures the host time that the core takes for a bundle, on loops like those of a model.
#include "emulator/core/test/Harness.h"

#include <algorithm>
#include <ctime>
#include <iostream>
#include <random>

namespace deploy::emulator::test {
namespace {

struct Workload {
  std::string name;
  std::string body;
  bool readsWrittenMemory = true;
};

/// Runs `body` in a loop of 8 trips, again and again.
Bytes loopAround(const std::string &body) {
  return programOf(std::format(R"(
      movx r0, #776; mov r1, #780
      movx r2, #60; mov r3, #52
      movx crrnd, #12
      movxm r8, #20000
      .p2align 4
    again:
      movxm ls, #first
      movxm le, #last
      movxm lc, #8
      movxm p0, #0x70000
      movxm p1, #0x74000
      movxm p2, #0x78000
      .p2align 4
    first:
      {}
      .p2align 4
    last:
      {}
      add r8, r8, #-1
      jnz r8, #again
      {})",
                               body, kLongNop, repeat(5)));
}

std::vector<Workload> workloads() {
  std::string int8;
  std::string bfp16;
  for (int i = 0; i < 36; ++i) {
    int8 += std::format("vlda x{}, [p0], #64; vldb x{}, [p1], #64; vmac dm{}, dm{}, x{}, x{}, r0\n",
                        i % 6, 6 + i % 6, i % 4, i % 4, i % 6, 6 + i % 6);
    // A kernel with four accumulators pops one block of each operand for two products.
    const std::string loads = i % 18 == 0
                                  ? "vlda.fill.512 [p0, lf0, r24]; vldb.fill.512 [p1, lf1, r25]"
                              : i % 18 <= 8 ? std::format("vlda.pop.576 ex{}, [p0, lf0, r24]; "
                                                          "vldb.pop.576 ex{}, [p1, lf1, r25]",
                                                          i % 6, 6 + i % 6)
                                            : "nopa; nopb";
    bfp16 += std::format("{}; vmac.f dm{}, dm{}, ex{}, ex{}, r1\n", loads, i % 4, i % 4, i % 6,
                         6 + i % 6);
  }
  const std::string elementwise = repeat(4, R"(
      vlda x0, [p0], #64; vconv.bf16.fp32 x2, cml0; vmul.f dm0, x0, x1, r2
      vldb x1, [p1], #64; vmax_lt.bf16 x3, r16, x2, x0; vmac.f dm1, dm0, x2, x1, r2
      vst.conv.bf16.fp32 cml1, [p2], #64; vshuffle x4, x3, x2, r3; vadd.f dm2, dm1, dm0, r2
      vadd.16 x5, x4, x3; vconv.bf16.fp32 x6, cml2)");
  const std::string pack = repeat(8, R"(
      vlda.conv.fp32.bf16 cml0, [p0], #64
      vlda.conv.fp32.bf16 cmh0, [p0], #64; vst.push.576.conv.bfp16ebs8.fp32 dm0, [p2, sf, r26])") +
                           "vst.flush.512.conv [p2, sf, r26]\n";
  const std::string requantise = repeat(16, R"(
      vlda.ups.4x dm0, s0, upssign1, [p0], #64; vadd dm1, dm0, dm0, r0
      vst.srs.4x dm1, s0, srssign1, [p2], #64)");
  const std::string scalar = repeat(12, R"(
      lda r4, [p0], #4; add r5, r5, r4
      st r5, [p2], #4; lshl r6, r5, r3; mov r7, r6)");
  return {{"int8 matrix product", int8},
          {"bfp16 matrix product", bfp16},
          {"bf16 elementwise", elementwise},
          {"bf16 to bfp16", pack},
          {"requantisation", requantise},
          {"scalar", scalar},
          {"int8 matrix product, undefined", int8, false},
          {"bfp16 matrix product, undefined", bfp16, false},
          {"bf16 elementwise, undefined", elementwise, false}};
}

void measure(const Workload &workload) {
  LoneCore core(loopAround(workload.body));
  // As floats and as exponents these bytes are all near 1.
  Bytes contents(DataMemory::kBytes);
  std::ranges::generate(contents,
                        [random = std::mt19937(1)]() mutable { return 60 + random() % 8; });
  if (workload.readsWrittenMemory)
    core.write(0, contents);
  const std::clock_t start = std::clock();
  core.run();
  const double nanoseconds = 1e9 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  std::cout << std::format("{:32} {:6.1f} ns a bundle\n", workload.name,
                           nanoseconds / static_cast<double>(core.counters().bundles));
}

} // namespace
} // namespace deploy::emulator::test

/// An argument picks the workload of that name.
int main(int argc, char **argv) try {
  for (const auto &workload : deploy::emulator::test::workloads())
    if (argc < 2 || workload.name == argv[1])
      deploy::emulator::test::measure(workload);
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
