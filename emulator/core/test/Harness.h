// Short ways to run a few instructions on a lone core.
#pragma once

#include "emulator/core/LoneCore.h"

#include <cstring>
#include <map>

namespace deploy::emulator::test {

using Bytes = std::vector<uint8_t>;

template <typename T>
Bytes bytesOf(const std::vector<T> &values) {
  Bytes bytes(values.size() * sizeof(T));
  std::memcpy(bytes.data(), values.data(), bytes.size());
  return bytes;
}

/// `count` lines that each hold `bundle`.
std::string repeat(int count, std::string_view bundle = "nop");

/// A nop of 16 bytes.
inline constexpr std::string_view kLongNop = "nopa; nopb; nops; nopxm; nopv";

/// Follows each line with enough nops for it to finish.
std::string spaced(std::string_view lines);

/// A program that points p0 to p3 at the four banks, runs `body` from a 16-byte aligned address,
/// and halts.
Bytes programOf(std::string_view body);

/// The message of the fault that running the core raises, or "" if there is none.
std::string faultOf(LoneCore &core);
std::string faultOf(std::string_view body);

/// The contents of registers, by name. A short value is padded with zeros.
class Registers {
public:
  template <typename T>
  Registers &set(const std::string &name, const std::vector<T> &lanes) {
    values[name] = bytesOf(lanes);
    return *this;
  }
  Registers &set(const std::string &name, int64_t value) { return set(name, std::vector{value}); }

  /// The lowest `count` lanes.
  template <typename T>
  std::vector<T> get(const std::string &name, size_t count) const {
    std::vector<T> lanes(count);
    std::memcpy(lanes.data(), values.at(name).data(), count * sizeof(T));
    return lanes;
  }
  int32_t get(const std::string &name) const { return get<int32_t>(name, 1)[0]; }

  /// Loads these registers, runs the lines as they are, and returns the registers `wanted`. It
  /// uses p7 and r15 for that.
  Registers run(std::string_view lines, const std::vector<std::string> &wanted) const;

  bool operator==(const Registers &) const = default;

private:
  std::map<std::string, Bytes> values;
};

} // namespace deploy::emulator::test
