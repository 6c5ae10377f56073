// The event-driven clock. It jumps from one event to the next, so idle time costs nothing.
#pragma once

#include "emulator/core/DataMemory.h"

#include <queue>
#include <vector>

namespace deploy::emulator {

/// A part of the array that acts by itself. It has at most one event pending.
class Actor {
public:
  Actor() = default;
  Actor(const Actor &) = delete;
  Actor &operator=(const Actor &) = delete;
  virtual ~Actor() = default;

  virtual void act() = 0;

private:
  friend class Scheduler;
  /// The number of the pending event, or 0.
  uint64_t pendingEvent = 0;
};

/// Events at the same time run in the order of their scheduling, so that runs repeat exactly.
class Scheduler {
public:
  Cycle now() const { return time; }
  bool idle() const { return events.empty(); }
  /// Requires !idle().
  Cycle nextTime() const { return events.top().time; }

  /// Does nothing if the actor has an event pending: it will look around then.
  void wake(Actor &actor, Cycle delay = 0) {
    if (actor.pendingEvent != 0)
      return;
    actor.pendingEvent = ++eventCount;
    events.push({time + delay, eventCount, &actor});
  }
  static void cancel(Actor &actor) { actor.pendingEvent = 0; }

  /// Runs every event up to and including `end`, which becomes the time.
  void runUntil(Cycle end) {
    while (!idle() && nextTime() <= end) {
      const Event event = events.top();
      events.pop();
      if (event.actor->pendingEvent != event.number)
        continue;
      time = event.time;
      event.actor->pendingEvent = 0;
      event.actor->act();
    }
    time = end;
  }

  /// Forgets all events, before their actors are destroyed.
  void clear() { events = {}; }

private:
  struct Event {
    Cycle time;
    uint64_t number;
    Actor *actor;
    bool operator>(const Event &other) const {
      return time != other.time ? time > other.time : number > other.number;
    }
  };

  std::priority_queue<Event, std::vector<Event>, std::greater<>> events;
  Cycle time = 0;
  uint64_t eventCount = 0;
};

} // namespace deploy::emulator
