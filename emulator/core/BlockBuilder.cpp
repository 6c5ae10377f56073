// Runs the pipeline ahead of time over a straight run of bundles.
#include "emulator/core/BlockBuilder.h"

#include "emulator/core/Hazards.h"
#include "emulator/core/Steps.h"

#include <algorithm>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;
using Kind = Action::Kind;

/// Bounds how far a core overruns its time limit.
constexpr uint32_t kMaxBlockBundles = 128;

/// Within a cycle everything reads the old registers and the old memory.
int rankInCycle(const Step &step) {
  return step.action->kind == Kind::Commit ? 2 : step.action->kind == Kind::Store ? 1 : 0;
}

Step makeStep(const Action &action, const InFlight &owner) {
  Step step{&action};
  for (const Value &value : action.operands) {
    step.operands.push_back(value.extent);
    if (value.kind == Value::Kind::Latch)
      step.operands.back().offset += owner.frameOffset();
  }
  return step;
}

/// Makes a copy between two parts of the state that no instruction asks for by itself.
Step makeCopy(Extent to, Extent from) { return {&copyAction(to.bytes), {to, from}}; }

/// Appends the latches of a bundle that have been filled and are yet to be read.
void appendLiveLatches(const InFlight &entry, std::vector<Extent> &latches) {
  std::vector<Extent> filled;
  for (const Action &action : entry.bundle->actions) {
    Step step = makeStep(action, entry);
    if (action.cycle <= entry.cycle) {
      std::ranges::copy(step.outputs(), std::back_inserter(filled));
      continue;
    }
    std::ranges::copy_if(step.inputs(), std::back_inserter(latches), [&](Extent input) {
      return input.offset >= Machine::kFrames &&
             std::ranges::any_of(filled, [&](Extent latch) { return latch.overlaps(input); });
    });
  }
}

class BlockBuilder {
public:
  BlockBuilder(Program &program, Pipeline pipeline, uint32_t address, uint32_t le)
      : program(program), pipeline(std::move(pipeline)), le(le), halting(address == kHalted) {
    block.first = block.last = block.end = address;
  }

  Block build() && {
    while (!finished) {
      if (halting)
        finished = pipeline.empty();
      else
        issue(program.bundleAt(block.end));
      runCycle();
    }
    block.next = halting ? kHalted : block.end;
    removeCopies(steps);
    for (const Step &step : steps) {
      block.ops.push_back(step.toMicroOp());
      block.footprint |= step.footprint();
    }
    for (const InFlight &entry : pipeline)
      appendLiveLatches(entry, block.liveLatches);
    block.after = std::move(pipeline);
    return std::move(block);
  }

private:
  void issue(const LoweredBundle &bundle) {
    checkIssue(pipeline, bundle, program.portCheck());
    pipeline.push_back({&bundle, 0, freeFrame(bundle)});
    block.last = bundle.address;
    block.end = bundle.address + bundle.bytes;
    ++block.bundles;
    block.bytesFromLoopSetup += bundle.bytes;
    halting = bundle.halts;

    block.branch.reset();
    for (const InFlight &entry : pipeline) {
      if (entry.bundle->branches && entry.cycle <= isa::kDelaySlots) {
        block.branch = entry.bundle->address;
        block.resolvesBranch = entry.cycle == isa::kDelaySlots;
      }
    }
    if (le >= block.last && le < block.end)
      block.loopEnd = le;
    finished = block.resolvesBranch || block.loopEnd == le || block.bundles == kMaxBlockBundles;
  }

  uint32_t freeFrame(const LoweredBundle &bundle) const {
    const auto isTaken = [&](uint32_t frame) {
      return std::ranges::any_of(pipeline, [&](const InFlight &entry) {
        return entry.frame == frame && entry.bundle->latchBytes != 0;
      });
    };
    if (bundle.latchBytes == 0 || !isTaken(bundle.preferredFrame))
      return bundle.preferredFrame;
    uint32_t frame = Machine::kFrameCount - 1;
    while (isTaken(frame))
      --frame;
    return frame;
  }

  void runCycle() {
    Steps cycle;
    for (InFlight &entry : pipeline) {
      ++entry.cycle;
      for (const Action &action : entry.bundle->actions)
        if (action.cycle == entry.cycle)
          cycle.push_back(makeStep(action, entry));
    }
    std::erase_if(pipeline, [](const InFlight &e) { return e.cycle >= e.bundle->cycles; });
    std::ranges::stable_sort(cycle, {}, rankInCycle);

    const auto firstCommit = std::ranges::find(cycle, 2, rankInCycle);
    const std::span<const Step> commits(firstCommit, cycle.end());
    checkCommits(commits);
    scratch = Machine::kScratch;
    for (Step &step : cycle) {
      for (size_t i = step.action->outputCount; i < step.operands.size(); ++i)
        forward(step.operands[i], step.action->operands[i].access.bypass, commits);
      noteEffects(step);
      steps.push_back(step);
    }
  }

  /// Lets an operand on a bypass see the results on that bypass that land in this cycle.
  void forward(Extent &operand, isa::Bypass bypass, std::span<const Step> commits) {
    const Extent reg = operand;
    for (const Step &commit : commits) {
      const Extent written = commit.operands[0];
      const Extent latch = commit.operands[1];
      if (bypass == isa::Bypass::None || commit.action->operands[0].access.bypass != bypass ||
          !written.overlaps(reg))
        continue;
      if (written.contains(reg)) {
        operand = {latch.offset + (reg.offset - written.offset), reg.bytes};
        return;
      }
      if (operand == reg) {
        operand = {scratch, reg.bytes};
        scratch = operand.end();
        steps.push_back(makeCopy(operand, reg));
      }
      steps.push_back(
          makeCopy({operand.offset + (written.offset - reg.offset), written.bytes}, latch));
    }
  }

  void noteEffects(const Step &step) {
    static const Place kLs = placeOf("ls"), kLe = placeOf("le"), kLc = placeOf("lc");
    finished |= step.action->kind == Kind::Request;
    if (step.action->kind != Kind::Commit)
      return;
    const Place written = step.operands[0].place();
    if (written == kLs || written == kLe || written == kLc) {
      // A load writes the register late, so the distance counts from the bundle now issuing.
      block.loopSetup = step.action->address;
      block.bytesFromLoopSetup = block.end - block.last;
    }
    block.setsLoopCount |= written == kLc;
    finished |= written == kLe;
  }

  Program &program;
  Pipeline pipeline;
  const uint32_t le;
  Block block;
  Steps steps;
  uint32_t scratch = 0;
  bool halting;
  bool finished = false;
};

} // namespace

Block buildBlock(Program &program, Pipeline pipeline, uint32_t address, uint32_t le) {
  return BlockBuilder(program, std::move(pipeline), address, le).build();
}

} // namespace deploy::emulator
