// One hardware context, in which bundles with different core programs take turns.
#include "runtime/Context.h"

#include "xdna/array/RegisterDecoder.h"
#include "xdna/formats/InstructionStream.h"
#include "xdna/formats/Xclbin.h"

#include <cstring>
#include <utility>

namespace deploy::runtime {

using namespace xdna;

/// What opening a context takes on Strix (the report "dispatch_micro: v1 measurement report"). A
/// guest becomes the host once its prologues have cost as much, which never loses more than that.
constexpr double kOpeningUs = 40'000;
/// A block write costs as much as this many of its words, so shorter gaps are written too.
constexpr size_t kGapWords = 8;

static DecodedRegister registerAt(uint32_t address) {
  return decodeRegister(tileOf(address).kind(), offsetOf(address));
}

/// Null unless the operation writes program memory.
template <typename Operation>
static const BlockWrite *asProgramWrite(const Operation &operation) {
  const auto *block = std::get_if<BlockWrite>(&operation);
  return block && registerAt(block->address).kind == RegisterKind::ProgramMemory ? block : nullptr;
}

/// The words that a program write covers.
template <typename Programs>
static auto wordsUnder(Programs &programs, const BlockWrite &block) {
  const uint32_t within = registerAt(block.address).within;
  auto &words = programs[block.address - within];
  words.resize(std::max(words.size(), within / kWordBytes + block.words.size()));
  return std::span(words).subspan(within / kWordBytes, block.words.size());
}

static Cdo withoutPrograms(const Cdo &configuration) {
  Cdo rest;
  std::ranges::remove_copy_if(configuration.commands, std::back_inserter(rest.commands),
                              asProgramWrite<CdoCommand>);
  return rest;
}

/// Whether the command is part of loading a core. Routes stay as they are.
static bool loadsCore(const CdoCommand &command) {
  const uint32_t address = std::visit([](const auto &write) { return write.address; }, command);
  const RegisterKind kind = registerAt(address).kind;
  return tileOf(address).kind() == TileKind::Core && kind != RegisterKind::SwitchMaster &&
         kind != RegisterKind::SwitchSlave && kind != RegisterKind::SwitchSlot;
}

template <typename Programs>
static void record(const Cdo &commands, Programs &programs) {
  for (const CdoCommand &command : commands.commands)
    if (const BlockWrite *block = asProgramWrite(command))
      std::ranges::copy(block->words, wordsUnder(programs, *block).begin());
}

void Context::open() {
  // An NPU has few contexts, so one ends before the next begins.
  design.reset();
  fabric = prologue = {};
  restored.clear();
  unsettled.reset();
  prologueBytes = 0;
  prologueUs = spentUs = 0;
  design = driver.load(current->xclbin, current->streams);
  if (!current->isSharing)
    return;
  unsettled = readConfiguration(current->xclbin);
  fabric = withoutPrograms(*unsettled);
  record(*unsettled, restored);
  left = restored;
}

Cdo Context::prologueFor(const Cdo &configuration) {
  Cdo commands;
  bool writesCode = false;
  for (const CdoCommand &command : configuration.commands) {
    const BlockWrite *block = asProgramWrite(command);
    if (!block) {
      if (loadsCore(command))
        commands.commands.push_back(command);
      continue;
    }
    const std::span words(block->words);
    const auto either = wordsUnder(restored, *block), other = wordsUnder(left, *block);
    auto isThere = [&](size_t at) { return either[at] == words[at] && other[at] == words[at]; };
    for (size_t first = 0, end = 0; first < words.size(); first = end) {
      end = first + 1;
      if (isThere(first))
        continue;
      for (size_t at = end; at < std::min(words.size(), end + kGapWords); ++at)
        end = isThere(at) ? end : at + 1;
      const std::span run = words.subspan(first, end - first);
      commands.commands.emplace_back(
          BlockWrite{block->address + uint32_t(first * kWordBytes), {run.begin(), run.end()}});
      writesCode = true;
    }
  }
  return writesCode && !current->loadsCores ? commands : Cdo();
}

void Context::use(Cdo commands) {
  prologue = std::move(commands);
  InstructionStream alone;
  prologueUs = 0;
  for (const CdoCommand &command : prologue.commands) {
    std::visit([&](const auto &write) { alone.operations.emplace_back(write); }, command);
    prologueUs += microsecondsOf(alone.operations.back(), kTypicalCosts);
  }
  prologueBytes = writeInstructionStream(alone).size() - writeInstructionStream({}).size();

  std::vector<Bytes> streams;
  for (const Bytes &encoded : current->streams) {
    InstructionStream stream = readInstructionStream(encoded);
    stream.operations.insert(stream.operations.begin(), alone.operations.begin(),
                             alone.operations.end());
    streams.push_back(writeInstructionStream(stream));
  }
  design->replaceStreams(std::move(streams));
}

void Context::enter(Code &code) try {
  current = &code;
  spentUs = 0;
  if (!design || !code.isSharing)
    return open();
  unsettled = readConfiguration(code.xclbin);
  if (withoutPrograms(*unsettled) != fabric)
    return open();
  use(prologueFor(*unsettled));
} catch (...) {
  design.reset();
  throw;
}

/// After a bundle's first dispatch.
void Context::settle() {
  record(prologue, left);
  // Overlays, and changes of program.
  for (const Bytes &stream : current->streams)
    for (const StreamOperation &operation : readInstructionStream(stream).operations)
      if (const BlockWrite *block = asProgramWrite(operation))
        std::ranges::fill(wordsUnder(left, *block), std::nullopt);
  if (Cdo lasting = prologueFor(*unsettled); lasting != prologue)
    use(std::move(lasting));
  unsettled.reset();
}

double Context::dispatch(size_t stream, std::span<DeviceBuffer *const> buffers) {
  if (!design || spentUs > kOpeningUs)
    open();
  double microseconds = 0;
  try {
    microseconds = design->dispatch(stream, buffers);
  } catch (DispatchError &error) {
    const size_t added = prologue.commands.size();
    error.operation =
        error.operation >= added ? std::optional(*error.operation - added) : std::nullopt;
    throw;
  }
  spentUs += prologueUs;
  try {
    if (unsettled)
      settle();
  } catch (...) {
    design.reset();
    throw;
  }
  return microseconds;
}

void Context::rewrite(size_t stream, size_t offsetBytes, uint32_t word) {
  std::memcpy(&current->streams.at(stream).at(offsetBytes), &word, sizeof word);
  if (design)
    design->rewrite(stream, prologueBytes + offsetBytes, word);
}

} // namespace deploy::runtime
