// Leaving and taking the GIL, in a way that survives the interpreter's exit under a daemon thread.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <thread>
#include <unistd.h>

namespace deploy::python {

/// Calls `action`, which takes the GIL or runs Python code. While Python exits, it ends a thread
/// that does so by unwinding its stack, which aborts in a destructor. Such a thread sleeps here
/// instead, as it does by itself from Python 3.14 on. `action` must not throw.
template <typename Action>
[[gnu::noinline]] void sleepingIfPythonExits(Action action) {
  struct Sleeper {
    bool isUnwinding = true;
    ~Sleeper() {
      while (isUnwinding)
        pause();
    }
  } sleeper;
  action();
  sleeper.isUnwinding = false;
}

/// While it lives, this thread does not hold the GIL.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) { ++threads; }
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() {
    --threads;
    sleepingIfPythonExits([this] { PyEval_RestoreThread(state); });
  }

  /// Calls `action` with the GIL, from a thread that is within a WithoutGil. It must not throw.
  template <typename Action>
  static void callPython(Action action) {
    --threads;
    sleepingIfPythonExits([&] {
      if (hasPythonEnded)
        return;
      pybind11::gil_scoped_acquire acquire;
      sleepingIfPythonExits(action);
    });
    ++threads;
  }

  /// Whether work should stop, because the process is about to destroy its static objects.
  static bool isProcessExiting() { return hasPythonEnded; }

  /// Makes the process wait for that work to stop.
  static void awaitThreadsAtExit() {
    pthread_atfork(nullptr, nullptr, [] { threads = 0; }); // A child has none of them.
    Py_AtExit([] {
      constexpr int kMostMilliseconds = 5000;
      hasPythonEnded = true;
      for (int waited = 0; threads > 0 && waited < kMostMilliseconds; ++waited)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  }

private:
  static inline std::atomic<int> threads = 0;
  static inline std::atomic<bool> hasPythonEnded = false;

  PyThreadState *state;
};

} // namespace deploy::python
