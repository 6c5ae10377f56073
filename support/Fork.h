// What an object must know in a process that fork() has made.
#pragma once

#include "support/Error.h"

#include <atomic>
#include <memory>
#include <mutex>
#include <unistd.h>

namespace deploy {

/// A child has its parent's objects, but none of its threads, and it shares the parent's hold on a
/// device. So it must leave such things as they are: ending them would hang, or harm the parent.
class Birthplace {
public:
  bool isThisProcess() const { return getpid() == process; }

private:
  pid_t process = getpid();
};

/// An object with threads, of which each process gets a new one.
template <typename T>
class ForThisProcess {
public:
  ForThisProcess() = default;
  ForThisProcess(const ForThisProcess &) = delete;
  ForThisProcess &operator=(const ForThisProcess &) = delete;
  ~ForThisProcess() {
    if (Entry *last = entry; last->birthplace.isThisProcess())
      delete last;
  }

  T &get() {
    Entry *last = entry;
    if (!last->birthplace.isThisProcess())
      if (auto own = std::make_unique<Entry>(); entry.compare_exchange_strong(last, own.get()))
        last = own.release();
    return last->object;
  }

private:
  struct Entry {
    Birthplace birthplace;
    T object;
  };
  std::atomic<Entry *> entry = new Entry;
};

/// A mutex that a forked child does not wait for, if one of its parent's threads had it.
class Turns {
public:
  /// Throws InputError in that case, since what it guards was left half done.
  std::unique_lock<std::mutex> take() {
    std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock && holder != 0 && holder != getpid())
      throw InputError(
          "the process was forked while this session ran; open a new one in the child");
    if (!lock)
      lock.lock();
    holder = getpid();
    return lock;
  }

private:
  std::mutex mutex;
  std::atomic<pid_t> holder = 0;
};

} // namespace deploy
