// Runs the probes on a device, and compares each with the emulator.
#pragma once

#include "runtime/selftest/Probe.h"

namespace deploy::selftest {

/// A record of a probe, or a stretch of a buffer, as the device left it.
struct Sample {
  std::string name;
  Bytes actual;
  /// The emulator's, if those are not the same.
  Bytes expected;
  bool isSpecial = false;
};

struct Outcome {
  enum class Kind : uint8_t { Passed, Differs, Hung, Failed };

  const Probe *probe;
  Kind kind = Kind::Passed;
  /// For any kind but Passed.
  std::string detail;
  std::vector<Sample> samples;
  /// Of a timing probe: the device's median, and the estimates with both sets of costs.
  double microseconds = 0, typicalMicroseconds = 0, slowMicroseconds = 0;

  /// After these, the NPU may be in any state.
  bool endsTheTest() const { return kind == Kind::Hung || kind == Kind::Failed; }
  /// It differs, but only for NaN, infinities and subnormal numbers.
  bool differsOnlyInSpecialValues() const;
};

class Tester {
public:
  explicit Tester(runtime::Driver &driver) : driver(driver) {}

  /// The probes must come in their order.
  Outcome run(const Probe &probe);

  /// The costs with which the emulator gives the device's times, if every timing probe has run.
  std::optional<xdna::Costs> fittedCosts() const;

private:
  void compare(const Trial &trial, Outcome &outcome);
  void time(const Trial &trial, Outcome &outcome);

  runtime::Driver &driver;
  xdna::Costs costs;
  size_t timedProbes = 0;
};

} // namespace deploy::selftest
