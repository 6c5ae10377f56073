// Turns a script into the commands of a page.

#include "midend/phases/Commands.h"

#include "support/Memo.h"

#include "midend/array/Fabric.h"
#include "midend/phases/Scripts.h"

using namespace mlir;

namespace deploy::tile {
namespace {

namespace script = kernel::script;
using script::kControlBytes;

/// Entering a routine and leaving it take about 35 cycles, which a smaller gain is not worth.
constexpr int64_t kLeastGainBytes = 160;

struct Token {
  script::Command command;
  int64_t bytes = 0;
  /// Equal for equal commands. Negative for those that no routine may hold.
  int64_t kind = -1;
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
    shrinkTo(kUsualScriptBytes, kLeastGainBytes);
    // Its room was measured with other addresses, with which other commands may have been equal.
    if (auto phase = script->getParentOfType<PhaseOp>())
      shrinkTo(int64_t(phase.getRoom()), 0);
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
  void search(ArrayRef<size_t> starts, size_t length, int64_t bytes, Recurrence &best) const;
  Recurrence findBest(int64_t leastGain) const;
  void shrinkTo(int64_t room, int64_t leastGain);
  void addRoutine(const Recurrence &best);

  function_ref<int64_t(StringRef)> valueOf;
  /// An op of each kind.
  SmallVector<Operation *> kinds;
  int routines = 0;
};

void CommandList::append(Operation *op, script::Command command, int64_t bytes) {
  auto *known = find_if(kinds, [&](Operation *other) {
    return other->getName() == op->getName() &&
           op->getName().compareOpProperties(op->getPropertiesStorage(),
                                             other->getPropertiesStorage());
  });
  tokens.push_back({std::move(command), bytes, known - kinds.begin()});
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
void CommandList::search(ArrayRef<size_t> starts, size_t length, int64_t bytes,
                         Recurrence &best) const {
  SmallVector<size_t> apart;
  for (size_t start : starts)
    if (apart.empty() || start >= apart.back() + length)
      apart.push_back(start);
  int64_t count = std::ssize(apart);
  if (count < 2)
    return;
  if (int64_t gain = (count - 1) * bytes - count * kControlBytes; gain > best.gain)
    best = {apart, length, gain};

  std::map<int64_t, SmallVector<size_t>> byNext;
  for (size_t start : starts)
    if (start + length < tokens.size() && tokens[start + length].kind >= 0)
      byNext[tokens[start + length].kind].push_back(start);
  for (ArrayRef<size_t> same : llvm::make_second_range(byNext))
    search(same, length + 1, bytes + tokens[same.front() + length].bytes, best);
}

Recurrence CommandList::findBest(int64_t leastGain) const {
  // The rows of a layer have the same pattern, as do layers that repeat, and each is asked often.
  static auto *known = new Memo<Recurrence>(1024);
  std::vector<int64_t> pattern = {leastGain};
  for (const Token &token : tokens)
    append_range(pattern, std::array{token.kind, token.bytes});
  std::string key(reinterpret_cast<const char *>(pattern.data()), pattern.size() * sizeof(int64_t));
  if (std::shared_ptr<const Recurrence> best = known->find(key))
    return *best;
  Recurrence best{.gain = leastGain};
  search(to_vector(seq(tokens.size())), 0, 0, best);
  return *known->add(std::move(key), std::move(best));
}

void CommandList::shrinkTo(int64_t room, int64_t leastGain) {
  while (bytes() + kPageTrailerBytes > room) {
    Recurrence best = findBest(leastGain);
    if (best.starts.empty())
      return;
    addRoutine(best);
  }
}

/// The first of the runs stays where it is, as the routine.
void CommandList::addRoutine(const Recurrence &best) {
  int number = routines++;
  for (size_t start : reverse(drop_begin(best.starts))) {
    tokens.erase(tokens.begin() + start + 1, tokens.begin() + start + best.length);
    tokens[start] = {script::Recall{number}, kControlBytes, std::ssize(kinds) + number};
  }
  size_t first = best.starts.front();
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
