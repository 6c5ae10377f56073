// Recovers what a configuration puts into the program memory of each core.
#include "xdna/formats/CorePrograms.h"

#include <cstring>

namespace deploy {

using namespace xdna;

std::map<std::vector<uint8_t>, std::vector<TileId>> corePrograms(const Cdo &cdo) {
  std::map<TileId, std::vector<uint8_t>> memories;
  auto write = [&](uint32_t address, uint32_t word) {
    uint32_t offset = offsetOf(address) - kProgramMemoryOffset;
    if (tileOf(address).kind() != TileKind::Core || offset >= kProgramMemoryBytes)
      return;
    std::vector<uint8_t> &memory = memories[tileOf(address)];
    memory.resize(std::max<size_t>(memory.size(), offset + kWordBytes));
    std::memcpy(&memory[offset], &word, kWordBytes);
  };
  for (const CdoCommand &command : cdo.commands) {
    if (const auto *single = std::get_if<Write>(&command))
      write(single->address, single->value);
    else if (const auto *block = std::get_if<BlockWrite>(&command))
      for (uint32_t index = 0; index < block->words.size(); ++index)
        write(block->address + index * kWordBytes, block->words[index]);
  }

  std::map<std::vector<uint8_t>, std::vector<TileId>> programs;
  for (const auto &[tile, memory] : memories)
    programs[memory].push_back(tile);
  return programs;
}

} // namespace deploy
