// The register writes that set the array up: routes, locks and the cores' program.

#include "backend/array/Configuration.h"

#include "midend/array/Fabric.h"
#include "xdna/array/Router.h"

#include "llvm/Support/Endian.h"

using namespace deploy;
using namespace deploy::xdna;
namespace fabric = array::fabric;

namespace {

void forEachCore(llvm::function_ref<void(TileId)> visit) {
  for (int column : llvm::seq(kColumns))
    for (int row : llvm::seq(kCoreRows))
      visit(coreTile(column, row));
}

void addRoutes(Cdo &cdo) {
  Router router;
  auto addInput = [&](array::Port port, int column, TileId core) {
    const fabric::InputPath &path = fabric::inputPath(port);
    int track = static_cast<int>(port);
    cdo.add(router.connect(shimTile(column), path.shim, memoryTile(column), path.fill, track));
    cdo.add(router.connect(memoryTile(column), path.drain, core, fabric::coreChannel(port), track));
  };
  forEachCore([&](TileId core) {
    int row = core.row - kFirstCoreRow;
    addInput(array::Port::Row, fabric::feederOfRow(row), core);
    addInput(array::Port::Column, core.column, core);
    cdo.add(router.connect(core, fabric::coreChannel(array::Port::Output), memoryTile(core.column),
                           fabric::collectChannel(core.column, row), row));
  });
  for (int column : llvm::seq(kColumns)) {
    cdo.add(router.connect(memoryTile(column), fabric::kJoinChannel, shimTile(column),
                           fabric::kShimOutputChannel, 0));
    for (Channel channel :
         {fabric::kColumnPath.shim, fabric::kRowPath.shim, fabric::kShimOutputChannel})
      cdo.add(shimDmaConnection(column, channel));
    cdo.add(tokenRoute(column));
    if (fabric::copiesHalos(column))
      cdo.add(router.connect(memoryTile(column), fabric::kHaloSource, memoryTile(column),
                             fabric::kHaloSink, 0));
  }
}

void setLock(Cdo &cdo, TileId tile, int lock, uint32_t value) {
  cdo.add({arrayAddress(tile, lockValueOffset(tile.kind(), lock)), value});
}

/// Every slot is free. Each dispatch leaves the locks like this again.
void addMemoryTileLocks(Cdo &cdo) {
  for (int column : llvm::seq(kColumns)) {
    auto setFree = [&](fabric::LockPair locks, uint32_t slots) {
      setLock(cdo, memoryTile(column), locks.free, slots);
      setLock(cdo, memoryTile(column), locks.full, 0);
    };
    for (int row : llvm::seq(kCoreRows))
      setFree(fabric::outputLocks(row), 1);
    for (array::Port port : {array::Port::Row, array::Port::Column})
      for (int parity : {0, 1})
        setFree(fabric::ringLocks(port, parity), fabric::kRingSlots);
    for (int parity : {0, 1})
      setLock(cdo, memoryTile(column), fabric::arrivalLock(parity), 0);
  }
}

/// Sets a bit and clears it again.
void pulse(Cdo &cdo, TileId tile, uint32_t offset, uint32_t bit) {
  cdo.add({arrayAddress(tile, offset), bit, bit});
  cdo.add({arrayAddress(tile, offset), 0, bit});
}

std::vector<uint32_t> toWords(std::vector<uint8_t> code) {
  code.resize(llvm::alignTo(code.size(), kWordBytes));
  std::vector<uint32_t> words;
  for (size_t at = 0; at < code.size(); at += kWordBytes)
    words.push_back(llvm::support::endian::read32le(&code[at]));
  return words;
}

} // namespace

Cdo backend::loadOverlay(const std::vector<uint8_t> &code, uint32_t address, uint64_t cores) {
  Cdo cdo;
  forEachCore([&](TileId core) {
    if ((cores >> (kCoreRows * core.column + core.row - kFirstCoreRow) & 1) != 0)
      cdo.commands.emplace_back(
          BlockWrite{arrayAddress(core, kProgramMemoryOffset + address), toWords(code)});
  });
  return cdo;
}

Cdo backend::loadCores(const CoreProgram &program) {
  Cdo cdo;
  const auto code = program.code().begin();
  forEachCore([&](TileId core) {
    uint32_t control = arrayAddress(core, kCoreControlOffset);
    cdo.add({control, kCoreReset, kCoreReset | kCoreEnable});
    for (array::Port port : {array::Port::Row, array::Port::Column, array::Port::Output}) {
      pulse(cdo, core, channelControlOffset(TileKind::Core, fabric::coreChannel(port)),
            kChannelReset);
      setLock(cdo, core, fabric::coreLock(port), 0);
    }
    setLock(cdo, core, kernel::kPageLock, 0);
    for (auto [first, end] : program.extents())
      cdo.commands.emplace_back(BlockWrite{arrayAddress(core, kProgramMemoryOffset + first),
                                           toWords({code + first, code + end})});
    for (auto [address, value] : backend::CoreProgram::initialData(core.column))
      cdo.commands.emplace_back(BlockWrite{arrayAddress(core, address), {value}});
    cdo.add({control, 0, kCoreReset});
  });
  return cdo;
}

Cdo backend::configureArray(const CoreProgram &program) {
  Cdo cdo = loadCores(program);
  addMemoryTileLocks(cdo);
  addRoutes(cdo);
  return cdo;
}

Cdo backend::startCores() {
  Cdo cdo;
  forEachCore([&](TileId core) {
    cdo.add({arrayAddress(core, kProcessorBusOffset), kProcessorBusEnable, kProcessorBusEnable});
    cdo.add({arrayAddress(core, kCoreControlOffset), kCoreEnable, kCoreEnable});
  });
  return cdo;
}
