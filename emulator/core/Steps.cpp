// A block's micro-operations while it is being built, and their optimisation.
#include "emulator/core/Steps.h"

#include "emulator/core/Undefined.h"

#include <algorithm>
#include <bit>

namespace deploy::emulator {
namespace {

using Kind = Action::Kind;

bool anyOverlaps(std::span<const Extent> extents, Extent extent) {
  return std::ranges::any_of(extents, [&](Extent other) { return other.overlaps(extent); });
}

/// Lets the one reader of a captured register read the register, if that has not changed by then.
bool removeCapture(Steps &steps, size_t capture) {
  const Extent latch = steps[capture].operands[0];
  const Extent reg = steps[capture].operands[1];
  for (Step &step : std::span(steps).subspan(capture + 1)) {
    if (const auto reader = std::ranges::find(step.inputs(), latch);
        reader != step.inputs().end()) {
      *reader = reg;
      return true;
    }
    if (anyOverlaps(step.outputs(), reg))
      break;
  }
  return false;
}

/// Whether a step gives the same result after the steps `between`, which do not need that result.
bool canDelay(Step &step, std::span<Step> between) {
  const Kind kind = step.action->kind;
  if ((kind != Kind::Compute && kind != Kind::Load) || step.outputs().size() != 1)
    return false;
  return std::ranges::none_of(between, [&](Step &other) {
    return (kind == Kind::Load && other.action->kind == Kind::Store) ||
           anyOverlaps(other.inputs(), step.outputs()[0]) ||
           std::ranges::any_of(other.outputs(),
                               [&](Extent output) { return anyOverlaps(step.inputs(), output); });
  });
}

/// Lets the producer of the last step's latch write the register: at once if nothing touches the
/// register before the commit, or else by moving the producer to the commit's place.
void removeLastCommit(Steps &steps) {
  const Extent reg = steps.back().operands[0];
  const Extent latch = steps.back().operands[1];
  const auto commit = steps.end() - 1;
  const auto found = std::find_if(std::make_reverse_iterator(commit), steps.rend(),
                                  [&](Step &step) { return anyOverlaps(step.outputs(), latch); });
  if (found == steps.rend() || found->action->kind == Kind::Request)
    return;
  const auto producer = found.base() - 1;
  const std::span<Step> between(producer + 1, commit);

  if (std::ranges::none_of(between, [&](Step &step) { return anyOverlaps(step.operands, reg); })) {
    std::ranges::replace(producer->outputs(), latch, reg);
    for (Step &step : between)
      for (Extent &input : step.inputs())
        if (latch.contains(input))
          input.offset += reg.offset - latch.offset;
    steps.pop_back();
  } else if (canDelay(*producer, between)) {
    producer->outputs()[0] = reg;
    *commit = *producer;
    steps.erase(producer);
  }
}

} // namespace

MicroOp Step::toMicroOp() const {
  MicroOp op{action->run, action};
  std::ranges::transform(operands, op.operands.begin(), &Extent::place);
  return op;
}

uint64_t Step::footprint() const {
  uint64_t lines = 0;
  for (const Extent extent : operands)
    if (extent.offset < Machine::kRegisterBytes)
      for (uint32_t line = extent.offset / 64; line * 64 < extent.end(); ++line)
        lines |= uint64_t{1} << line;
  return lines;
}

const Action &copyAction(uint32_t bytes) {
  static const auto actions = [] {
    std::vector<Action> result;
    for (uint32_t size = kWordBytes; size <= 256; size *= 2) {
      const Value value{Value::Kind::Latch, {0, size}};
      result.push_back({.run = copyFunction(size).run,
                        .spread = spreadByMoving(1),
                        .outputCount = 1,
                        .operands = {value, value}});
    }
    return result;
  }();
  return actions[std::countr_zero(bytes / kWordBytes)];
}

void removeCopies(Steps &steps) {
  Steps kept;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Kind kind = steps[i].action->kind;
    if (kind == Kind::Capture && removeCapture(steps, i))
      continue;
    kept.push_back(std::move(steps[i]));
    if (kind == Kind::Commit)
      removeLastCommit(kept);
  }
  steps = std::move(kept);
}

} // namespace deploy::emulator
