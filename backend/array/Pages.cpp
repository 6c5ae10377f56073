// Encodes the cores' scripts into their pages.

#include "backend/array/Pages.h"

#include "midend/phases/Commands.h"

#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
namespace script = kernel::script;

namespace {

using Commands = std::vector<script::Command>;

/// Points the runs of kernels that the program lacks to the phase's overlays.
void useOverlays(MutableArrayRef<script::Command> commands, PhaseOp phase,
                 const backend::CoreProgram &program) {
  if (!phase.getOverlays())
    return;
  for (script::Command &command : commands)
    if (auto *run = std::get_if<script::Run>(&command))
      for (auto overlay : phase.getOverlaysAttr().getAsRange<OverlayAttr>())
        if (program.ownerOf(overlay.getKernel().getValue()) == program.ownerOf(run->kernel))
          run->overlay = overlay.getAddress();
}

LogicalResult write(PhaseOp phase, const backend::CoreProgram &program, const Commands &commands,
                    MutableArrayRef<uint8_t> room) {
  std::vector<uint32_t> words = program.encode(commands);
  if (words.size() * xdna::kWordBytes > room.size())
    return phase.emitOpError() << "has a page of " << room.size() << " bytes for "
                               << words.size() * xdna::kWordBytes << " bytes of commands";
  for (auto [index, word] : enumerate(words))
    llvm::support::endian::write32le(&room[index * xdna::kWordBytes], word);
  return success();
}

} // namespace

LogicalResult backend::writePages(func::FuncOp function, ArrayRef<CoreProgram> programs,
                                  const ScalarValues &values, MutableArrayRef<uint8_t> constants) {
  SmallVector<PhaseOp> phases = to_vector(function.getOps<PhaseOp>());
  for (auto *first = phases.begin(), *end = first; first != phases.end(); first = end) {
    end = std::find_if(first + 1, phases.end(), [](PhaseOp phase) { return phase.getPage(); });
    const CoreProgram &program = programs[first->getProgram()];
    auto bytes = int64_t(first->getPageBytes());
    bool bootsNext = end == phases.end() || end->getBoots();

    for (auto [row, address] : enumerate(*first->getPage())) {
      Commands commands;
      for (PhaseOp phase : make_range(first, end)) {
        Commands own = tile::commandsOf(*std::next(phase.getOps<ScriptOp>().begin(), row),
                                        [&](StringRef name) { return values.lookup(name); });
        useOverlays(own, phase, program);
        append_range(commands, own);
      }
      commands.emplace_back(
          script::NextPage{bootsNext ? kernel::kBootPageBytes : int64_t(end->getPageBytes())});
      if (failed(write(*first, program, commands, constants.slice(address, bytes))))
        return failure();
      if (first->getBoots() &&
          failed(write(*first, program, {script::NextPage{bytes}},
                       constants.slice(address - kernel::kBootPageBytes, kernel::kBootPageBytes))))
        return failure();
    }
  }
  return success();
}
