// Encodes the cores' scripts into their pages.

#include "backend/array/Pages.h"

#include "midend/array/Fabric.h"

#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;
namespace script = kernel::script;

namespace {

using backend::ScalarValues;
using Commands = std::vector<script::Command>;

void appendBlock(Commands &commands, Block &block, const ScalarValues &values);

void appendNested(Commands &commands, const script::Command &opening, Region &region,
                  const ScalarValues &values) {
  commands.push_back(opening);
  appendBlock(commands, region.front(), values);
  commands.emplace_back(script::End{});
}

void appendSplit(Commands &commands, IfColumnOp split, const ScalarValues &values) {
  commands.emplace_back(script::IfColumnBelow{int(split.getBelow())});
  appendBlock(commands, split.getActive().front(), values);
  appendNested(commands, script::Else{}, split.getIdle(), values);
}

void appendBlock(Commands &commands, Block &block, const ScalarValues &values) {
  for (Operation &op : block) {
    TypeSwitch<Operation *>(&op)
        .Case([&](DefineOp define) {
          commands.emplace_back(script::Define{
              int(define.getId()), define.getDescriptor().toHardware(xdna::TileKind::Core)});
        })
        .Case([&](StartOp start) {
          commands.emplace_back(script::Start{fabric::coreChannel(start.getPort()),
                                              int(start.getId()), uint32_t(start.getRuns())});
        })
        .Case([&](WaitOp wait) {
          commands.emplace_back(
              script::Wait{fabric::coreLock(wait.getPort()), int(wait.getRuns())});
        })
        .Case([&](RunOp run) {
          commands.emplace_back(script::Run{run.getKernelAttr().getAttr(), run.getCall()});
        })
        .Case([&](RepeatOp loop) {
          auto times =
              loop.getScalar() ? values.lookup(*loop.getScalar()) : int64_t(loop.getTimes());
          appendNested(commands, script::Repeat{times}, loop.getBodyRegion(), values);
        })
        .Case([&](IfColumnOp split) { appendSplit(commands, split, values); });
  }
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
      for (PhaseOp phase : make_range(first, end))
        appendBlock(commands, *(*std::next(phase.getOps<ScriptOp>().begin(), row)).getBody(),
                    values);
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
