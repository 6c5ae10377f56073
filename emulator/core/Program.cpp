// A program memory's contents, translated as far as any core has run it.
#include "emulator/core/Program.h"

#include "emulator/core/BlockBuilder.h"
#include "emulator/core/Lowering.h"
#include "xdna/isa/Encoding.h"

#include <algorithm>

namespace deploy::emulator {

namespace isa = xdna::isa;

/// The other frames take the bundles of a short loop that meet themselves in the pipeline.
constexpr uint32_t kPreferredFrames = Machine::kFrameCount - isa::kPipelineCycles;

std::shared_ptr<Program> ProgramCache::get(std::span<const uint8_t> bytes) {
  for (const std::shared_ptr<Program> &program : programs)
    if (std::ranges::equal(program->bytes(), bytes))
      return program;
  // A stream may reload programs without end, so only so many are kept.
  constexpr size_t kMaxPrograms = 64;
  if (programs.size() == kMaxPrograms)
    programs.erase(programs.begin());
  return programs.emplace_back(std::make_shared<Program>(bytes, ports));
}

Block &Program::next(Block &previous, uint32_t address, uint32_t le) {
  const std::pair key(address, previous.after);
  const auto [begin, end] = blocks.equal_range(key);
  auto found =
      std::find_if(begin, end, [&](const auto &entry) { return entry.second.serves(address, le); });
  if (found == end)
    found = blocks.emplace(key, buildBlock(*this, previous.after, address, le));
  previous.successors.push_back(&found->second);
  return found->second;
}

const LoweredBundle &Program::bundleAt(uint32_t address) {
  if (const auto found = bundles.find(address); found != bundles.end())
    return found->second;
  if (address >= code.size())
    failAt(address, "the core has run past the end of the program memory");
  std::optional<isa::DecodedBundle> decoded = isa::decode(bytes().subspan(address));
  if (!decoded)
    failAt(address, "these bytes are no valid bundle");

  LoweredBundle lowered{.address = address,
                        .bytes = static_cast<uint32_t>(decoded->bytes()),
                        .bundle = std::move(decoded->bundle),
                        .preferredFrame = static_cast<uint32_t>(bundles.size() % kPreferredFrames)};
  lower(lowered, *this);
  for (const isa::Instruction &instruction : lowered.bundle.instructions)
    formNames.insert(instruction.form->name);
  return bundles.emplace(address, std::move(lowered)).first->second;
}

uint32_t Program::skipBundles(uint32_t address, int count) const {
  for (; count > 0 && address < code.size(); --count)
    address += isa::bundleBytes(code[address]);
  return address;
}

Extent Program::addConstant(uint32_t value) {
  const auto [entry, added] = constantIndex.emplace(value, constantWords.size());
  const Extent extent{Machine::kConstants + entry->second * kWordBytes, kWordBytes};
  if (extent.end() > Machine::kShadow)
    fail("the program has more distinct constants than the emulator can hold");
  if (added)
    constantWords.push_back(value);
  return extent;
}

} // namespace deploy::emulator
