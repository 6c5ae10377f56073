// A core program that drives its own DMA through the processor bus, as the compiler's do.
#pragma once

#include "runtime/selftest/Rig.h"

namespace deploy::selftest {

/// Assembly for a core's use of the bus. It takes r0 to r7, p4 and p5.
struct BusProgram {
  /// The bundles from one store to the next.
  int spacing = 8;

  std::string define(int id, const xdna::Descriptor &descriptor) const;
  std::string push(xdna::Channel channel, xdna::Task task) const;
  static std::string wait(int lock, int count = 1);

  /// For ever: receives `words`, adds `addend` to the first, and sends them back.
  std::string echo(uint32_t words, int addend) const;
  /// The same, with the adding at kOverlayAddress.
  std::string echoWithOverlay(uint32_t words, int addend) const;
};

/// Far enough from the rest of a program that the stream may write there.
constexpr uint32_t kOverlayAddress = 12 * 1024;

/// The locks that a core's two channels release.
constexpr int kReceivedLock = 0, kSentLock = 1;

} // namespace deploy::selftest
