// Writes a probe's configuration and streams by hand, in the ways that public binaries do.
#include "runtime/selftest/Rig.h"

#include "xdna/formats/Xclbin.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Timing.h"

#include <cstring>

namespace deploy::selftest {

using namespace xdna;

Rig::Rig(size_t inputWords, size_t outputWords) {
  constexpr size_t kSpareBytes = 4096;
  trial.buffers.fill(Bytes(kSpareBytes, kPoisonByte));
  trial.buffers[kOutputBuffer].assign(outputWords * kWordBytes, kPoisonByte);
  std::vector<uint32_t> words(inputWords);
  // An odd factor gives every word a value of its own, and changes all its bytes.
  for (size_t index = 0; index < words.size(); ++index)
    words[index] = (index + 1) * 0x9E3779B1;
  trial.buffers[kInputBuffer].resize(inputWords * kWordBytes);
  std::memcpy(trial.buffers[kInputBuffer].data(), words.data(), inputWords * kWordBytes);
}

void Rig::connect(TileId from, Channel source, TileId to, Channel sink, int track) {
  configuration.add(router.connect(from, source, to, sink, track));
  for (auto [tile, channel] : {std::pair(from, source), std::pair(to, sink)}) {
    if (tile.kind() != TileKind::Shim)
      continue;
    configuration.add(shimDmaConnection(tile.column, channel));
    if (columnsWithTokens.insert(tile.column).second)
      configuration.add(tokenRoute(tile.column));
  }
}

void Rig::connectBothWays(TileId tile) {
  connect(shimTile(tile.column), mm2s(0), tile, s2mm(0));
  connect(tile, mm2s(0), shimTile(tile.column), s2mm(0));
}

void Rig::setLock(TileId tile, int lock, uint32_t value) {
  configuration.add({arrayAddress(tile, lockValueOffset(tile.kind(), lock)), value});
}

Cdo Rig::loadCore(TileId core, const std::string &assembly) {
  const Bytes code = isa::assemble(assembly).code;
  std::vector<uint32_t> words((code.size() + kWordBytes - 1) / kWordBytes);
  std::memcpy(words.data(), code.data(), code.size());

  Cdo cdo;
  const uint32_t control = arrayAddress(core, kCoreControlOffset);
  cdo.add({control, kCoreReset, kCoreReset | kCoreEnable});
  for (Channel channel : {s2mm(0), mm2s(0)})
    for (uint32_t value : {kChannelReset, 0U})
      cdo.add({arrayAddress(core, channelControlOffset(TileKind::Core, channel)), value,
               kChannelReset});
  for (int lock = 0; lock < 4; ++lock)
    cdo.add({arrayAddress(core, lockValueOffset(TileKind::Core, lock)), 0});
  cdo.commands.emplace_back(BlockWrite{arrayAddress(core, kProgramMemoryOffset), words});
  cdo.add({control, 0, kCoreReset});
  return cdo;
}

void Rig::configure(const Cdo &commands) {
  configuration.commands.insert(configuration.commands.end(), commands.commands.begin(),
                                commands.commands.end());
}

void Rig::run(const Cdo &commands) {
  for (const CdoCommand &command : commands.commands)
    std::visit([&](const auto &operation) { stream.operations.emplace_back(operation); }, command);
}

std::vector<uint32_t> Rig::wordsOf(TileKind kind, Descriptor descriptor) {
  descriptor.address += limits(kind).ownMemoryAddress;
  for (std::optional<LockAction> *action : {&descriptor.acquire, &descriptor.release})
    if (*action)
      (*action)->id += limits(kind).ownLockId;
  return encode(kind, descriptor);
}

void Rig::define(TileId tile, int id, const Descriptor &descriptor) {
  stream.operations.emplace_back(BlockWrite{arrayAddress(tile, descriptorOffset(tile.kind(), id)),
                                            wordsOf(tile.kind(), descriptor)});
}

void Rig::defineOnShim(int column, int id, uint32_t buffer, const Descriptor &descriptor) {
  define(shimTile(column), id, descriptor);
  stream.operations.emplace_back(AddressPatch{arrayAddress(shimTile(column), shimAddressOffset(id)),
                                              buffer, descriptor.address});
}

void Rig::push(TileId tile, Channel channel, Task task) {
  if (task.issueToken)
    stream.add(tokenController(tile.column, channel));
  stream.add(
      {arrayAddress(tile, channelQueueOffset(tile.kind(), channel)), encode(tile.kind(), task)});
}

void Rig::start(TileId tile, Channel channel, int id, const Descriptor &descriptor, uint32_t runs) {
  define(tile, id, descriptor);
  push(tile, channel, {id, runs});
}

void Rig::awaitToken(int column, Channel channel) {
  stream.operations.emplace_back(WaitToken{shimTile(column), channel});
}

void Rig::send(int column, const Descriptor &descriptor, Task task, uint32_t buffer) {
  defineOnShim(column, task.firstDescriptor, buffer, descriptor);
  push(shimTile(column), mm2s(0), task);
}

void Rig::fetch(int column, const Descriptor &descriptor, uint32_t runs, uint32_t buffer) {
  defineOnShim(column, kFetchDescriptor, buffer, descriptor);
  push(shimTile(column), s2mm(0), {kFetchDescriptor, runs, /*issueToken=*/true});
  awaitToken(column, s2mm(0));
}

void Rig::pollStatus(TileId tile, Channel channel, uint32_t mask) {
  stream.operations.emplace_back(
      MaskPoll{arrayAddress(tile, channelStatusOffset(tile.kind(), channel)), 0, mask});
}

void Rig::nextStream() {
  trial.streams.push_back(writeInstructionStream(std::exchange(stream, {})));
}

Trial Rig::finish() {
  nextStream();
  trial.xclbin = writeXclbin(configuration);
  return std::move(trial);
}

RegisterWrite enableCore(TileId core) {
  return {arrayAddress(core, kCoreControlOffset), kCoreEnable, kCoreEnable};
}

RegisterWrite enableBus(TileId core) {
  return {arrayAddress(core, kProcessorBusOffset), kProcessorBusEnable, kProcessorBusEnable};
}

std::string nops(int count) {
  std::string text;
  for (int index = 0; index < count; ++index)
    text += "nop\n";
  return text;
}

std::string settled(const std::string &lines) { return lines + "\n" + nops(isa::kPipelineCycles); }

Trial runOnCore(const Bytes &memory, const std::string &body) {
  enum Lock : uint8_t { kFree, kReceived, kComputed, kSent };
  constexpr TileId kCore = coreTile(0, 0);
  const auto words = static_cast<uint32_t>(memory.size() / kWordBytes);
  Rig rig(words, words);
  rig.trial.buffers[kInputBuffer] = memory;
  rig.connectBothWays(kCore);
  rig.configure(Rig::loadCore(
      kCore, settled("movx r0, #-1") + settled(std::format("acq #{}, r0", kCoreLock + kReceived)) +
                 settled(body) + settled("movx r0, #1") +
                 settled(std::format("rel #{}, r0", kCoreLock + kComputed)) + settled("done")));
  rig.setLock(kCore, kFree, 1);
  rig.configure(enableCore(kCore));
  rig.start(kCore, s2mm(0), 0,
            {.lengthWords = words, .acquire = take(kFree), .release = give(kReceived)});
  rig.start(kCore, mm2s(0), 1,
            {.lengthWords = words, .acquire = take(kComputed), .release = give(kSent)});
  rig.send(0, {.lengthWords = words});
  rig.fetch(0, {.lengthWords = words});
  return rig.finish();
}

} // namespace deploy::selftest
