// Short ways to run a few instructions on a lone core.
#include "emulator/core/test/Harness.h"

#include "xdna/isa/Assembly.h"
#include "xdna/isa/Timing.h"

#include <sstream>

namespace deploy::emulator::test {
namespace {

namespace isa = xdna::isa;

/// Each unit of a register passes through a line of memory of its own.
constexpr uint32_t kLine = DataMemory::kLineBytes;
constexpr uint32_t kInputs = 0xE000;
constexpr uint32_t kOutputs = 0xF000;

size_t unitBytes(const isa::Register &unit) { return (unit.bits + 31) / 32 * 4; }

bool isDirect(const isa::Register &unit) {
  return unit.bits > 32 || unit.family == "el" || unit.family == "eh";
}

std::string loadUnit(const isa::Register &unit) {
  if (isDirect(unit))
    return std::format("{} {}, [p7], m7\n", unit.bits > 32 ? "vlda" : "lda", unit.name);
  return std::format("lda r15, [p7], m7\nmov {}, r15\n", unit.name);
}

std::string storeUnit(const isa::Register &unit) {
  if (isDirect(unit))
    return std::format("{} {}, [p7], m7\n", unit.bits > 32 ? "vst" : "st", unit.name);
  return std::format("mov r15, {}\nst r15, [p7], m7\n", unit.name);
}

std::string pointAt(uint32_t address) {
  return std::format("movxm p7, #{}\nmovxm m7, #{}\n", 0x70000 + address, kLine);
}

auto unitsOf(const std::string &name) {
  return isa::getRegister(name).units |
         std::views::transform([](isa::UnitId id) -> auto & { return isa::registers()[id]; });
}

} // namespace

std::string repeat(int count, std::string_view bundle) {
  std::string lines;
  for (int i = 0; i < count; ++i)
    lines += std::format("{}\n", bundle);
  return lines;
}

std::string spaced(std::string_view lines) {
  std::istringstream stream{std::string(lines)};
  std::string result;
  for (std::string line; std::getline(stream, line);)
    result += line + "\n" + repeat(isa::kPipelineCycles);
  return result;
}

Bytes programOf(std::string_view body) {
  return isa::assemble(std::format(R"(
      movxm p0, #0x70000
      movxm p1, #0x74000
      movxm p2, #0x78000
      movxm p3, #0x7c000
      .p2align 4
      {}
      done)",
                                   body))
      .code;
}

std::string faultOf(LoneCore &core) {
  try {
    core.run(100'000);
  } catch (const DeviceError &error) {
    return error.what();
  }
  return "";
}

std::string faultOf(std::string_view body) {
  LoneCore core(programOf(body));
  return faultOf(core);
}

Registers Registers::run(std::string_view lines, const std::vector<std::string> &wanted) const {
  std::string loads = pointAt(kInputs);
  Bytes inputs;
  for (auto [name, bytes] : values) {
    for (const isa::Register &unit : unitsOf(name)) {
      loads += loadUnit(unit);
      bytes.resize(std::max(bytes.size(), unitBytes(unit)));
      inputs.insert(inputs.end(), bytes.begin(), bytes.begin() + unitBytes(unit));
      inputs.resize((inputs.size() + kLine - 1) / kLine * kLine);
      bytes.erase(bytes.begin(), bytes.begin() + unitBytes(unit));
    }
  }
  std::string stores = "nop\n" + pointAt(kOutputs);
  for (const std::string &name : wanted)
    for (const isa::Register &unit : unitsOf(name))
      stores += storeUnit(unit);

  LoneCore core(programOf(std::format("{}{}\n{}", spaced(loads), lines, spaced(stores))));
  core.write(kInputs, inputs);
  core.run();

  Registers result;
  uint32_t address = kOutputs;
  for (const std::string &name : wanted) {
    for (const isa::Register &unit : unitsOf(name)) {
      std::ranges::copy(core.read<uint8_t>(address, unitBytes(unit)),
                        std::back_inserter(result.values[name]));
      address += kLine;
    }
  }
  return result;
}

} // namespace deploy::emulator::test
