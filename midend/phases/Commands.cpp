// Turns a script into the commands of a page.

#include "midend/phases/Commands.h"

#include "support/Memo.h"

#include "midend/array/Fabric.h"
#include "midend/phases/Scripts.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace deploy::tile {
namespace {

namespace script = kernel::script;
using script::kControlBytes;

/// A routine of less gain would only lengthen the search.
constexpr int64_t kLeastGainBytes = 160;
/// What the search charges for entering a routine, and for leaving it. docs/scripts.md has the
/// commands' times.
constexpr int64_t kJumpCycles = 14;
/// What a byte of a page is worth, in cycles.
constexpr int64_t kLeastPrice = 1, kHighestPrice = 64;
/// A phase of fewer cycles cannot hide the set-up of a page, so it should share one.
constexpr int64_t kShortPhaseCycles = 25'000;

struct Token {
  script::Command command;
  int64_t bytes = 0;
  /// Equal for equal commands. Negative for those that no routine may hold.
  int64_t kind = -1;
  /// How often it is executed.
  int64_t runs = 0;
};

/// A routine must gain more than `leastGain` bytes. With a `price`, its time counts against that.
struct Terms {
  int64_t leastGain = 0;
  /// In cycles for a byte.
  std::optional<int64_t> price;
};

/// Equal runs of tokens that do not overlap.
struct Recurrence {
  SmallVector<size_t> starts;
  size_t length = 0;
  int64_t gain = 0;
};

class CommandList {
public:
  CommandList(ScriptOp script, function_ref<int64_t(StringRef)> valueOf) : valueOf(valueOf) {
    append(*script.getBody());
    auto phase = script->getParentOfType<PhaseOp>();
    if (phase && succeeded(shrinkWhereCold(phase)))
      return;
    shrinkTo(kUsualScriptBytes, {kLeastGainBytes});
    // Its room was measured with other addresses, with which other commands may have been equal.
    if (phase)
      shrinkTo(int64_t(phase.getRoom()), {});
  }

  int64_t bytes() const {
    int64_t sum = 0;
    for (const Token &token : tokens)
      sum += token.bytes;
    return sum;
  }

  std::vector<Token> tokens;

private:
  void append(Block &block);
  void append(Operation *op, script::Command command, int64_t bytes);
  void search(ArrayRef<size_t> starts, size_t length, int64_t bytes, Terms terms,
              Recurrence &best) const;
  Recurrence findBest(Terms terms) const;
  bool fits(int64_t room) const { return bytes() + kPageTrailerBytes <= room; }
  void shrinkTo(int64_t room, Terms terms);
  LogicalResult shrinkWhereCold(PhaseOp phase);
  void addRoutine(const Recurrence &best);

  function_ref<int64_t(StringRef)> valueOf;
  /// An op of each kind.
  SmallVector<Operation *> kinds;
  int routines = 0;
  /// Of the block that is being appended.
  int64_t runs = 1;
};

void CommandList::append(Operation *op, script::Command command, int64_t bytes) {
  auto *known = find_if(kinds, [&](Operation *other) {
    return other->getName() == op->getName() &&
           op->getName().compareOpProperties(op->getPropertiesStorage(),
                                             other->getPropertiesStorage());
  });
  tokens.push_back({std::move(command), bytes, known - kinds.begin(), runs});
  if (known == kinds.end())
    kinds.push_back(op);
}

void CommandList::append(Block &block) {
  for (Operation &op : block) {
    TypeSwitch<Operation *>(&op)
        .Case([&](DefineOp define) {
          append(define,
                 script::Define{int(define.getId()),
                                define.getDescriptor().toHardware(xdna::TileKind::Core)},
                 script::kDefineBytes);
        })
        .Case([&](StartOp start) {
          append(start,
                 script::Start{fabric::coreChannel(start.getPort()), int(start.getId()),
                               uint32_t(start.getRuns())},
                 script::kTransferBytes);
        })
        .Case([&](array::WaitOp wait) {
          append(wait, script::Wait{fabric::coreLock(wait.getPort()), int(wait.getRuns())},
                 script::kTransferBytes);
        })
        .Case([&](RunOp run) {
          kernel::Call call = run.getCall();
          append(run, script::Run{run.getKernelAttr().getAttr(), call},
                 script::runBytes(std::ssize(call.operands)));
        })
        .Case([&](RepeatOp loop) {
          int64_t times = loop.getScalar() ? valueOf(*loop.getScalar()) - int64_t(loop.getFewer())
                                           : int64_t(loop.getTimes());
          tokens.push_back({script::Repeat{times}, kControlBytes});
          // The commands must not depend on a scalar's value, so this takes its largest.
          llvm::SaveAndRestore inside(runs, runs * int64_t(loop.getTimes()));
          append(*loop.getBody());
          tokens.push_back({script::End{}, kControlBytes});
        })
        .Case([&](IfColumnOp split) {
          tokens.push_back({script::IfColumnBelow{int(split.getBelow())}, kControlBytes});
          append(split.getActive().front());
          tokens.push_back({script::Else{}, kControlBytes});
          append(split.getIdle().front());
          tokens.push_back({script::End{}});
        });
  }
}

/// The tokens at `starts` agree for `length`. Tries that, and each way in which they go on.
void CommandList::search(ArrayRef<size_t> starts, size_t length, int64_t bytes, Terms terms,
                         Recurrence &best) const {
  SmallVector<size_t> apart, cold;
  int64_t gain = -bytes;
  for (size_t start : starts) {
    if (!apart.empty() && start < apart.back() + length)
      continue;
    apart.push_back(start);
    // The first is only left, and the others are entered too.
    int64_t jumps = tokens[start].runs * (cold.empty() ? 1 : 2);
    int64_t saved = bytes - kControlBytes - (terms.price ? jumps * kJumpCycles / *terms.price : 0);
    if (saved > 0) {
      cold.push_back(start);
      gain += saved;
    }
  }
  if (apart.size() < 2)
    return;
  if (gain > best.gain)
    best = {cold, length, gain};

  std::map<int64_t, SmallVector<size_t>> byNext;
  for (size_t start : starts)
    if (start + length < tokens.size() && tokens[start + length].kind >= 0)
      byNext[tokens[start + length].kind].push_back(start);
  for (ArrayRef<size_t> same : llvm::make_second_range(byNext))
    search(same, length + 1, bytes + tokens[same.front() + length].bytes, terms, best);
}

Recurrence CommandList::findBest(Terms terms) const {
  // The rows of a layer have the same pattern, as do layers that repeat, and each is asked often.
  static auto *known = new Memo<Recurrence>(1024);
  std::vector<int64_t> pattern = {terms.leastGain, terms.price.value_or(0)};
  for (const Token &token : tokens)
    append_range(pattern, std::array{token.kind, token.bytes, terms.price ? token.runs : 0});
  std::string key(reinterpret_cast<const char *>(pattern.data()), pattern.size() * sizeof(int64_t));
  if (std::shared_ptr<const Recurrence> best = known->find(key))
    return *best;
  Recurrence best{.gain = terms.leastGain};
  search(to_vector(seq(tokens.size())), 0, 0, terms, best);
  return *known->add(std::move(key), std::move(best));
}

void CommandList::shrinkTo(int64_t room, Terms terms) {
  while (!fits(room)) {
    Recurrence best = findBest(terms);
    if (best.starts.empty())
      return;
    addRoutine(best);
  }
}

/// Leaves the busiest loops written out, as far as the room allows. A failure changes nothing.
LogicalResult CommandList::shrinkWhereCold(PhaseOp phase) {
  const auto room = int64_t(phase.getRoom());
  const std::vector<Token> whole = tokens;
  if (int64_t(phase.getCycles()) < kShortPhaseCycles)
    shrinkTo(kUsualScriptBytes, {kLeastGainBytes, kLeastPrice});
  for (int64_t price = kLeastPrice; price <= kHighestPrice; price *= 2)
    shrinkTo(room, {kLeastGainBytes, price});
  if (fits(room))
    return success();
  tokens = whole;
  routines = 0;
  return failure();
}

/// The first of the runs stays where it is, as the routine.
void CommandList::addRoutine(const Recurrence &best) {
  int number = routines++;
  size_t first = best.starts.front();
  for (size_t start : reverse(drop_begin(best.starts))) {
    int64_t recalls = tokens[start].runs;
    for (Token &token : MutableArrayRef(tokens).slice(first, best.length))
      token.runs += recalls;
    tokens.erase(tokens.begin() + start + 1, tokens.begin() + start + best.length);
    tokens[start] = {script::Recall{number}, kControlBytes, std::ssize(kinds) + number, recalls};
  }
  tokens.insert(tokens.begin() + first + best.length, {script::End{}, kControlBytes});
  tokens.insert(tokens.begin() + first, {script::Routine{number}});
}

} // namespace

std::vector<script::Command> commandsOf(ScriptOp script, function_ref<int64_t(StringRef)> valueOf) {
  std::vector<script::Command> commands;
  for (Token &token : CommandList(script, valueOf).tokens)
    commands.push_back(std::move(token.command));
  return commands;
}

int64_t encodedBytes(ScriptOp script) {
  return CommandList(script, [](StringRef) { return 1; }).bytes();
}

} // namespace deploy::tile
