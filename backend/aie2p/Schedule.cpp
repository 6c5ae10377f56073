// Drives spilling, scheduling and allocation, and falls back step by step when registers run out.

#include "backend/aie2p/Schedule.h"

#include "backend/aie2p/Allocate.h"
#include "backend/aie2p/Flatten.h"
#include "backend/aie2p/Headroom.h"
#include "backend/aie2p/ListScheduler.h"
#include "backend/aie2p/ModuloScheduler.h"
#include "backend/aie2p/Prepare.h"
#include "backend/aie2p/Spill.h"
#include "support/Interrupt.h"
#include "support/Memo.h"

#include "mlir/IR/Threading.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;

namespace deploy::aie2p {
namespace {

struct Scheduled {
  MachineFunction machine;
  Assignment assignment;
};

/// Pipelines the loops that ask for it. Returns the registers that suit them.
Assignment pipelineLoops(MachineFunction &machine, const PerFile<int> &withheld) {
  Assignment hint;
  for (MachineBlock &block : machine.blocks)
    if (block.loop && block.loop->maxStages > 1)
      if (std::optional<Assignment> assignment = pipeline(block, machine.webs, withheld))
        hint = std::move(*assignment);
  return hint;
}

/// Colours the freest schedule of the straight code that allows it.
std::variant<Assignment, File> scheduleAndColour(MachineFunction &machine, const Assignment &hint) {
  for (PerFile<bool> inOrder{};;) {
    scheduleBlocks(machine, inOrder);
    auto result = colour(machine.webs, computeOccupancy(machine), hint);
    const File *full = std::get_if<File>(&result);
    if (!full || std::exchange(inOrder[*full], true))
      return result;
  }
}

/// A schedule, or the reason why there is none. The reason is empty if it has been reported.
using Attempt = std::variant<Scheduled, std::string>;

/// Each failure withholds one more register of the file from the spiller and the pipeliner, to
/// leave room for the gaps between values.
Attempt attempt(FuncOp function, int stackBytes, bool pipelines) {
  constexpr int kMaxWithheldWhilePipelining = 2;
  if (pipelines && failed(makeHeadroom(function, stackBytes)))
    return "";
  for (PerFile<int> withheld{};;) {
    FailureOr<Coalescing> coalescing = fitRegisters(function, withheld);
    if (failed(coalescing))
      return "";
    if (!layOutStack(function, coalescing->liveness, stackBytes))
      return llvm::formatv(
          "keeps more values at once than fit the registers and {0} bytes of stack", stackBytes);
    MachineFunction machine = flatten(function, *coalescing);
    Assignment hint = pipelines ? pipelineLoops(machine, withheld) : Assignment();
    auto result = scheduleAndColour(machine, hint);
    if (auto *assignment = std::get_if<Assignment>(&result))
      return Scheduled{std::move(machine), std::move(*assignment)};

    File full = std::get<File>(result);
    if (++withheld[full] > (pipelines ? kMaxWithheldWhilePipelining : fileSize(full) - 1))
      return llvm::formatv("needs more {0} registers than there are", fileName(full));
  }
}

/// Without pipelining the spiller's count of live values is exact, so that is the last resort.
FailureOr<Scheduled> scheduleFunction(FuncOp function, int stackBytes) {
  materializeLoopControl(function);
  std::string reason;
  for (bool pipelines : {true, false}) {
    OwningOpRef<FuncOp> copy = function.clone();
    Attempt result = attempt(*copy, stackBytes, pipelines);
    if (auto *scheduled = std::get_if<Scheduled>(&result))
      return std::move(*scheduled);
    reason = std::get<std::string>(result);
    if (reason.empty())
      return failure();
  }
  return function.emitOpError(reason);
}

isa::Instruction withRegisters(const Instr &instr, const Assignment &assignment) {
  isa::Instruction instruction = instr.standIn;
  instruction.form = &instr.form();
  for (auto [value, place] : llvm::zip(instruction.values, instr.places))
    if (place.web >= 0)
      value = *subRegister(assignment[place.web], place.offset, place.unitCount);
  return instruction;
}

/// A function's code, which refers to nothing in an MLIR context.
struct Listing {
  struct Label {
    std::string name;
    bool endsLoop = false;
  };
  struct Line {
    std::vector<Label> labels;
    /// Each with its symbol, if it has one.
    std::map<isa::Slot, std::pair<isa::Instruction, std::string>> bundle;
  };

  /// Its labels begin with this and a dot.
  std::string function;
  std::vector<Line> lines;
};

Listing listingOf(StringRef function, const Scheduled &scheduled) {
  auto labelOf = [&](int block) { return llvm::formatv("{0}.block{1}", function, block).str(); };
  Listing listing{function.str()};
  ArrayRef<MachineBlock> blocks = scheduled.machine.blocks;
  std::vector<Listing::Label> labels;
  for (auto [index, block] : llvm::enumerate(blocks)) {
    std::vector<Listing::Line> lines(block.length);
    auto add = [&](const Instr &instr, StringRef symbol) {
      lines[instr.cycle].bundle.insert_or_assign(
          instr.form().slot, std::pair(withRegisters(instr, scheduled.assignment), symbol.str()));
    };
    for (const Instr &instr : block.instrs)
      add(instr, instr.symbol);
    if (block.branch)
      add(*block.branch, block.target < 0 ? "" : labelOf(block.target));

    if (llvm::any_of(blocks, [&](const MachineBlock &other) { return other.target == int(index); }))
      labels.push_back({labelOf(int(index))});
    for (auto [cycle, line] : llvm::enumerate(lines)) {
      if (block.loop && int(cycle) == block.loop->firstCycle)
        labels.push_back({block.loop->firstLabel});
      if (block.loop && int(cycle) == block.length - 1)
        labels.push_back({block.loop->lastLabel, /*endsLoop=*/true});
      line.labels = std::exchange(labels, {});
      listing.lines.push_back(std::move(line));
    }
  }
  return listing;
}

void emitCode(FuncOp function, const Listing &listing) {
  OpBuilder builder(function);
  Location location = function.getLoc();
  builder.createBlock(&builder.create<CodeOp>(location, function.getSymName()).getRegion());
  auto renamed = [&](StringRef symbol) {
    return symbol.consume_front(listing.function + ".")
               ? (function.getSymName() + "." + symbol).str()
               : symbol.str();
  };
  for (const Listing::Line &line : listing.lines) {
    for (const Listing::Label &label : line.labels)
      builder.create<LabelOp>(location, renamed(label.name), label.endsLoop);
    SmallVector<Attribute> bundle;
    for (const auto &[instruction, symbol] : llvm::make_second_range(line.bundle))
      bundle.push_back(InstructionAttr::get(builder.getContext(), instruction, renamed(symbol)));
    builder.create<BundleOp>(location, builder.getArrayAttr(bundle));
  }
}

/// A model's shapes, and the attempts to fit its program, have most of their kernels in common.
std::shared_ptr<const Listing> findOrSchedule(FuncOp function, int stackBytes) {
  static auto *known = new Memo<Listing>(1024);
  OwningOpRef<FuncOp> unnamed = function.clone();
  unnamed->setSymName(std::to_string(stackBytes));
  std::string text;
  llvm::raw_string_ostream stream(text);
  (*unnamed)->print(stream, OpPrintingFlags().useLocalScope().assumeVerified());
  std::string key = llvm::toHex(llvm::BLAKE3::hash(llvm::arrayRefFromStringRef(text)));
  if (std::shared_ptr<const Listing> listing = known->find(key))
    return listing;
  FailureOr<Scheduled> scheduled = scheduleFunction(function, stackBytes);
  return failed(scheduled) ? nullptr
                           : known->add(key, listingOf(function.getSymName(), *scheduled));
}

} // namespace

LogicalResult schedule(ModuleOp module, int stackBytes) {
  SmallVector<FuncOp> functions(module.getOps<FuncOp>());
  std::vector<std::shared_ptr<const Listing>> results(functions.size());
  auto scheduleOne = [&](size_t index) {
    if (!isInterrupted())
      results[index] = findOrSchedule(functions[index], stackBytes);
    return success(results[index] != nullptr);
  };
  if (failed(failableParallelForEachN(module.getContext(), 0, functions.size(), scheduleOne)))
    return failure();
  for (auto [function, listing] : llvm::zip(functions, results)) {
    emitCode(function, *listing);
    function.erase();
  }
  return success();
}

} // namespace deploy::aie2p
