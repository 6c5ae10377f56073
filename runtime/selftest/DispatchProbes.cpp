// Rung 10: what a dispatch finds when it is not the first.
//
// The driver may configure the array afresh at any time between dispatches. So, like the compiler's
// designs, these give the same result whether it did or not.
#include "runtime/selftest/Echo.h"
#include "xdna/isa/Assembly.h"

#include <cstring>

namespace deploy::selftest {
namespace {

using namespace xdna;

constexpr TileId kCore = coreTile(0, 0);
constexpr uint32_t kWords = 64;

Cdo runningEcho(int addend) {
  Cdo cdo = Rig::loadCore(kCore, BusProgram().echo(kWords, addend));
  cdo.add(std::array{enableBus(kCore), enableCore(kCore)});
  return cdo;
}

/// The core starts from the stream, so that this rung does not rest on the PDI doing that.
Rig echoRig() {
  Rig rig(size_t{2} * kWords, size_t{2} * kWords);
  rig.connectBothWays(kCore);
  rig.configure(Rig::loadCore(kCore, BusProgram().echo(kWords, 1)));
  return rig;
}

void addEcho(Rig &rig, uint32_t half) {
  const Descriptor words = {.address = uint64_t{half} * kWords * kWordBytes, .lengthWords = kWords};
  rig.stream.add(enableBus(kCore));
  rig.stream.add(enableCore(kCore));
  rig.send(0, words);
  rig.fetch(0, words);
}

Trial twoDispatches(std::optional<Action::Kind> between) {
  Rig rig = echoRig();
  addEcho(rig, 0);
  rig.nextStream();
  addEcho(rig, 1);
  if (between)
    rig.trial.actions.push_back({*between, 1});
  rig.trial.actions.push_back({.stream = between == Action::Kind::Rewrite ? 0U : 1U});
  return rig.finish();
}

Trial changeOfProgram() {
  Rig rig = echoRig();
  addEcho(rig, 0);
  rig.run(runningEcho(2));
  addEcho(rig, 1);
  return rig.finish();
}

/// Only the words that differ are written, so the others must outlast the reset.
Trial changeOfSomeWords() {
  auto programIn = [](Cdo &cdo) {
    return std::ranges::find_if(cdo.commands, [](const CdoCommand &command) {
      return std::holds_alternative<BlockWrite>(command);
    });
  };
  Cdo before = runningEcho(1), after = runningEcho(2);
  const BlockWrite old = std::get<BlockWrite>(*programIn(before));
  auto &changed = std::get<BlockWrite>(*programIn(after));
  while (changed.words.back() == old.words[changed.words.size() - 1])
    changed.words.pop_back();
  const auto first = std::ranges::mismatch(changed.words, old.words).in1;
  changed.address += uint32_t(first - changed.words.begin()) * kWordBytes;
  changed.words.erase(changed.words.begin(), first);

  Rig rig = echoRig();
  addEcho(rig, 0);
  rig.nextStream();
  rig.run(after);
  addEcho(rig, 1);
  rig.trial.actions.push_back({.stream = 1});
  return rig.finish();
}

/// The core runs, or waits for its lock, while the stream writes each overlay.
Trial overlays() {
  Rig rig(size_t{2} * kWords, size_t{2} * kWords);
  rig.connectBothWays(kCore);
  rig.configure(Rig::loadCore(kCore, BusProgram().echoWithOverlay(kWords, 1)));
  rig.stream.add(enableBus(kCore));
  rig.stream.add(enableCore(kCore));
  for (uint32_t half : {0, 1}) {
    const Bytes code = isa::assemble(BusProgram().echoWithOverlay(kWords, int(half) + 2)).code;
    std::vector<uint32_t> words((code.size() - kOverlayAddress) / kWordBytes);
    std::memcpy(words.data(), &code[kOverlayAddress], words.size() * kWordBytes);
    rig.stream.operations.emplace_back(
        BlockWrite{arrayAddress(kCore, kProgramMemoryOffset + kOverlayAddress), words});
    addEcho(rig, half);
  }
  return rig.finish();
}

} // namespace

Probes dispatchProbes() {
  using enum Rung;
  return {
      {Dispatches, "a second dispatch", [] { return twoDispatches({}); }},
      {Dispatches, "a dispatch after another context's",
       [] { return twoDispatches(Action::Kind::Interlude); }},
      {Dispatches, "a dispatch after six idle seconds",
       [] { return twoDispatches(Action::Kind::Idle); }},
      {Dispatches, "a stream that the host has rewritten",
       [] { return twoDispatches(Action::Kind::Rewrite); }},
      {Dispatches, "the stream changes a core's program", changeOfProgram},
      {Dispatches, "the stream changes some words of a core's program", changeOfSomeWords},
      {Dispatches, "the stream writes an overlay into a core that runs", overlays},
  };
}

} // namespace deploy::selftest
