// A core program that drives its own DMA through the processor bus, as the compiler's do.
#include "runtime/selftest/Echo.h"

#include <algorithm>

namespace deploy::selftest {

using namespace xdna;

std::string BusProgram::define(int id, const Descriptor &descriptor) const {
  const std::vector<uint32_t> words = Rig::wordsOf(TileKind::Core, descriptor);
  std::string loads =
      std::format("movxm p4, #{}\n", kProcessorBusWindow + descriptorOffset(TileKind::Core, id));
  std::string stores;
  for (size_t word = 0; word < words.size(); ++word) {
    loads += std::format("movxm r{}, #{}\n", word, static_cast<int32_t>(words[word]));
    stores += std::format("st.tm r{}, [p4, #{}]\n{}", word, word * kWordBytes, nops(spacing - 1));
  }
  return settled(loads) + stores;
}

std::string BusProgram::push(Channel channel, Task task) const {
  return std::format("movxm p5, #{}\nmovxm r6, #{}\n{}st.tm r6, [p5, #0]\n{}",
                     kProcessorBusWindow + channelQueueOffset(TileKind::Core, channel),
                     encode(TileKind::Core, task), nops(2), nops(std::max(spacing, 4)));
}

std::string BusProgram::wait(int lock, int count) {
  return settled(std::format("movx r7, #{}\nnop\nacq #{}, r7", -count, kCoreLock + lock));
}

static std::string adding(int addend) {
  return settled(std::format("movxm p4, #{}\nnop\nlda r0, [p4, #0]", kCoreMemory)) +
         settled(std::format("add r0, r0, #{}\nnop\nst r0, [p4, #0]", addend));
}

static std::string echoing(const BusProgram &bus, uint32_t words, const std::string &between) {
  return "again:\n" + bus.define(0, {.lengthWords = words, .release = give(kReceivedLock)}) +
         bus.push(s2mm(0), {0}) + BusProgram::wait(kReceivedLock) + between +
         bus.define(1, {.lengthWords = words, .release = give(kSentLock)}) +
         bus.push(mm2s(0), {1}) + BusProgram::wait(kSentLock) + settled("j #again");
}

std::string BusProgram::echo(uint32_t words, int addend) const {
  return echoing(*this, words, adding(addend));
}

std::string BusProgram::echoWithOverlay(uint32_t words, int addend) const {
  return echoing(*this, words, settled("j #overlay") + ".p2align 4\nback:\n") +
         ".p2align 13\nnop\n.p2align 12\noverlay:\n" + adding(addend) + settled("j #back") +
         ".p2align 4\n";
}

} // namespace deploy::selftest
