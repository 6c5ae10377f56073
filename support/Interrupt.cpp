// Each thread has a chain of scopes, innermost first.
#include "support/Interrupt.h"

#include <ctime>
#include <utility>

namespace deploy {

static thread_local InterruptScope *innermost = nullptr;

/// Good to a few milliseconds, and several times cheaper than steady_clock.
static std::chrono::nanoseconds coarseTime() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

InterruptScope::InterruptScope(std::function<bool()> wantsStop)
    : wantsStop(std::move(wantsStop)), outer(std::exchange(innermost, this)),
      nextCall(coarseTime() + kInterval) {}

InterruptScope::~InterruptScope() { innermost = outer; }

bool InterruptScope::poll(std::chrono::nanoseconds now) {
  if (hasStopped || now < nextCall)
    return hasStopped;
  // `wantsStop` may itself start work that polls.
  nextCall = std::chrono::nanoseconds::max();
  hasStopped = wantsStop();
  nextCall = coarseTime() + kInterval;
  return hasStopped;
}

bool isInterrupted() {
  for (InterruptScope *scope = innermost; scope; scope = scope->outer)
    if (scope->poll(coarseTime()))
      return true;
  return false;
}

} // namespace deploy
