// Lets whoever starts long work stop it, with no argument passed down to the loops that do it.
#pragma once

#include <chrono>
#include <functional>
#include <stdexcept>

namespace deploy {

/// The work was stopped on request. It is not an Error: nothing is wrong.
class Interrupted : public std::runtime_error {
public:
  Interrupted() : std::runtime_error("interrupted") {}
};

/// Whether a scope of this thread wants the work to stop. It costs a few nanoseconds, and once true
/// it stays so until that scope ends. For code that cannot throw, such as a pass.
bool isInterrupted();

inline void throwIfInterrupted() {
  if (isInterrupted())
    throw Interrupted();
}

/// While it lives, long work on this thread calls `wantsStop` now and then. That must not throw.
/// Scopes nest.
class InterruptScope {
public:
  /// The least time between two calls.
  static constexpr std::chrono::milliseconds kInterval{50};

  explicit InterruptScope(std::function<bool()> wantsStop);
  InterruptScope(const InterruptScope &) = delete;
  InterruptScope &operator=(const InterruptScope &) = delete;
  ~InterruptScope();

private:
  friend bool isInterrupted();
  bool poll(std::chrono::nanoseconds now);

  std::function<bool()> wantsStop;
  InterruptScope *outer;
  std::chrono::nanoseconds nextCall;
  bool hasStopped = false;
};

} // namespace deploy
