// The encodings of descriptors and tasks. Known words come from binaries that mlir-aie built.
#include "xdna/array/Descriptor.h"

#include "support/Error.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace deploy::xdna {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr std::array kKinds = {TileKind::Shim, TileKind::Memory, TileKind::Core};

/// Every field at the limit that TileLimits states.
Descriptor largest(TileKind kind) {
  const TileLimits &most = limits(kind);
  Descriptor descriptor = {
      .address = kind == TileKind::Shim ? (uint64_t{1} << 48) - 4
                                        : most.ownMemoryAddress + most.memoryBytes - 4,
      .lengthWords = most.maxLengthWords,
      .iteration = {kMaxIterationSize, most.maxStepWords, kMaxIterationSize - 1},
      .acquire = LockAction{most.ownLockId + most.locks - 1, -kMaxLockValue},
      .release = LockAction{most.ownLockId + 1, kMaxLockValue},
      .next = most.descriptors - 1,
      .packet = PacketHeader{31, 7}};
  for (int d = 0; d + 1 < most.dimensions; ++d)
    descriptor.dimensions[d] = {most.maxDimensionSize, most.maxStepWords, most.maxPadding[d],
                                most.maxPadding[d]};
  descriptor.dimensions[most.dimensions - 1].stepWords = most.maxStepWords;
  return descriptor;
}

TEST(Descriptor, EncodesAsMlirAieDoes) {
  EXPECT_THAT(encode(TileKind::Shim, Descriptor{.address = 0x10000,
                                                .lengthWords = 128,
                                                .dimensions = {{{2, 1}, {8, 512}, {0, 2}}},
                                                .iteration = {4, 4096}}),
              ElementsAre(0x80, 0x10000, 0, 0x200000, 0xC08001FF, 0x2000001, 0x300FFF, 0x2000000));
  EXPECT_THAT(encode(TileKind::Memory, Descriptor{.address = 0x90000,
                                                  .lengthWords = 512,
                                                  .acquire = LockAction{68, -1},
                                                  .release = LockAction{69, 1},
                                                  .next = 1}),
              ElementsAre(0x200, 0x1A4000, 0, 0, 0, 0, 0, 0x8145FF44));
  EXPECT_THAT(encode(TileKind::Core, Descriptor{.address = 0x6000,
                                                .lengthWords = 2048,
                                                .acquire = LockAction{2, -1},
                                                .release = LockAction{3, 1},
                                                .next = 3}),
              ElementsAre(0x6000800, 0, 0, 0, 0, 0x1E047FE2));
}

TEST(Descriptor, RoundTripsAtTheLimits) {
  for (const TileKind kind : kKinds)
    for (const Descriptor &descriptor : {Descriptor{}, largest(kind)})
      EXPECT_EQ(decodeDescriptor(kind, encode(kind, descriptor)), descriptor) << toString(kind);
}

TEST(Descriptor, RefusesOneMoreThanEachLimit) {
  for (const TileKind kind : kKinds) {
    Descriptor descriptor = largest(kind);
    const auto expectRefusal = [&](auto &field) {
      ++field;
      EXPECT_THROW(encode(kind, descriptor), InputError) << toString(descriptor);
      --field;
    };
    for (Dimension &dimension : descriptor.dimensions)
      for (uint32_t *field :
           {&dimension.size, &dimension.stepWords, &dimension.padBefore, &dimension.padAfter})
        expectRefusal(*field);
    expectRefusal(descriptor.address);
    expectRefusal(descriptor.iteration.size);
    expectRefusal(descriptor.iteration.stepWords);
    expectRefusal(descriptor.iteration.current);
    expectRefusal(descriptor.release.emplace(0, kMaxLockValue).value);
    expectRefusal(descriptor.next.emplace(limits(kind).descriptors - 1));
    if (kind != TileKind::Shim)
      expectRefusal(descriptor.lengthWords);
  }
}

TEST(Descriptor, SaysWhichFieldDoesNotFit) {
  EXPECT_EQ(whyNotEncodable(TileKind::Core, {.dimensions = {{{4, 1}, {4, 0}}}}),
            "a core tile descriptor's D1 step is 0, outside 1 to 8192");
  EXPECT_THAT(whyNotEncodable(TileKind::Core, {.address = 0x10000}),
              Optional(HasSubstr("address")));
  EXPECT_EQ(whyNotEncodable(TileKind::Core, {}), std::nullopt);
}

TEST(Task, EncodesRunsMinusOne) {
  EXPECT_EQ(encode(TileKind::Shim, Task{1, 8, true}), 0x80070001);
  const Task longest = {47, kMaxTaskRuns, false};
  EXPECT_EQ(decodeTask(TileKind::Memory, encode(TileKind::Memory, longest)), longest);
  EXPECT_THROW(encode(TileKind::Core, longest), InputError);
  EXPECT_THROW(encode(TileKind::Core, Task{0, 0}), InputError);
  EXPECT_THROW(encode(TileKind::Core, Task{0, kMaxTaskRuns + 1}), InputError);
}

} // namespace
} // namespace deploy::xdna
