// The device line and the JSON report. docs/commands.md lists the keys, which never change.
#include "runtime/commands/Report.h"

#include "support/File.h"

#include <nlohmann/json.hpp>

#include <iostream>

namespace deploy::run {

void printDevice(std::string_view name) { std::cout << "device: " << name << "\n"; }

runtime::TensorMap readTensors(std::span<const std::filesystem::path> files,
                               std::span<const bundle::TensorInfo> wanted, std::string_view role,
                               runtime::Matching matching) {
  std::vector<runtime::NamedTensor> arrays = runtime::readTensorFiles(files);
  if (std::string note = describeMatch(arrays, wanted, role, matching); !note.empty())
    std::cout << note << "\n";
  return matchTensors(arrays, wanted, role, matching);
}

void writeJson(const Options &options, std::string_view device,
               const runtime::RunStatistics &statistics,
               std::span<const runtime::Comparison> comparisons,
               const std::optional<SteadyTime> &steady) {
  using Json = nlohmann::ordered_json;
  if (options.json.empty())
    return;
  Json json = {{"device", device},
               {"dispatches", statistics.dispatches},
               {"time_us", statistics.deviceUs},
               {"time_is_estimate", statistics.isEstimate},
               {"wall_us", statistics.wallUs},
               {"host_us", statistics.hostUs},
               {"cpu_us", statistics.cpuUs}};
  if (steady)
    json["steady"] = {{"runs", steady->runs},
                      {"time_us", steady->medianUs},
                      {"least_us", steady->leastUs},
                      {"most_us", steady->mostUs},
                      {"wall_us", steady->medianWallUs}};
  for (const runtime::Comparison &comparison : comparisons)
    json["comparisons"].push_back({{"name", comparison.name},
                                   {"relative_l2", comparison.relativeL2},
                                   {"largest_error", comparison.largestError},
                                   {"cosine", comparison.cosine},
                                   {"passed", comparison.passed()},
                                   {"failure", comparison.failure}});
  writeFile(options.json, asBytes(json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"));
}

} // namespace deploy::run
