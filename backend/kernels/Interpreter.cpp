// The handlers of every command but Run, and the encoding of a page.
//
// The least that a command costs is the load of the next handler's address and the jump there: 13
// cycles. So the encoder merges neighbouring starts and waits, and gives no words to Repeat or to
// the End of an IfColumnBelow.
#include "backend/kernels/Interpreter.h"

#include "backend/aie2p/Builder.h"
#include "xdna/array/Registers.h"
#include "xdna/numbers/Rounding.h"

using namespace mlir;

namespace deploy::backend {
namespace {

using aie2p::Builder;
namespace script = kernel::script;

constexpr xdna::TileKind kTile = xdna::TileKind::Core;
constexpr int kWordBytes = xdna::kWordBytes;
constexpr int kDescriptorWords = xdna::kCoreTileLimits.descriptorWords;
/// A core names its own locks after those of its three neighbours.
constexpr int kFirstOwnLock = 3 * xdna::kCoreTileLimits.locks;
constexpr xdna::Channel kRowStream = xdna::s2mm(0);

// The dot keeps these apart from the symbols of kernels.
constexpr StringLiteral kReset = "script.reset";
constexpr StringLiteral kNextPage = "script.next_page";
constexpr StringLiteral kDefine = "script.define";
constexpr StringLiteral kAgain = "script.again";
constexpr StringLiteral kSkip = "script.skip";
constexpr StringLiteral kEnter = "script.enter";
constexpr StringLiteral kReturn = "script.return";

/// One command that makes some starts and then some waits.
struct Exchange {
  int starts = 0;
  int waits = 0;

  std::string name() const { return std::format("script.exchange_{}_{}", starts, waits); }
};

/// Largest first. Each takes 50 to 80 bytes of program memory.
constexpr std::array<Exchange, 5> kExchanges = {{{2, 2}, {2, 1}, {1, 1}, {1, 0}, {0, 1}}};

constexpr uint32_t busPointer(uint32_t offset) { return xdna::kProcessorBusWindow + offset; }

std::vector<uint32_t> pageDescriptor(int64_t bytes) {
  return xdna::encode(kTile, xdna::Descriptor{.address = kernel::kScriptAddress,
                                              .lengthWords = uint32_t(bytes / kWordBytes),
                                              .release = xdna::LockAction{kernel::kPageLock, 1}});
}

Value constant(Builder &b, uint32_t bits, StringRef type = "r") {
  return b.constant(static_cast<int32_t>(bits), type);
}

Value pageDescriptorPointer(Builder &b) {
  return constant(b, busPointer(xdna::descriptorOffset(kTile, kernel::kPageDescriptor)), "p");
}

/// Stores through the processor bus, within one handler.
class Bus {
public:
  Bus(Builder &builder, bool isSpaced) : b(builder), isSpaced(isSpaced) {}

  void store(Value value, Value pointer, int offset) {
    // By the cycle of the first store, every argument of a command has been loaded.
    constexpr int kFirstCycle = 16;
    if (isSpaced)
      b.setNotBefore(kFirstCycle + kWideBusSpacing * stores++);
    b.emit("st.tm r, [p, #i]", {value, pointer, offset});
    b.setNotBefore(std::nullopt);
  }

private:
  Builder &b;
  bool isSpaced;
  int stores = 0;
};

/// Sets up what Generator.h promises, then acts as if the script asked for the boot page.
void buildReset(Builder b, bool spacesStores) {
  Bus bus(b, spacesStores);
  b.emit("movxm sp, #i", {corePointer(kernel::kScriptAddress)});
  b.emit("movx crrnd, #i", {static_cast<int>(xdna::Rounding::NearestEven)});
  for (StringRef form : {"movx crsat, #i", "movx crsrsmode, #i", "movx crupsmode, #i"})
    b.emit(form, {0});

  std::vector<uint32_t> words = pageDescriptor(kernel::kBootPageBytes);
  Value descriptor = pageDescriptorPointer(b);
  for (int word = 1; word < kDescriptorWords; ++word)
    bus.store(constant(b, words[word]), descriptor, word * kWordBytes);

  b.script() = constant(b, corePointer(kernel::kScriptAddress), "p");
  b.emit("st r, [p, #i]", {constant(b, words[0]), b.script(), 0});
  b.jump(b.addressOf(kNextPage));
}

/// Argument: the descriptor's first word, which is the only one that depends on the length.
void buildNextPage(Builder b, bool spacesStores) {
  Bus bus(b, spacesStores);
  bus.store(b.argument(), pageDescriptorPointer(b), 0);
  Value task = constant(b, xdna::encode(kTile, xdna::Task{kernel::kPageDescriptor}));
  Value queue = constant(b, busPointer(xdna::channelQueueOffset(kTile, kRowStream)), "p");
  bus.store(task, queue, 0);
  b.emit("acq #i, r", {kFirstOwnLock + kernel::kPageLock, b.constant(-1)});

  // Unlike the load of an argument, this one must stay behind the lock.
  b.script() = constant(b, corePointer(kernel::kScriptAddress), "p");
  b.jump(b.emit("lda p, [p], #i", {&b.script(), kWordBytes}));
}

/// Arguments: the descriptor's address on the bus, and its words.
void buildDefine(Builder b, bool spacesStores) {
  Bus bus(b, spacesStores);
  Value descriptor = b.argument("p");
  for (int word = 0; word < kDescriptorWords; ++word)
    bus.store(b.argument(), descriptor, word * kWordBytes);
  b.dispatch();
}

/// Arguments: a queue's address and a task for each start; a lock and a value for each wait.
void buildExchange(Builder b, Exchange exchange, bool spacesStores) {
  Bus bus(b, spacesStores);
  SmallVector<std::array<Value, 2>> pairs;
  Value next;
  b.setAccess({.unordered = true});
  for (int index = 0, count = exchange.starts + exchange.waits; index < count; ++index) {
    // The jump ends the handler later than the last pair's work does, so its load goes first.
    bool isLast = index == count - 1;
    if (isLast)
      next = b.emit("lda p, [p, #i]", {b.script(), 2 * kWordBytes});
    Value target = b.argument(index < exchange.starts ? "p" : "r");
    Value value = b.emit("lda r, [p], #i", {&b.script(), (isLast ? 2 : 1) * kWordBytes});
    pairs.push_back({target, value});
  }

  b.setAccess({});
  for (auto [queue, task] : ArrayRef(pairs).take_front(exchange.starts))
    bus.store(task, queue, 0);
  for (auto [lock, value] : ArrayRef(pairs).drop_front(exchange.starts))
    b.emit("acq r, r", {lock, value});
  b.jump(next);
}

/// Ends a handler whose last two arguments name a command: its handler, and its first argument.
/// Goes there if `condition` is not zero, and otherwise on to the next command. Selecting both
/// addresses is quicker than a branch and a second load.
void branchIf(Builder &b, Value condition) {
  Value handler = b.argument();
  Value arguments = b.argument();
  Value nextHandler = b.argument();
  Value nextArguments = b.move(b.script(), "r");
  auto select = [&](Value taken, Value otherwise) {
    return b.move(b.emit("sel.nez r, r, r, r27", {taken, otherwise, condition}), "p");
  };
  Value target = select(handler, nextHandler);
  b.script() = select(arguments, nextArguments);
  b.jump(target);
}

/// Closes a Repeat. Arguments: the repetitions that remain, their number at first, and the body's
/// first command. The count lives in the command itself, so nesting needs no stack.
void buildAgain(Builder b) {
  Value command = b.script();
  Value remaining = b.argument();
  Value initial = b.argument();
  Value fewer = b.emit("add r, r, #i", {remaining, -1});
  b.emit("st r, [p, #i]",
         {b.emit("sel.nez r, r, r, r27", {fewer, initial, remaining}), command, 0});
  branchIf(b, remaining);
}

/// Arguments: the first column that skips, and the command to which it does.
void buildSkip(Builder b) {
  Value column = b.emit("lda r, [sp, #i]", {kernel::kColumnAddress - kernel::kScriptAddress});
  branchIf(b, b.emit("geu r, r, r", {column, b.argument()}));
}

/// Ends a handler whose last two arguments name a command. Goes there, and names at `slot` the
/// command that follows its own.
void jumpAndLink(Builder &b, Value slot) {
  Value handler = b.argument("p");
  Value arguments = b.argument();
  b.emit("st r, [p, #i]", {b.argument(), slot, 0});
  b.emit("st r, [p, #i]", {b.move(b.script(), "r"), slot, kWordBytes});
  b.script() = b.move(arguments, "p");
  b.jump(handler);
}

/// Arguments: the address of those of the routine's last command, and its first command. So
/// routines need no stack either.
void buildEnter(Builder b) { jumpAndLink(b, b.argument("p")); }

/// Arguments: where to go on. That is the next command, unless the routine was recalled.
void buildReturn(Builder b) { jumpAndLink(b, b.script()); }

class PageEncoder {
public:
  PageEncoder(const llvm::StringMap<uint32_t> &addresses, RunEncoder encodeRun)
      : addresses(addresses), encodeRun(encodeRun) {}

  std::vector<uint32_t> encode(ArrayRef<script::Command> page) {
    for (rest = page; !rest.empty();)
      std::visit([&](const auto &command) { add(command); }, rest.front());
    assert(open.empty() && "a Repeat or an IfColumnBelow has no End in its page");
    for (auto [at, target] : branches) {
      words[at] = words.at(target);
      words[at + 1] = pointerTo(target + 1);
    }
    return std::move(words);
  }

private:
  /// Where a routine's commands begin, and the arguments of the one that returns from it.
  struct Body {
    size_t first, slot;
  };
  /// A Repeat, a Routine or an IfColumnBelow that waits for its End.
  struct Block {
    const script::Command *opener;
    size_t bodyWord;
  };
  /// The two words at `at` are to name the command at the word `target`.
  struct Branch {
    size_t at;
    size_t target;
  };
  static constexpr size_t kBranchWords = 2;

  void add(const script::Define &define) {
    begin(kDefine);
    words.push_back(busPointer(xdna::descriptorOffset(kTile, define.id)));
    llvm::append_range(words, xdna::encode(kTile, define.descriptor));
    take<script::Define>();
  }

  void add(const script::Start &) { addExchange(); }
  void add(const script::Wait &) { addExchange(); }

  void add(const script::Run &) { encodeRun(take<script::Run>(), words); }

  void add(const script::Repeat &) { openBlock(); }

  void add(const script::IfColumnBelow &condition) {
    begin(kSkip);
    words.push_back(condition.columns);
    words.resize(words.size() + kBranchWords);
    openBlock();
  }

  void add(const script::Routine &) { openBlock(); }

  void add(const script::Recall &) {
    Body body = routines.at(take<script::Recall>().number);
    begin(kEnter);
    words.push_back(pointerTo(body.slot));
    addBranch(body.first);
  }

  void addBranch(size_t target) {
    branches.push_back({words.size(), target});
    words.resize(words.size() + kBranchWords);
  }

  static uint32_t pointerTo(size_t word) {
    return corePointer(kernel::kScriptAddress + int64_t(word) * kWordBytes);
  }

  /// Those that did not skip the first part skip this one: no column is below 0.
  void add(const script::Else &) {
    Block first = open.pop_back_val();
    add(script::IfColumnBelow{0});
    branches.push_back({first.bodyWord - kBranchWords, words.size()});
  }

  void add(const script::End &) {
    take<script::End>();
    Block block = open.pop_back_val();
    const auto *repeat = std::get_if<script::Repeat>(block.opener);
    if (const auto *routine = std::get_if<script::Routine>(block.opener)) {
      begin(kReturn);
      routines[routine->number] = {block.bodyWord, words.size()};
      addBranch(words.size() + kBranchWords);
    } else if (!repeat) {
      branches.push_back({block.bodyWord - kBranchWords, words.size()});
    } else if (repeat->times > 1 && words.size() > block.bodyWord) {
      begin(kAgain);
      words.insert(words.end(), 2, uint32_t(repeat->times - 1));
      addBranch(block.bodyWord);
    }
  }

  void add(const script::NextPage &) {
    begin(kNextPage);
    words.push_back(pageDescriptor(take<script::NextPage>().bytes).front());
  }

  void addExchange() {
    Exchange exchange = *llvm::find_if(kExchanges, [&](Exchange e) { return comesNext(e); });
    begin(exchange.name());
    for (int index = 0; index < exchange.starts; ++index) {
      const auto &start = take<script::Start>();
      words.push_back(busPointer(xdna::channelQueueOffset(kTile, start.channel)));
      words.push_back(xdna::encode(kTile, xdna::Task{start.id, start.runs}));
    }
    for (int index = 0; index < exchange.waits; ++index) {
      const auto &wait = take<script::Wait>();
      words.push_back(kFirstOwnLock + wait.lock);
      words.push_back(-wait.count);
    }
  }

  bool comesNext(Exchange exchange) const {
    if (std::ssize(rest) < exchange.starts + exchange.waits)
      return false;
    return allAre<script::Start>(rest.take_front(exchange.starts)) &&
           allAre<script::Wait>(rest.slice(exchange.starts, exchange.waits));
  }

  template <typename Kind>
  static bool allAre(ArrayRef<script::Command> commands) {
    return llvm::all_of(commands,
                        [](const auto &command) { return std::holds_alternative<Kind>(command); });
  }

  template <typename Kind>
  const Kind &take() {
    const Kind &command = std::get<Kind>(rest.front());
    rest = rest.drop_front();
    return command;
  }

  void openBlock() {
    open.push_back({&rest.front(), words.size()});
    rest = rest.drop_front();
  }

  void begin(StringRef handler) { words.push_back(addresses.at(handler)); }

  const llvm::StringMap<uint32_t> &addresses;
  RunEncoder encodeRun;
  ArrayRef<script::Command> rest;
  std::vector<uint32_t> words;
  SmallVector<Block> open;
  SmallVector<Branch> branches;
  DenseMap<int, Body> routines;
};

} // namespace

void buildInterpreter(OpBuilder &builder, Location location, bool spacesStores) {
  buildReset(Builder(builder, location, kReset), spacesStores);
  buildNextPage(Builder(builder, location, kNextPage), spacesStores);
  buildDefine(Builder(builder, location, kDefine), spacesStores);
  for (Exchange exchange : kExchanges)
    buildExchange(Builder(builder, location, exchange.name()), exchange, spacesStores);
  buildAgain(Builder(builder, location, kAgain));
  buildSkip(Builder(builder, location, kSkip));
  buildEnter(Builder(builder, location, kEnter));
  buildReturn(Builder(builder, location, kReturn));
}

std::vector<uint32_t> encodeScript(ArrayRef<script::Command> page,
                                   const llvm::StringMap<uint32_t> &addresses,
                                   RunEncoder encodeRun) {
  return PageEncoder(addresses, encodeRun).encode(page);
}

} // namespace deploy::backend
