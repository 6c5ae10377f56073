// The xclbin: XRT's container for a PDI and the signature of the kernel that runs streams on it.
#pragma once

#include "xdna/formats/Cdo.h"

#include <array>
#include <string_view>

namespace deploy::xdna {

/// The kernel of our xclbins and of mlir-aie's. Its arguments are the opcode, the stream, the
/// stream's length, and kMaxBuffers buffers.
inline constexpr std::string_view kKernelName = "MLIR_AIE";
/// The opcode that runs an instruction stream.
inline constexpr uint64_t kRunStreamOpcode = 3;

struct Xclbin {
  std::array<uint8_t, 16> uuid = {};
  int columns = 0;
  std::vector<uint8_t> pdi;
};

bool isXclbin(std::span<const uint8_t> bytes);

/// An xclbin for the whole array. The same PDI always gives the same bytes: the UUIDs are digests.
std::vector<uint8_t> writeXclbin(std::span<const uint8_t> pdi);
/// The same, from a configuration.
std::vector<uint8_t> writeXclbin(const Cdo &configuration);

/// Throws InputError on anything malformed.
Xclbin readXclbin(std::span<const uint8_t> bytes);

/// The configuration in an xclbin or in a bare PDI. Throws InputError on anything else.
Cdo readConfiguration(std::span<const uint8_t> design);

} // namespace deploy::xdna
