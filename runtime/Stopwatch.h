// Wall time.
#pragma once

#include <chrono>

namespace deploy::runtime {

class Stopwatch {
public:
  /// Since construction.
  double microseconds() const {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
};

} // namespace deploy::runtime
