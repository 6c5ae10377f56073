// What holds for every probe on the emulator.
#include "emulator/Emulator.h"
#include "runtime/selftest/Probe.h"

#include <gtest/gtest.h>

namespace deploy::selftest {
namespace {

/// The output buffer after the probe's first dispatch.
Bytes outputOf(const Trial &trial, std::optional<uint64_t> jitterSeed) {
  emulator::Emulator npu({.jitterSeed = jitterSeed});
  npu.load(trial.xclbin);
  auto buffers = trial.buffers;
  npu.run(trial.streams.front(), std::vector<std::span<uint8_t>>(buffers.begin(), buffers.end()));
  return buffers[kOutputBuffer];
}

TEST(Probes, EachOverwritesItsPoisonAndRestsOnNoTiming) {
  for (const Probe &probe : allProbes()) {
    if (probe.rung == Rung::Launch || probe.rung == Rung::Timing)
      continue;
    SCOPED_TRACE(probe.name);
    const Trial trial = probe.build();
    const Bytes &poison = trial.buffers[kOutputBuffer];
    ASSERT_EQ(poison, Bytes(poison.size(), kPoisonByte));
    const Bytes output = outputOf(trial, std::nullopt);
    EXPECT_NE(output, poison);
    EXPECT_EQ(output, outputOf(trial, 1));
    // The core's memory comes back whole, so an instruction must have changed its part of it.
    for (const Record &record : trial.records)
      EXPECT_FALSE(std::ranges::equal(
          std::span(output).subspan(record.offset, record.bytes),
          std::span(trial.buffers[kInputBuffer]).subspan(record.offset, record.bytes)))
          << record.name;
  }
}

} // namespace
} // namespace deploy::selftest
