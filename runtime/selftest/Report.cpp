// What the self-test tells its user, and the file that it asks them to send.
#include "runtime/selftest/Report.h"

#include "runtime/Drivers.h"
#include "support/File.h"
#include "support/Text.h"
#include "xdna/array/CostsFile.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <ostream>
#include <sys/utsname.h>

namespace deploy::selftest {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Outcome::Kind;

std::string_view wordFor(Kind kind) {
  return kind == Kind::Passed    ? "passed"
         : kind == Kind::Differs ? "differs"
         : kind == Kind::Hung    ? "hung"
                                 : "failed";
}

std::string hex(std::span<const uint8_t> bytes) {
  std::string text;
  for (uint8_t byte : bytes)
    text += std::format("{:02x}", byte);
  return text;
}

/// Only versions: no name of the host or the user, no path and no serial number.
Json describeMachine(const runtime::Driver &driver) {
  Json machine = {{"device", driver.name}, {"time_is_estimate", driver.estimatesTime}};
  const std::vector<runtime::NpuInfo> npus = runtime::findNpus();
  for (size_t index = 0; index < npus.size(); ++index) {
    if (driver.name != runtime::npuName(index))
      continue;
    utsname system = {};
    uname(&system);
    // What follows a kernel's number is chosen by whoever built it.
    const std::string_view release = system.release;
    const std::string linuxVersion(release.substr(0, release.find_first_not_of("0123456789.")));
    const runtime::NpuInfo &npu = npus[index];
    machine.update({{"chip", npu.chip},
                    {"revision", npu.revision},
                    {"driver", npu.driver.empty() ? "that of Linux " + linuxVersion : npu.driver},
                    {"linux", linuxVersion},
                    {"firmware", npu.firmware},
                    {"xrt", runtime::loadXrtPlugin().xrtVersion()}});
  }
  return machine;
}

Json describe(const Outcome &outcome) {
  Json json = {{"rung", outcome.probe->rung},
               {"name", outcome.probe->name},
               {"result", wordFor(outcome.kind)}};
  if (!outcome.detail.empty())
    json["detail"] = outcome.detail;
  if (outcome.microseconds != 0)
    json.update({{"time_us", outcome.microseconds},
                 {"typical_us", outcome.typicalMicroseconds},
                 {"slow_us", outcome.slowMicroseconds}});
  for (const Sample &sample : outcome.samples) {
    Json &entry =
        json["samples"].emplace_back(Json{{"name", sample.name}, {"bits", hex(sample.actual)}});
    if (!sample.expected.empty())
      entry["emulator_bits"] = hex(sample.expected);
  }
  return json;
}

class Ladder {
public:
  Ladder(runtime::Driver &driver, const std::filesystem::path &file, std::ostream &out)
      : driver(driver), file(file), out(out), tester(driver) {}

  ExitStatus climb();

private:
  void runRung(std::span<const Probe> probes);
  std::string verdict() const;
  std::string advice() const;
  void save(const std::string &verdict) const;

  runtime::Driver &driver;
  const std::filesystem::path &file;
  std::ostream &out;
  Tester tester;
  std::vector<Outcome> outcomes, failures;
};

void Ladder::runRung(std::span<const Probe> probes) {
  constexpr size_t kMostShown = 8;
  const Rung rung = probes.front().rung;
  save(std::format("The test was cut short in rung {}.", int(rung)));
  out << std::format("rung {:2}  {:<30}", int(rung), titleOf(rung)) << std::flush;
  const size_t before = failures.size();
  for (const Probe &probe : probes) {
    if (const Outcome &outcome = outcomes.emplace_back(tester.run(probe));
        outcome.kind != Kind::Passed)
      failures.push_back(outcome);
    if (outcomes.back().endsTheTest())
      break;
  }
  const auto failed = std::span(failures).subspan(before);
  if (failed.empty())
    out << std::format("ok, {} probe{}\n", probes.size(), probes.size() == 1 ? "" : "s");
  else
    out << std::format("FAILED, {} of {} probes\n", failed.size(), probes.size());
  for (const Outcome &outcome : failed)
    if (size_t(&outcome - failed.data()) < kMostShown || outcome.endsTheTest())
      out << std::format("           {}: {}; {}\n", outcome.probe->name, wordFor(outcome.kind),
                         printable(outcome.detail));
}

std::string Ladder::advice() const {
  const auto all = [&](auto predicate) { return std::ranges::all_of(failures, predicate); };
  const auto isSlow = [](const Outcome &one) {
    return one.probe->cost && one.kind == Kind::Differs;
  };
  const auto isHarmless = [&](const Outcome &one) {
    return isSlow(one) || one.differsOnlyInSpecialValues();
  };
  if (all(isSlow))
    return "Every result is right, but the NPU is slower than our estimates. Pass the report to "
           "--costs.";
  if (all(isHarmless))
    return "Results differ only for NaN, infinities and subnormal numbers, so models that have "
           "none should be right.";
  if (all([&](const Outcome &one) { return isHarmless(one) || one.probe->isAvoidable; }))
    return "deploy-compile --conservative does without that, and may help.";
  return "Compiled models depend on that, and may hang or give wrong results.";
}

std::string Ladder::verdict() const {
  if (failures.empty())
    return std::format("PASSED: all {} probes agree with the emulator.{}", outcomes.size(),
                       driver.estimatesTime ? " No NPU took part, so this says nothing about one."
                                            : "");
  const auto name = [](const Outcome &outcome) {
    const Probe &probe = *outcome.probe;
    return std::format("rung {} ({}): {}", int(probe.rung), titleOf(probe.rung), probe.name);
  };
  std::string text = "FAILED at " + name(failures.front()) + ".";
  if (const Outcome &last = failures.back(); last.endsTheTest())
    text += std::format(" The NPU {}{}, and the test stopped there.",
                        last.kind == Kind::Hung ? "hung" : "failed",
                        failures.size() == 1 ? "" : " in " + name(last));
  return text + " " + advice();
}

void Ladder::save(const std::string &verdict) const {
  Json json = {
      {"self_test", DEPLOY_VERSION}, {"verdict", verdict}, {"machine", describeMachine(driver)}};
  if (!failures.empty())
    json["first_failed_rung"] = failures.front().probe->rung;
  if (const std::optional<xdna::Costs> costs = tester.fittedCosts())
    for (const xdna::CostField &field : xdna::costFields())
      json["costs"][field.name] = (*costs).*field.member;
  json["probes"] = Json::array();
  for (const Outcome &outcome : outcomes)
    json["probes"].push_back(describe(outcome));
  writeFile(file, asBytes(json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n"));
}

ExitStatus Ladder::climb() {
  const Probes probes = allProbes();
  const auto hasStopped = [&] { return !outcomes.empty() && outcomes.back().endsTheTest(); };
  for (auto first = probes.begin(); first != probes.end() && !hasStopped();) {
    const auto end = std::ranges::upper_bound(probes, first->rung, {}, &Probe::rung);
    runRung({std::exchange(first, end), end});
  }
  save(verdict());
  out << "\n" << verdict() << "\n";
  out << std::format("Wrote {}. It holds the results and the versions of the chip, the driver, the "
                     "firmware and XRT, and "
                     "nothing personal.\n",
                     printable(file.string()));
  if (!driver.estimatesTime)
    out << "Whatever the verdict, please attach it to an issue of the kind \"Self-test report\".\n";
  return hasStopped() ? kDeviceFault : failures.empty() ? kSuccess : kOutputsDiffer;
}

} // namespace

ExitStatus runSelfTest(runtime::Driver &driver, const std::filesystem::path &report,
                       std::ostream &out) {
  return Ladder(driver, report, out).climb();
}

} // namespace deploy::selftest
