// The stream from one MM2S channel to the S2MM channels that its route reaches.
#pragma once

#include "emulator/array/DmaChannel.h"
#include "emulator/array/Switches.h"

namespace deploy::emulator {

/// Words move in bursts: as many as the sender has and every receiver takes, plus the few that the
/// switches hold. A burst's words are copied when it starts; its descriptors end when it ends.
class Circuit final : public Actor {
public:
  Circuit(Context &context, DmaChannel &sender);

  DmaChannel &sender() const { return source; }
  const Route &route() const { return currentRoute; }
  /// Whether a burst is under way.
  bool busy() const { return bursting; }

  /// Lets go of the receivers, before the switches' new routes are handed out.
  void disconnect();
  void connect(Route route, std::span<DmaChannel *const> receivers);

  /// The end of a sentence that says why the sender cannot send.
  std::string describeBackPressure() const;

private:
  struct Sink {
    DmaChannel *channel;
    /// How many of the last words sent it has not received.
    uint32_t backlog = 0;
  };

  void act() override;
  void endBurst();
  void startBurst();
  uint32_t sendableWords();

  Context &context;
  DmaChannel &source;
  Jitter jitter;
  Route currentRoute;
  std::vector<Sink> sinks;
  /// How far the sender can be ahead of a receiver.
  uint32_t capacityWords = 0;
  /// The last `capacityWords` words that were sent, then room for a burst.
  std::vector<uint32_t> words;
  bool bursting = false;
};

} // namespace deploy::emulator
