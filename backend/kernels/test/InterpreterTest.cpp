// Scripts on the emulated core, against a direct reading of their commands.
#include "backend/kernels/test/ScriptRunner.h"
#include "xdna/array/Registers.h"

#include <gtest/gtest.h>

#include <random>

namespace deploy::backend {
namespace {

using namespace kernel::script;
using Page = ScriptRunner::Page;
using Kind = emulator::CoreRequest::Kind;
using Trace = std::vector<std::tuple<Kind, uint32_t, uint32_t>>;

constexpr xdna::TileKind kTile = xdna::TileKind::Core;

Trace traceOf(const ScriptRunner &runner) {
  Trace trace;
  for (const emulator::CoreRequest &request : runner.requests())
    trace.emplace_back(request.kind, request.target, request.value);
  return trace;
}

/// Makes up commands, and the requests that they must cause in one column.
class RandomScript {
public:
  RandomScript(unsigned seed, int column) : random(seed), column(column) {}

  Trace appendCommands(Page &page, int depth = 0) {
    Trace trace;
    for (int count = pick(0, 6); count > 0; --count) {
      int kind = pick(0, depth < 6 ? 10 : 6);
      llvm::append_range(trace, kind < 3    ? appendStart(page)
                                : kind < 6  ? appendWait(page)
                                : kind == 6 ? appendDefine(page)
                                : kind < 9  ? appendBlock(page, depth)
                                            : appendRoutine(page, depth));
    }
    return trace;
  }

private:
  int pick(int least, int most) { return least + int(random() % (most - least + 1)); }

  Trace appendStart(Page &page) {
    Start start{{xdna::Direction(pick(0, 1)), pick(0, 1)}, pick(0, 14), uint32_t(pick(1, 256))};
    page.emplace_back(start);
    return {{Kind::BusWrite, xdna::channelQueueOffset(kTile, start.channel),
             xdna::encode(kTile, xdna::Task{start.id, start.runs})}};
  }

  Trace appendWait(Page &page) {
    Wait wait{pick(0, 14), pick(1, 63)};
    page.emplace_back(wait);
    return {{Kind::Acquire, 48 + wait.lock, -wait.count}};
  }

  Trace appendDefine(Page &page) {
    Define define{pick(0, 14),
                  {.address = 4U * pick(0, 9999),
                   .lengthWords = 64U * pick(1, 99),
                   .dimensions = {{{4, 1}, {8, uint32_t(pick(1, 99))}, {0, 4}}},
                   .iteration = {2, uint32_t(pick(1, 999))},
                   .release = xdna::LockAction{pick(0, 14), 1}}};
    page.emplace_back(define);
    Trace trace;
    for (auto [index, word] : llvm::enumerate(xdna::encode(kTile, define.descriptor)))
      trace.emplace_back(Kind::BusWrite, xdna::descriptorOffset(kTile, define.id) + 4 * index,
                         word);
    return trace;
  }

  Trace appendBlock(Page &page, int depth) {
    int times = pick(1, 3);
    if (pick(0, 1) == 0) {
      page.emplace_back(Repeat{times});
    } else {
      int columns = pick(0, xdna::kColumns);
      page.emplace_back(IfColumnBelow{columns});
      times = column < columns ? 1 : 0;
    }
    Trace once = appendCommands(page, depth + 1);
    page.emplace_back(End{});
    Trace trace;
    for (; times > 0; --times)
      llvm::append_range(trace, once);
    return trace;
  }

  /// A new one, or one that the page has.
  Trace appendRoutine(Page &page, int depth) {
    if (std::exchange(lastPage, &page) != &page)
      routines.clear();
    int number = pick(0, 3);
    if (auto known = routines.find(number); known != routines.end()) {
      if (!known->second)
        return {};
      page.emplace_back(Recall{number});
      return *known->second;
    }
    routines[number] = std::nullopt;
    page.emplace_back(Routine{number});
    Trace trace = appendCommands(page, depth + 1);
    page.emplace_back(End{});
    return *(routines[number] = trace);
  }

  /// Nothing while a routine is open.
  std::map<int, std::optional<Trace>> routines;
  const Page *lastPage = nullptr;
  std::mt19937 random;
  int column;
};

int64_t plannedBytes(const Page &page) {
  int64_t bytes = 0;
  for (const Command &command : page)
    bytes += std::holds_alternative<Define>(command)    ? kDefineBytes
             : std::holds_alternative<Routine>(command) ? 0
             : std::holds_alternative<Start>(command) || std::holds_alternative<Wait>(command)
                 ? kTransferBytes
                 : kControlBytes;
  return bytes;
}

TEST(Interpreter, RandomScriptsMakeTheirRequestsInOrder) {
  for (int column : {0, 3, 7}) {
    ScriptRunner runner("", column);
    for (unsigned seed = 0; seed < 100; ++seed) {
      RandomScript script(seed, column);
      std::vector<Page> pages(1 + seed % 3);
      Trace expected;
      for (Page &page : pages)
        llvm::append_range(expected, script.appendCommands(page));
      runner.run(pages);
      ASSERT_EQ(traceOf(runner), expected) << "column " << column << ", seed " << seed;

      pages[0].emplace_back(NextPage{});
      EXPECT_LE(4 * std::ssize(runner.program().encode(pages[0])), plannedBytes(pages[0]));
    }
  }
}

TEST(Interpreter, IsSmallAndQuick) {
  ScriptRunner runner;
  auto cycles = [&](const Page &page) { return runner.run({page}) - runner.run({Page()}); };
  Start start{xdna::s2mm(1)};
  EXPECT_LE(cycles({start}), 13U);
  EXPECT_LE(cycles({Wait{}}), 14U);
  EXPECT_LE(cycles({start, Wait{}}), 16U);
  EXPECT_LE(cycles({start, start, Wait{}}), 18U);
  EXPECT_LE(cycles({start, start, Wait{}, Wait{}}), 22U);
  EXPECT_LE(cycles({Define{}}), 21U);
  EXPECT_LE(cycles({IfColumnBelow{1}, End{}}), 19U);
  EXPECT_LE(cycles({Repeat{10}, start, End{}}), 10 * (13U + 20U));
  EXPECT_LE(cycles({Routine{}, start, End{}, Recall{}}), 2 * 13U + 3 * 16U);
  EXPECT_LE(runner.program().interpreterBytes(), 896);
}

} // namespace
} // namespace deploy::backend
