// Runs the probes on a device, and compares each with the emulator.
#include "runtime/selftest/SelfTest.h"

#include "runtime/Drivers.h"
#include "runtime/Stopwatch.h"
#include "xdna/array/CostsFile.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>

namespace deploy::selftest {
namespace {

/// The NPU suspends after five (amd/xdna-driver, drivers/accel/amdxdna/amdxdna_pm.c).
constexpr std::chrono::seconds kIdleTime{6};
/// A timing probe differs if it takes this many times its estimate with the slow costs.
constexpr double kTimeTolerance = 1.25;

/// A trial on a device.
class Loaded {
public:
  Loaded(runtime::Driver &driver, const Trial &trial)
      : trial(trial), design(driver.load(trial.xclbin, trial.streams)) {
    for (const Bytes &contents : trial.buffers)
      arguments.push_back(buffers.emplace_back(driver.allocate(contents.size())).get());
    reset();
  }

  void reset() {
    for (size_t index = 0; index < buffers.size(); ++index) {
      std::ranges::copy(trial.buffers[index], buffers[index]->bytes().begin());
      buffers[index]->syncToDevice(0, trial.buffers[index].size());
    }
  }
  double dispatch(size_t stream = 0) { return design->dispatch(stream, arguments); }
  void rewriteAs(const Bytes &other) {
    for (size_t at = 0; at < other.size(); at += sizeof(uint32_t)) {
      uint32_t word = 0;
      std::memcpy(&word, &other[at], sizeof word);
      if (std::memcmp(&word, &trial.streams[0][at], sizeof word) != 0)
        design->rewrite(0, at, word);
    }
  }
  std::span<const uint8_t> read(size_t buffer) {
    buffers[buffer]->syncFromDevice(0, trial.buffers[buffer].size());
    return buffers[buffer]->bytes();
  }

private:
  const Trial &trial;
  std::unique_ptr<runtime::Design> design;
  std::vector<std::unique_ptr<runtime::DeviceBuffer>> buffers;
  std::vector<runtime::DeviceBuffer *> arguments;
};

Sample sampleOf(const Record &record, std::span<const uint8_t> actual,
                std::span<const uint8_t> expected) {
  actual = actual.subspan(record.offset, record.bytes);
  expected = expected.subspan(record.offset, record.bytes);
  Sample sample = {record.name, {actual.begin(), actual.end()}, {}, record.isSpecial};
  if (!std::ranges::equal(actual, expected))
    sample.expected.assign(expected.begin(), expected.end());
  return sample;
}

/// Notes where a buffer first differs, and what it holds there.
void noteDifference(size_t buffer, std::span<const uint8_t> actual,
                    std::span<const uint8_t> expected, std::span<const Record> records,
                    Outcome &outcome) {
  constexpr size_t kShownBytes = 256;
  const size_t at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  if (at == actual.size())
    return;
  size_t wrong = 0, unwritten = 0;
  for (size_t index = at; index < actual.size(); ++index) {
    wrong += size_t{actual[index] != expected[index]};
    unwritten += size_t{actual[index] != expected[index] && actual[index] == kPoisonByte};
  }
  const auto record =
      std::ranges::find_if(records, [&](const Record &one) { return at - one.offset < one.bytes; });
  const std::string place =
      record != records.end() ? record->name : std::format("buffer {}, from byte {}", buffer, at);
  if (record == records.end())
    outcome.samples.push_back(
        sampleOf({place, at, std::min(kShownBytes, actual.size() - at)}, actual, expected));
  if (std::exchange(outcome.kind, Outcome::Kind::Differs) == Outcome::Kind::Passed)
    outcome.detail = std::format("{} of {} bytes {}, first in {}", wrong, actual.size(),
                                 unwritten == wrong ? "were never written" : "differ", place);
}

double estimate(const Trial &trial, const xdna::Costs &costs) {
  const std::shared_ptr<runtime::Driver> emulator =
      runtime::openEmulator({.timeoutMicroseconds = INFINITY, .costs = costs});
  return Loaded(*emulator, trial).dispatch();
}

/// Moves one cost until the emulator takes the given time, by the secant method. A rate is sought
/// as its inverse, on which time depends linearly.
void fit(xdna::Costs &costs, double xdna::Costs::*member, const Trial &trial, double microseconds) {
  constexpr int kMostSteps = 5;
  constexpr double kCloseEnough = 0.002, kFirstStep = 1.25;
  const xdna::CostField &field =
      *std::ranges::find(xdna::costFields(), member, &xdna::CostField::member);
  const bool isRate = field.name.find("_per_") != std::string_view::npos;
  const auto linear = [&](double value) { return isRate ? 1 / value : value; };
  double lastCost = 0, lastError = 0;
  for (int step = 0; step < kMostSteps; ++step) {
    const double cost = linear(costs.*member), error = estimate(trial, costs) - microseconds;
    if (step > 0 && error == lastError)
      costs.*member = linear(lastCost); // The time does not depend on this cost here.
    if (std::abs(error) <= kCloseEnough * microseconds || (step > 0 && error == lastError))
      return;
    const double next = step == 0 ? cost * (error < 0 ? kFirstStep : 1 / kFirstStep)
                                  : cost - error * (cost - lastCost) / (error - lastError);
    costs.*member =
        std::clamp(isRate && next <= 0 ? field.most : linear(next), field.least, field.most);
    std::tie(lastCost, lastError) = std::pair(cost, error);
  }
}

} // namespace

bool Outcome::differsOnlyInSpecialValues() const {
  return kind == Kind::Differs && probe->rung != Rung::Timing &&
         std::ranges::all_of(samples, [](const Sample &sample) {
           return sample.isSpecial || sample.expected.empty();
         });
}

void Tester::compare(const Trial &trial, Outcome &outcome) {
  const std::shared_ptr<runtime::Driver> emulator = runtime::openEmulator({});
  Loaded actual(driver, trial), expected(*emulator, trial);
  for (const Action &action : trial.actions) {
    if (action.kind == Action::Kind::Interlude) {
      Loaded(driver, transferProbes().front().build()).dispatch();
      continue;
    }
    if (action.kind == Action::Kind::Rewrite) {
      for (Loaded *side : {&actual, &expected})
        side->rewriteAs(trial.streams[action.stream]);
      continue;
    }
    if (action.kind == Action::Kind::Idle) {
      if (!driver.estimatesTime)
        std::this_thread::sleep_for(kIdleTime);
      continue;
    }
    for (Loaded *side : {&actual, &expected}) {
      side->reset();
      side->dispatch(action.stream);
    }
    for (size_t buffer = 0; buffer < trial.buffers.size(); ++buffer)
      noteDifference(buffer, actual.read(buffer), expected.read(buffer),
                     buffer == kOutputBuffer ? trial.records : std::span<const Record>(), outcome);
    for (const Record &record : trial.records)
      if (Sample sample =
              sampleOf(record, actual.read(kOutputBuffer), expected.read(kOutputBuffer));
          outcome.probe->reportsBits || !sample.expected.empty())
        outcome.samples.push_back(std::move(sample));
  }
}

void Tester::time(const Trial &trial, Outcome &outcome) {
  // The NPU slows down again while the emulator works, so it is warmed for each probe.
  constexpr double kRewarmMicroseconds = 5e5;
  constexpr size_t kRuns = 31;
  std::vector<double> times(driver.estimatesTime ? 1 : kRuns);
  {
    Loaded loaded(driver, trial);
    const double warmUp = driver.estimatesTime ? 0
                          : timedProbes == 0   ? runtime::kWarmUpMicroseconds
                                               : kRewarmMicroseconds;
    for (const runtime::Stopwatch warming; warming.microseconds() < warmUp;)
      loaded.dispatch();
    std::ranges::generate(times, [&] { return loaded.dispatch(); });
  }
  std::ranges::sort(times);
  outcome.microseconds = times[times.size() / 2];
  outcome.typicalMicroseconds = estimate(trial, xdna::kTypicalCosts);
  outcome.slowMicroseconds = estimate(trial, xdna::kSlowCosts);
  fit(costs, outcome.probe->cost, trial, outcome.microseconds);
  ++timedProbes;
  if (outcome.microseconds > kTimeTolerance * outcome.slowMicroseconds) {
    outcome.kind = Outcome::Kind::Differs;
    outcome.detail =
        std::format("it takes {:.0f} us, where the estimates are {:.0f} to {:.0f}",
                    outcome.microseconds, outcome.typicalMicroseconds, outcome.slowMicroseconds);
  }
}

Outcome Tester::run(const Probe &probe) {
  Outcome outcome{&probe};
  const Trial trial = probe.build();
  try {
    if (probe.cost)
      time(trial, outcome);
    else
      compare(trial, outcome);
  } catch (const DeviceError &error) {
    const auto *dispatch = dynamic_cast<const runtime::DispatchError *>(&error);
    outcome.kind = dispatch && dispatch->hung ? Outcome::Kind::Hung : Outcome::Kind::Failed;
    outcome.detail = error.what();
  }
  return outcome;
}

std::optional<xdna::Costs> Tester::fittedCosts() const {
  return timedProbes == timingProbes().size() ? std::optional(costs) : std::nullopt;
}

} // namespace deploy::selftest
