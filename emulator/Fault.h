// The exception by which the emulator reports what would hang or silently go wrong on silicon.
#pragma once

#include "support/Error.h"
#include "xdna/array/Geometry.h"

#include <optional>
#include <string>

namespace deploy::emulator {

enum class FaultKind : uint8_t {
  /// A core broke a rule of the instruction set. The message says which.
  Core,
  Deadlock,
  Timeout,
  LockOverflow,
  DescriptorInUse,
  /// A descriptor or a task that its channel cannot run.
  BadDescriptor,
  QueueFull,
  OutOfBounds,
  UnwrittenMemory,
  UnknownRegister,
  BadRoute,
  /// The dispatch ended while a transfer to or from the host's memory could still run.
  LeftRunning,
  /// A feature of the hardware that the emulator does not model.
  Unsupported,
};

/// Where a fault happened, as far as that is known.
struct FaultSite {
  std::optional<xdna::TileId> tile;
  /// An offset within the tile; for a core's fault, its program counter.
  std::optional<uint32_t> address;
  /// The index of the stream operation that started the faulty transfer, or else of the one that
  /// the command processor had reached. None while a design is being loaded.
  std::optional<size_t> operation;
};

class Fault : public DeviceError {
public:
  Fault(FaultKind kind, FaultSite site, std::string detail)
      : DeviceError("{}{}", describe(site), detail), kind(kind), site(site),
        detail(std::move(detail)) {}

  bool isHang() const { return kind == FaultKind::Deadlock || kind == FaultKind::Timeout; }

  FaultKind kind;
  FaultSite site;
  /// The message without the site.
  std::string detail;

private:
  static std::string describe(const FaultSite &site) {
    std::string text;
    const auto add = [&](const std::string &part) { text += text.empty() ? part : ", " + part; };
    if (site.tile)
      add(toString(*site.tile));
    if (site.address)
      add(std::format("address {:#x}", *site.address));
    if (site.operation)
      add(std::format("stream operation {}", *site.operation));
    return text.empty() ? text : text + ": ";
  }
};

} // namespace deploy::emulator
