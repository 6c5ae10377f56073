// Switch settings and register names. Known words come from binaries that mlir-aie built.
#include "support/Error.h"
#include "xdna/array/RegisterDecoder.h"
#include "xdna/array/Switch.h"

#include <gtest/gtest.h>

namespace deploy::xdna {
namespace {

using Writes = std::vector<RegisterWrite>;
using enum PortKind;

TEST(Switch, ConnectsAsMlirAieDoes) {
  EXPECT_EQ(circuitConnection(shimTile(0), dmaPort(TileKind::Shim, mm2s(1)), {North, 2}),
            (Writes{{0x3F038, 0x80000009}, {0x3F124, 0x80000000}}));
  EXPECT_EQ(circuitConnection(memoryTile(0), {North, 1}, {South, 1}),
            (Writes{{0x1B0020, 0x8000000E}, {0x1B0138, 0x80000000}}));
  EXPECT_EQ(circuitConnection(coreTile(0, 0), {South, 1}, {Dma, 0}),
            (Writes{{0x23F004, 0x80000006}, {0x23F118, 0x80000000}}));
  EXPECT_EQ(shimDmaConnection(0, mm2s(1)), (RegisterWrite{0x1F000, 0x4000, 0xC000}));
  EXPECT_EQ(shimDmaConnection(1, s2mm(0)), (RegisterWrite{0x201F004, 0x10, 0x30}));
}

TEST(Switch, RoutesTokensAsMlirAieDoes) {
  const Writes route = tokenRoute(0);
  ASSERT_EQ(route, (Writes{{0x3F008, 0xC0000045}, {0x3F100, 0xC0000000}, {0x3F200, 0x0F1F0135}}));
  EXPECT_EQ(tokenController(0, s2mm(1)), (RegisterWrite{0x1D208, 0xF00, 0x1F00}));
  EXPECT_TRUE(routesPacket(route[2].value, route[0].value, kTokenPacketId));
  EXPECT_FALSE(routesPacket(route[2].value, route[0].value, 0));
}

TEST(Switch, RefusesPathsThatDoNotExist) {
  EXPECT_THROW(circuitConnection(memoryTile(0), {South, 0}, {North, 1}), InputError);
  EXPECT_THROW(circuitConnection(memoryTile(0), {Dma, 0}, {East, 0}), InputError);
  EXPECT_THROW(circuitConnection(coreTile(0, 0), {Dma, 0}, {South, 4}), InputError);
  EXPECT_TRUE(canConnect(TileKind::Core, {South, 0}, {North, 1}));
}

TEST(Switch, EveryMasterMeetsASlaveOfItsNeighbour) {
  for (int row = 0; row < kRows; ++row) {
    const TileId tile = {1, row};
    for (int number = 0; number < portCount(tile.kind(), PortRole::Master); ++number) {
      const Port port = portWithNumber(tile.kind(), PortRole::Master, number).value_or(Port{});
      EXPECT_EQ(portNumber(tile.kind(), PortRole::Master, port), number);
      if (const auto slave = downstreamSlave({tile, port}))
        EXPECT_TRUE(portNumber(slave->tile.kind(), PortRole::Slave, slave->port));
    }
  }
}

TEST(RegisterDecoder, NamesRegisters) {
  EXPECT_EQ(describeAddress(0x201D21C), "shim (1,0) MM2S 1 queue");
  EXPECT_EQ(describeAddress(0x1A0694), "memory tile (0,1) MM2S 5 status");
  EXPECT_EQ(describeAddress(0x1A05E4), "memory tile (0,1) descriptor 47 word 1");
  EXPECT_EQ(describeAddress(0xE51F0F0), "core tile (7,5) lock 15");
  EXPECT_EQ(describeAddress(0x23F118), "core tile (0,2) slave south 1");
  EXPECT_EQ(describeAddress(0x21D018), "core tile (0,2) register 0x1d018");
  EXPECT_EQ(describeAddress(0x600000), "address 0x600000");
}

} // namespace
} // namespace deploy::xdna
