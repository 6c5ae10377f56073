// deploy-run BUNDLE --profile
#include "bundle/Bundle.h"
#include "emulator/Emulator.h"
#include "runtime/commands/Commands.h"
#include "support/File.h"
#include "support/Text.h"
#include "xdna/array/CostsFile.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <iostream>

namespace deploy::run {
namespace {

using emulator::TimelineEntry;

struct LayerProfile {
  const bundle::Layer &layer;
  double startUs = 0, us = 0;
  double macs = 0, dramBytes = 0;
  /// The shares of the time for which the busiest core, DRAM and the command processor worked.
  double cores = 0, dram = 0, commands = 0;

  /// With none of the three busy for half of the time, the layer waits for words on their way.
  std::string_view bound() const {
    double most = std::max({cores, dram, commands});
    return most < 0.5 ? "streams" : most == cores ? "cores" : most == dram ? "DRAM" : "commands";
  }
  double teraMacsPerSecond() const { return us == 0 ? 0 : macs / us / 1e6; }
};

LayerProfile measure(const bundle::Layer &layer, const xdna::Costs &costs,
                     std::span<const TimelineEntry> timeline) {
  size_t first = layer.firstOperation, end = first + layer.operationCount;
  if (first >= end || end > timeline.size())
    return {layer};
  const TimelineEntry &last = timeline[end - 1];
  TimelineEntry before = first == 0 ? TimelineEntry() : timeline[first - 1];
  before.busyCyclesByCore.resize(last.busyCyclesByCore.size());
  auto cycles = double(std::max<uint64_t>(1, last.endCycle - before.endCycle));

  LayerProfile profile{layer, costs.toMicroseconds(double(before.endCycle)),
                       costs.toMicroseconds(cycles), double(last.macs - before.macs),
                       double(last.dramReadBytes + last.dramWriteBytes - before.dramReadBytes -
                              before.dramWriteBytes)};
  profile.dram = profile.dramBytes / costs.dramBytesPerCycle() / cycles;
  for (size_t core = 0; core < last.busyCyclesByCore.size(); ++core)
    profile.cores =
        std::max(profile.cores,
                 double(last.busyCyclesByCore[core] - before.busyCyclesByCore[core]) / cycles);
  profile.commands = 1 - double(last.commandWaitCycles - before.commandWaitCycles) / cycles;
  // A transfer that crosses the layer's edge counts whole.
  profile.dram = std::min(profile.dram, 1.0);
  return profile;
}

nlohmann::json trackName(const char *kind, const char *name) {
  return {{"name", kind}, {"ph", "M"}, {"pid", 1}, {"tid", 1}, {"args", {{"name", name}}}};
}

/// No kernel's time depends on the values that it works on, so only the constants are filled in.
class Profiler {
public:
  Profiler(const bundle::Bundle &bundle, const xdna::Costs &costs) : bundle(bundle), costs(costs) {
    emulator.load(bundle.read(bundle::kXclbinFile));
    for (const bundle::Buffer &plan : bundle.manifest().buffers) {
      buffers.push_back(plan.file.empty() ? std::vector<uint8_t>() : bundle.read(plan.file));
      buffers.back().resize(plan.bytes);
    }
  }

  void run(const bundle::Stream &stream) {
    std::vector<uint8_t> bytes = bundle.read(stream.file);
    std::vector<std::span<uint8_t>> memory(buffers.begin(), buffers.end());
    emulator::RunResult result = emulator.run(bytes, memory);

    std::cout << std::format("\n{}: an estimated {:.1f} us, {} of them for the launch\n",
                             printable(stream.file), result.estimatedMicroseconds,
                             costs.launchMicroseconds)
              << "      us  planned   TMAC/s  DRAM KiB  cores  DRAM  commands  bound     layer\n";
    for (const bundle::Layer &layer : stream.layers) {
      LayerProfile profile = measure(layer, costs, result.timeline);
      std::cout << std::format(
          "{:8.1f} {:8.1f} {:8.2f} {:9.0f} {:5.0f}% {:4.0f}% {:8.0f}%  {:9} {}\n", profile.us,
          layer.estimateUs, profile.teraMacsPerSecond(), profile.dramBytes / 1024,
          100 * profile.cores, 100 * profile.dram, 100 * profile.commands, profile.bound(),
          printable(layer.name));
      addEvents(profile);
    }
    elapsedUs += result.estimatedMicroseconds;
  }

  /// In Chrome's trace event format.
  nlohmann::json events = {trackName("process_name", "NPU, as the emulator estimates it"),
                           trackName("thread_name", "layers")};

private:
  void addEvents(const LayerProfile &profile) {
    // Perfetto rounds to nanoseconds, and drops a slice that then overlaps the one before it.
    auto onGrid = [&](double us) {
      return std::round(8 * (elapsedUs + costs.launchMicroseconds + us)) / 8;
    };
    double start = onGrid(profile.startUs), end = onGrid(profile.startUs + profile.us);
    events.push_back({{"name", profile.layer.name},
                      {"cat", "estimate"},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", start},
                      {"dur", end - start},
                      {"args",
                       {{"nodes", profile.layer.nodes},
                        {"bound", profile.bound()},
                        {"macs", profile.macs},
                        {"dram_bytes", profile.dramBytes}}}});
    events.push_back(
        {{"name", "estimated share of time"},
         {"ph", "C"},
         {"pid", 1},
         {"ts", start},
         {"args",
          {{"cores", profile.cores}, {"DRAM", profile.dram}, {"commands", profile.commands}}}});
  }

  const bundle::Bundle &bundle;
  xdna::Costs costs;
  emulator::Emulator emulator{{.recordTimeline = true, .costs = costs}};
  std::vector<std::vector<uint8_t>> buffers;
  double elapsedUs = 0;
};

} // namespace

void profileBundle(const Options &options) {
  bundle::Bundle bundle(options.bundle);
  std::optional<Profiler> profiler;
  for (const bundle::Variant &variant : bundle.manifest().variants) {
    for (const bundle::Step &step : variant.steps) {
      const auto *npu = std::get_if<bundle::NpuStep>(&step);
      if (!npu)
        continue;
      if (!profiler)
        profiler.emplace(bundle, xdna::loadCosts(options.deviceOptions.costs));
      for (const bundle::Stream &stream : npu->streams)
        profiler->run(stream);
    }
  }
  if (!profiler) {
    std::cout << "nothing to profile: the bundle has no dispatch\n";
    return;
  }
  fs::path trace = options.trace;
  if (trace.empty())
    trace = fs::path(bundle.manifest().name + ".trace.json").filename();
  std::string text = nlohmann::json{{"traceEvents", profiler->events}}.dump();
  writeFile(trace, std::vector<uint8_t>(text.begin(), text.end()));
  std::cout << "Wrote " << printable(trace.string()) << ", which Perfetto opens\n";
}

} // namespace deploy::run
