// The operations of a CDO and of an instruction stream. Every address is an array address.
#pragma once

#include "xdna/array/Registers.h"

#include <vector>

namespace deploy::xdna {

struct Write {
  uint32_t address = 0;
  uint32_t value = 0;
  bool operator==(const Write &) const = default;
};

/// Changes only the bits of `mask`.
struct MaskWrite {
  uint32_t address = 0;
  uint32_t value = 0;
  uint32_t mask = 0;
  bool operator==(const MaskWrite &) const = default;
};

/// Writes consecutive words: a program, data or a descriptor.
struct BlockWrite {
  uint32_t address = 0;
  std::vector<uint32_t> words;
  bool operator==(const BlockWrite &) const = default;
};

/// Reads the register until its bits under `mask` equal `value`.
struct MaskPoll {
  uint32_t address = 0;
  uint32_t value = 0;
  uint32_t mask = 0;
  bool operator==(const MaskPoll &) const = default;
};

/// Waits for one token from this channel of each tile in a rectangle that starts at `tile`.
struct WaitToken {
  TileId tile;
  Channel channel;
  int columns = 1;
  int rows = 1;
  bool operator==(const WaitToken &) const = default;
};

/// Replaces a shim descriptor's address with that of a byte in one of the dispatch's buffers.
struct AddressPatch {
  /// Of the descriptor's address word: see shimAddressOffset.
  uint32_t address = 0;
  uint32_t buffer = 0;
  uint64_t byteOffset = 0;
  bool operator==(const AddressPatch &) const = default;
};

/// Resets the array and loads a PDI that came with the stream. Only XRT's ELF flow supplies one.
struct LoadPdi {
  uint32_t id = 0;
  bool operator==(const LoadPdi &) const = default;
};

template <typename Operation>
void appendWrite(std::vector<Operation> &operations, const RegisterWrite &write) {
  if (write.mask == ~0U)
    operations.emplace_back(Write{write.address, write.value});
  else
    operations.emplace_back(MaskWrite{write.address, write.value, write.mask});
}

} // namespace deploy::xdna
