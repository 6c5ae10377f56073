// A core's state, and the micro-operations into which its program is translated.
#pragma once

#include "emulator/core/Core.h"
#include "emulator/core/ProgramFault.h"

#include <array>
#include <optional>

namespace deploy::emulator {

struct Action;
struct Machine;
struct MicroOp;

/// Where a value lies in Machine::state, in words. Registers, constants and the latches that hold
/// values in flight all have a place, so an operation does not care which of them it is given.
using Place = uint16_t;
inline constexpr uint32_t kWordBytes = 4;

using Handler = void (*)(Machine &, const MicroOp &);

struct MicroOp {
  static constexpr int kMaxOperands = 8;

  Handler run = nullptr;
  const Action *action = nullptr;
  std::array<Place, kMaxOperands> operands{}; ///< The outputs, then the inputs.
};

/// Pointers, modifiers and program addresses have 20 bits.
inline constexpr uint32_t kAddressMask = (1 << 20) - 1;

struct Machine {
  // The map of `state`, in bytes.
  static constexpr uint32_t kRegisterBytes = 4096;
  /// For an operand that is put together from a register and a bypass.
  static constexpr uint32_t kScratch = kRegisterBytes;
  /// Each bundle in flight keeps its latches in a frame. The odd size spreads them over the cache.
  static constexpr uint32_t kFrames = kScratch + 2048;
  static constexpr uint32_t kFrameBytes = 49 * 64;
  static constexpr uint32_t kFrameCount = 28;
  static constexpr uint32_t kConstants = kFrames + kFrameCount * kFrameBytes;
  /// The second half mirrors the first, with a bit set for each bit that is undefined.
  static constexpr uint32_t kShadow = 128 * 1024;
  static constexpr Place kShadowPlace = kShadow / kWordBytes;

  /// The core sees a memory at each multiple of 64 KB from 0x40000 to 0x70000.
  static constexpr uint32_t kWindows = (kAddressMask + 1) / DataMemory::kBytes;
  static constexpr uint32_t kOwnWindow = 7;

  struct PendingRequest {
    CoreRequest request;
    uint32_t *result = nullptr;
  };

  /// The running block ends before this micro-operation.
  const MicroOp *stop = nullptr;
  std::array<DataMemory *, kWindows> windows{};
  /// Accesses so far, by address / DataMemory::kBankBytes.
  std::array<uint64_t, kWindows * DataMemory::kBanks> bankAccesses{};
  CoreCounters counters;

  /// Set by a branch that is taken, until its delay slots have passed.
  std::optional<uint32_t> branchTarget;
  std::vector<PendingRequest> requests;

  /// Whether shadows are being kept up. If not, every latch and each register in use is defined.
  bool tracking = false;
  /// Which bytes of the next store are undefined.
  uint64_t undefinedToStore = 0;

  alignas(64) std::array<uint8_t, 2 * kShadow> state{};

  uint8_t *bytes(Place place) { return state.data() + size_t{place} * kWordBytes; }
  uint8_t *shadow(Place place) { return bytes(place) + kShadow; }
  template <typename T>
  T &at(Place place) {
    return *reinterpret_cast<T *>(bytes(place));
  }
  template <typename T>
  T &shadowAt(Place place) {
    return *reinterpret_cast<T *>(shadow(place));
  }
};

} // namespace deploy::emulator
