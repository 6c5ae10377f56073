// A counting semaphore of a tile.
#pragma once

#include "emulator/array/Context.h"

#include <vector>

namespace deploy::emulator {

class Lock {
public:
  Lock(Context &context, xdna::TileId tile, int index)
      : context(&context), tile(tile), index(index) {}

  int value() const { return count; }

  /// See xdna::LockAction for the meaning of `request`.
  bool tryAcquire(int request);
  /// Faults if the value would leave its range. Only then is `who` called, for a name.
  template <typename Who>
  void release(int amount, const Who &who) {
    if (amount < -count || amount > xdna::kMaxLockValue - count)
      overflow(amount, who());
    set(count + amount);
  }
  void set(int value);

  /// Wakes the actor once, at the next change of the value.
  void notifyOnChange(Actor &actor);

  /// For example "lock 3 of core tile (0,2) to reach 2; it holds 1".
  std::string describeWait(int request) const;

private:
  [[noreturn]] void overflow(int amount, const std::string &who) const;

  Context *context;
  xdna::TileId tile;
  int index;
  int count = 0;
  std::vector<Actor *> waiters;
};

} // namespace deploy::emulator
