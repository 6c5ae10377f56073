// Bundles to bytes and back.
#pragma once

#include "xdna/isa/Instruction.h"

#include <map>
#include <optional>

namespace deploy::xdna::isa {

inline constexpr int kMaxBundleBytes = 16;

/// One layout of a bundle. Every even length from 2 to 16 bytes has at least one.
struct BundleFormat {
  struct Field {
    Slot slot;
    int offset; ///< Of the slot's lowest bit, in the little-endian bundle.
  };
  int bytes = 0;
  std::vector<Field> fields;
  unsigned __int128 tag = 0; ///< The bits outside the fields.
};

/// All formats, shortest first.
std::span<const BundleFormat> bundleFormats();

/// The shortest format that holds the bundle and has at least `minBytes`. Not every length can hold
/// every bundle, but 16 bytes can. Throws InputError if two instructions need the same slot.
const BundleFormat &chooseFormat(const Bundle &bundle, int minBytes = 0);

/// Appends the bundle's bytes to `code`.
void encode(const Bundle &bundle, const BundleFormat &format, std::vector<uint8_t> &code);
inline void encode(const Bundle &bundle, std::vector<uint8_t> &code, int minBytes = 0) {
  encode(bundle, chooseFormat(bundle, minBytes), code);
}

/// The length of the bundle that starts with this byte.
int bundleBytes(uint8_t firstByte);

struct DecodedBundle {
  Bundle bundle;
  const BundleFormat *format = nullptr;

  int bytes() const { return format->bytes; }
};

/// Decodes the bundle at the start of `code`. Returns nothing if it is invalid or cut short.
std::optional<DecodedBundle> decode(std::span<const uint8_t> code);

/// Decodes, by address, the bundles that direct jumps and calls can reach from the entries, and
/// that a pointer loaded by movxm names. Nothing stands for a reachable bundle that is invalid.
std::map<uint32_t, std::optional<DecodedBundle>> decodeReachable(std::span<const uint8_t> program,
                                                                 std::span<const uint32_t> entries);

} // namespace deploy::xdna::isa
