// Sets of costs by name, and as JSON.
#include "xdna/array/CostsFile.h"

#include "support/Error.h"
#include "support/File.h"
#include "support/Suggest.h"

#include <nlohmann/json.hpp>

#include <array>

namespace deploy::xdna {
namespace {

constexpr auto kFields = std::to_array<CostField>({
    {"cycles_per_us", &Costs::cyclesPerMicrosecond, 100, 1e4},
    {"stream_bytes_per_cycle", &Costs::streamBytesPerCycle, 0.1, 100},
    {"shim_read_bytes_per_cycle", &Costs::shimReadBytesPerCycle, 0.1, 100},
    {"shim_write_bytes_per_cycle", &Costs::shimWriteBytesPerCycle, 0.1, 100},
    {"shim_read_start_cycles", &Costs::shimReadStartCycles, 0, 1e5},
    {"shim_write_start_cycles", &Costs::shimWriteStartCycles, 0, 1e5},
    {"dram_bytes_per_us", &Costs::dramBytesPerMicrosecond, 100, 1e7},
    {"dram_run_overhead_bytes", &Costs::dramRunOverheadBytes, 0, 1e4},
    {"dram_least_run_bytes", &Costs::dramLeastRunBytes, 0, 1e4},
    {"dram_least_shared_run_bytes", &Costs::dramLeastSharedRunBytes, 0, 1e4},
    {"write_us", &Costs::writeMicroseconds, 0, 100},
    {"poll_us", &Costs::pollMicroseconds, 0, 100},
    {"block_word_us", &Costs::blockWordMicroseconds, 0, 100},
    {"patch_us", &Costs::patchMicroseconds, 0, 100},
    {"token_wait_us", &Costs::tokenWaitMicroseconds, 0, 100},
    {"interrupt_us", &Costs::interruptMicroseconds, 0, 100},
    {"token_us", &Costs::tokenMicroseconds, 0, 100},
    {"launch_us", &Costs::launchMicroseconds, 0, 1e5},
});
static_assert(sizeof(Costs) == kFields.size() * sizeof(double), "each figure needs a key");

Costs parse(std::span<const uint8_t> text) {
  const auto json = nlohmann::json::parse(text);
  if (!json.contains("costs") || !json["costs"].is_object())
    throw InputError(R"(it has no object "costs", as in {{"costs": {{"launch_us": 120}}}}; )"
                     "deploy-run --self-test writes one if its timing probes run");
  Costs costs;
  for (const auto &[name, value] : json["costs"].items()) {
    const auto *field = std::ranges::find(kFields, name, &CostField::name);
    if (field == kFields.end())
      throw InputError("there is no cost {}{}", quote(name),
                       didYouMean(name, kFields, [](auto &one) { return std::string(one.name); }));
    if (!value.is_number() || value.get<double>() < field->least ||
        value.get<double>() > field->most)
      throw InputError("{} is {}, and must be a number from {} to {}", name,
                       value.is_number() ? value.dump()
                                         : std::format("a JSON {}", value.type_name()),
                       field->least, field->most);
    costs.*field->member = value;
  }
  return costs;
}

} // namespace

std::span<const CostField> costFields() { return kFields; }

Costs loadCosts(const std::string &choice) {
  if (choice == "typical")
    return kTypicalCosts;
  if (choice == "slow")
    return kSlowCosts;
  if (std::error_code error; !std::filesystem::exists(choice, error))
    throw InputError("the costs are typical, slow or a file, and {} is none of those",
                     quote(choice));
  constexpr uint64_t kMaxBytes = 16 << 20;
  const std::vector<uint8_t> text = readFile(choice, kMaxBytes);
  try {
    return parse(text);
  } catch (const std::exception &error) {
    throw InputError("{} is not a file of costs: {}", printable(choice), printable(error.what()));
  }
}

} // namespace deploy::xdna
