// A waiter is only woken to try again, so a lock keeps no promises that a reset would have to undo.
#include "emulator/array/Lock.h"

#include "xdna/array/Registers.h"

namespace deploy::emulator {

bool Lock::tryAcquire(int request) {
  if (request >= 0)
    return count == request;
  if (count + request < 0)
    return false;
  set(count + request);
  return true;
}

void Lock::set(int value) {
  count = value;
  for (Actor *waiter : waiters)
    context->scheduler.wake(*waiter);
  waiters.clear();
}

void Lock::notifyOnChange(Actor &actor) {
  if (std::ranges::find(waiters, &actor) == waiters.end())
    waiters.push_back(&actor);
}

std::string Lock::describeWait(int request) const {
  return std::format("lock {} of {} to {} {}; it holds {}", index, toString(tile),
                     request < 0 ? "reach" : "equal", std::abs(int64_t{request}), count);
}

void Lock::overflow(int amount, const std::string &who) const {
  context->fault(FaultKind::LockOverflow, {tile, xdna::lockValueOffset(tile.kind(), index)},
                 "{} releases lock {} by {}, but it holds {} and its range is 0 to {}", who, index,
                 amount, count, xdna::kMaxLockValue);
}

} // namespace deploy::emulator
