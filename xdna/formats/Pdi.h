// The programmable device image (PDI): boot headers around one CDO.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace deploy::xdna {

bool isPdi(std::span<const uint8_t> bytes);

/// Wraps the bytes of a CDO.
std::vector<uint8_t> writePdi(std::span<const uint8_t> cdo);

/// The bytes of the CDO within `pdi`. Throws InputError on anything malformed.
std::span<const uint8_t> readPdi(std::span<const uint8_t> pdi);

} // namespace deploy::xdna
