// kernel.matmul: one loop over all tiles of C, which multiplies in every cycle. MatmulPlan.h says
// when each access is due; this file turns a plan into instructions.
//
// Two cases share the general code through their arguments alone. To start from zero, the kernel
// clears the block of C that it stores last, and loads that one in place of every other. With a
// single group, it runs that group twice and drops the sums of the first run. For a sum of two
// products, the groups come from the two pairs of panels in turns.

#include "backend/aie2p/Builder.h"
#include "backend/kernels/Generator.h"
#include "backend/kernels/MatmulPlan.h"
#include "midend/kernel/Panels.h"

using namespace mlir;

namespace deploy::backend::matmul {
namespace {

constexpr int kVectorBytes = 64;
constexpr int kLastQuarterOffset = (kQuarters - 1) * kVectorBytes;

// The configuration word of a multiply (Xilinx/llvm-aie, aie2p_vmult.h).
constexpr uint32_t kZeroAccumulator = 1;
constexpr uint32_t kInt8Product = 1 << 3;
constexpr uint32_t kFloatSum = 2 << 1;
constexpr uint32_t kRhsSigned = 1 << 8;
constexpr uint32_t kLhsSigned = 1 << 9;

/// The words of a command. Tiles are visited row by row. A `step` leads to the next tile, and
/// `wrap` is added to it at the end of a row.
template <typename Word>
struct Arguments {
  struct Operand {
    Word tile, secondGroup, step, wrap;
    Word toFirst, toSecond;    ///< For bfp16: from the end of a group to the other panel's next.
    Word nextStep, otherBlock; ///< For int8: along k, and from there back to the second block.
  };
  std::array<Operand, 2> operands;
  Word loadTile, storeTile, firstStored, step, wrap, accumulates, cleared;
  /// From the last quarter of a block of C to the next block.
  std::array<Word, kChains - 1> loadSteps, storeSteps;
  Word tiles, columns, furtherGroups, configuration, secondConfiguration;

  /// Calls visit(word, register type) in the order of the command: the most urgent first.
  template <typename Visit>
  void forEach(bool isInt8, Visit visit) {
    for (Operand &operand : operands)
      visit(operand.tile, "r");
    for (Operand &operand : operands) {
      if (isInt8) {
        visit(operand.nextStep, "m");
        visit(operand.otherBlock, "dj");
      }
    }
    for (Word *word : {&cleared, &loadTile, &configuration, &firstStored, &tiles, &columns})
      visit(*word, "r");
    for (Word &word : loadSteps)
      visit(word, "m");
    for (Word *word : {&operands[0].secondGroup, &operands[1].secondGroup, &furtherGroups,
                       &secondConfiguration, &operands[0].wrap, &operands[1].step,
                       &operands[1].wrap, &storeTile, &step, &wrap, &accumulates})
      visit(*word, "r");
    for (Operand &operand : operands) {
      if (!isInt8) {
        visit(operand.toFirst, "dj");
        visit(operand.toSecond, "m");
      }
    }
    for (Word &word : storeSteps)
      visit(word, "r");
  }
};

class Emitter {
public:
  Emitter(aie2p::Builder &b, bool isInt8)
      : b(b), isInt8(isInt8), plan(isInt8 ? kInt8Plan : kBfp16Plan) {}

  void run();

private:
  /// Which events of a cycle are emitted.
  enum class Section { Prologue, Tile, FurtherGroup };

  struct Stream {
    Value pointer, fifo, level;
    aie2p::Walk turns;
    std::array<Value, kGroupBlocks> blocks;
  };

  void emitCycles(Section section, int first, int end);
  void emitOperand(Section section, int index, int cycle);
  Value loadBlock(int index, int block);
  void emitMultiply(Section section, int cycle);
  void emitLoads(int cycle);
  void emitStores(int cycle);
  void storeQuarter(int position, int quarter, Value value);
  void emitTile();
  void setUp();
  SmallVector<Value *> liveVariables(Section section);
  void pace(int cycle);
  Value unpaced(StringRef form, ArrayRef<aie2p::Input> inputs);

  aie2p::Builder &b;
  bool isInt8;
  const MatmulPlan &plan;
  Arguments<Value> arguments;
  std::optional<int> blockStart; ///< The cycle of the tile with which the current block begins.

  // A variable is null while it holds nothing.
  std::array<Stream, 2> streams;
  std::array<Value, kChains> chains, results;
  std::array<std::array<Value, kQuarters>, kChains> loaded, drained;
  Value loadPointer, storePointer, tilesLeft, columnsLeft;
  std::array<Value, kChains - 1> storeSteps;
};

void Emitter::pace(int cycle) {
  b.setNotBefore(blockStart ? std::optional(cycle - *blockStart) : std::nullopt);
}

Value Emitter::unpaced(StringRef form, ArrayRef<aie2p::Input> inputs) {
  b.setNotBefore(std::nullopt);
  return b.emit(form, inputs);
}

std::string fifoForm(const OperandPlan &operand, StringRef operation) {
  return llvm::formatv("vld{0}.{1} [p{2}, lf{2}, r2{3}]", operand.usesSlotA ? 'a' : 'b', operation,
                       operand.usesSlotA ? 0 : 1, operand.usesSlotA ? 4 : 5);
}

Value Emitter::loadBlock(int index, int block) {
  Stream &stream = streams[index];
  if (!isInt8)
    return b.emit(fifoForm(plan.operands[index], "pop.576 ex,"),
                  {&stream.pointer, &stream.fifo, &stream.level});
  const auto &operand = arguments.operands[index];
  return block % 2 == 0 ? b.emit("vldb x, [p], m", {&stream.pointer, operand.nextStep})
                        : b.emit("vldb x, [p, dj]", {stream.pointer, operand.otherBlock});
}

void Emitter::emitOperand(Section section, int index, int cycle) {
  const OperandPlan &operand = plan.operands[index];
  Stream &stream = streams[index];
  if (cycle < operand.start)
    return;
  int sinceStart = cycle - operand.start;
  b.setAccess({.unordered = true});
  if (sinceStart % kGroupCycles == 0) {
    Value tile = arguments.operands[index].tile;
    if (section != Section::FurtherGroup)
      stream.pointer =
          sinceStart == kGroupCycles
              ? unpaced("add.nc p, r, r", {tile, arguments.operands[index].secondGroup})
              : unpaced("mov p, r", {tile});
    else if (!isInt8)
      unpaced("padds.2d [p], d", {&stream.pointer, &stream.turns});
    pace(cycle);
    if (!isInt8)
      b.emit(fifoForm(operand, "fill.512"), {&stream.pointer, &stream.fifo, &stream.level});
  }
  pace(cycle);
  for (auto [block, due] : llvm::enumerate(operand.loads))
    if (sinceStart % kGroupCycles == due - operand.start)
      stream.blocks[block] = loadBlock(index, int(block));
}

void Emitter::emitMultiply(Section section, int cycle) {
  int chain = cycle % kChains, row = chain % 2, column = chain / 2;
  int firstBlock = cycle % kGroupCycles / kChains * 2;
  Value &lhs = streams[0].blocks[firstBlock + row], &rhs = streams[1].blocks[firstBlock + column];
  auto form = [&](StringRef head, StringRef accumulators) {
    return llvm::formatv("{0}{1} {2}, {3}, {3}, r", head, isInt8 ? "" : ".f", accumulators,
                         isInt8 ? "x" : "ex")
        .str();
  };

  bool isPlanned = section != Section::FurtherGroup;
  int step = cycle % kPlanCycles / kChains;
  Value word = isPlanned && step == kGroupCycles / kChains ? arguments.secondConfiguration
                                                           : arguments.configuration;
  const auto *addend = llvm::find_if(plan.loads, [&](auto &block) { return block.add == cycle; });
  Value &sum = chains[chain];
  pace(cycle);
  if (isPlanned && step == 0) {
    sum = b.emit(form("vmul", "dm"), {lhs, rhs, word});
  } else if (isPlanned && addend != plan.loads.end()) {
    Value old = b.join("dm", std::exchange(loaded[chain], {}));
    sum = b.emit(form("vaddmac", "dm, dm, dm"), {sum, old, lhs, rhs, word});
  } else {
    sum = b.emit(form("vmac", "dm, dm"), {sum, lhs, rhs, word});
  }

  if (isPlanned && cycle + kChains >= kPlanCycles && cycle < kPlanCycles)
    results[chain] = std::exchange(sum, {});
  if (column == 1)
    lhs = nullptr;
  if (row == 1)
    rhs = nullptr;
}

void Emitter::emitLoads(int cycle) {
  b.setAccess({.bank = 0});
  for (auto [position, block] : llvm::enumerate(plan.loads)) {
    for (auto [quarter, transfer] : llvm::enumerate(block.quarters)) {
      Value &value = loaded[block.chain][quarter];
      pace(cycle);
      if (transfer.move == cycle)
        value = b.move(value, "bm");
      // The loop ends with the early loads of the next tile.
      if (cycle != transfer.access && cycle != transfer.access + kPlanCycles)
        continue;
      if (position == 0 && quarter == 0)
        loadPointer = unpaced("mov p, r", {arguments.loadTile});
      pace(cycle);
      std::string load = !transfer.move             ? "vlda bm"
                         : plan.loadsVectorsInSlotA ? "vlda x"
                                                    : "vldb x";
      if (quarter + 1 < kQuarters)
        value = b.emit(load + ", [p], #i", {&loadPointer, kVectorBytes});
      else if (position + 1 < kChains)
        value = b.emit(load + ", [p], m", {&loadPointer, arguments.loadSteps[position]});
      else
        value = b.emit(load + ", [p, #i]", {loadPointer, 0});
    }
  }
}

void Emitter::storeQuarter(int position, int quarter, Value value) {
  std::string store = ("vst " + aie2p::typeOf(value).getName()).str();
  if (quarter + 1 < kQuarters)
    b.emit(store + ", [p], #i", {value, &storePointer, kVectorBytes});
  else if (position + 1 < kChains)
    b.emit(store + ", [p], m", {value, &storePointer, storeSteps[position]});
  else
    b.emit(store + ", [p, #i]", {value, storePointer, 0});
}

void Emitter::emitStores(int cycle) {
  b.setAccess({.bank = 0});
  pace(cycle);
  for (auto [position, block] : llvm::enumerate(plan.stores)) {
    for (auto [quarter, transfer] : llvm::enumerate(block.quarters)) {
      Value &waiting = drained[block.chain][quarter];
      auto part = [&] { return b.part(results[block.chain], "bm", int(quarter)); };
      if (transfer.move == cycle)
        waiting = b.move(part(), "x");
      if (transfer.access == cycle)
        storeQuarter(int(position), int(quarter), waiting ? std::exchange(waiting, {}) : part());
    }
  }
}

void Emitter::emitCycles(Section section, int first, int end) {
  if (section != Section::Prologue && !blockStart)
    blockStart = first;
  for (int cycle = first; cycle < end; ++cycle) {
    if (section == Section::Tile)
      emitStores(cycle);
    if (section != Section::FurtherGroup)
      emitLoads(cycle);
    if (cycle >= 0)
      emitMultiply(section, cycle);
    for (int index : {0, 1})
      emitOperand(section, index, cycle);
  }
  b.setNotBefore(std::nullopt);
}

SmallVector<Value *> Emitter::liveVariables(Section section) {
  SmallVector<Value *> variables;
  auto add = [&](auto &values) { llvm::append_range(variables, llvm::make_pointer_range(values)); };
  for (Stream &stream : streams) {
    variables.append({&stream.pointer, &stream.fifo, &stream.level, &stream.turns.dc});
    add(stream.blocks);
  }
  add(chains);
  if (section == Section::Tile) {
    add(results);
    add(storeSteps);
    llvm::for_each(loaded, add);
    variables.append({&loadPointer, &storePointer, &tilesLeft, &columnsLeft, &arguments.loadTile,
                      &arguments.storeTile, &arguments.operands[0].tile,
                      &arguments.operands[1].tile});
  }
  llvm::erase_if(variables, [](Value *variable) { return !*variable; });
  return variables;
}

void Emitter::emitTile() {
  auto &[lhs, rhs] = arguments.operands;
  blockStart.reset();
  emitCycles(Section::Tile, kFirstCycle, kCutCycle);
  // The last iteration starts a tile that does not exist. It stays where it is, within bounds.
  tilesLeft = b.emit("add r, r, #i", {tilesLeft, -1});
  columnsLeft = b.emit("add r, r, #i", {columnsLeft, -1});
  Value goesOn = b.emit("nez r, r", {tilesLeft}), wraps = b.emit("eqz r, r", {columnsLeft});
  Value lhsMoves = b.emit("and r, r, r", {wraps, goesOn});
  auto addIf = [&](Value sum, Value condition, Value term) {
    return b.emit("mac r, r, r, r", {sum, condition, term});
  };
  columnsLeft = addIf(columnsLeft, wraps, arguments.columns);

  blockStart.reset();
  b.loop(arguments.furtherGroups, liveVariables(Section::FurtherGroup),
         [&] { emitCycles(Section::FurtherGroup, kCutCycle, kCutCycle + kGroupCycles); },
         {.maySkip = true});

  lhs.tile = addIf(lhs.tile, lhsMoves, lhs.wrap);
  rhs.tile = addIf(b.emit("add r, r, r", {rhs.tile, rhs.step}), wraps, rhs.wrap);
  Value step = addIf(b.emit("mul r, r, r", {goesOn, arguments.step}), lhsMoves, arguments.wrap);
  arguments.loadTile = addIf(arguments.loadTile, arguments.accumulates, step);
  blockStart.reset();
  emitCycles(Section::Tile, kCutCycle, kFirstCycle + kPlanCycles);

  storePointer = b.move(arguments.storeTile, "p");
  arguments.storeTile = b.emit("add r, r, r", {arguments.storeTile, step});
  for (auto [modifier, argument] : llvm::zip(storeSteps, arguments.storeSteps))
    modifier = b.move(argument, "m");
}

void Emitter::setUp() {
  arguments.forEach(isInt8, [&](Value &word, StringRef type) { word = b.argument(type); });
  if (!isInt8) {
    for (auto [stream, operand] : llvm::zip_equal(streams, arguments.operands)) {
      stream.fifo = b.undefined("lf");
      stream.level = b.constant(0);
      stream.turns = {operand.toSecond, b.constant(1, "dn"), operand.toFirst, b.constant(0, "dc")};
    }
  }
  tilesLeft = arguments.tiles;
  columnsLeft = arguments.columns;

  Value zeros = b.emit("vbcst.32 x, r", {b.constant(0)}), cleared = b.move(arguments.cleared, "p");
  for (int quarter = 0; quarter < kQuarters; ++quarter)
    b.emit("vst x, [p, #i]", {zeros, cleared, quarter * kVectorBytes});

  // The first iteration has no earlier tile to store. Its stores all fall on one block, which has
  // been loaded by then and gets its true value later.
  for (Value &result : results)
    result = b.undefined("dm");
  for (Value &modifier : storeSteps)
    modifier = b.constant(-kLastQuarterOffset, "m");
}

void Emitter::run() {
  setUp();
  emitCycles(Section::Prologue, std::min(plan.operands[0].start, plan.operands[1].start),
             kFirstCycle);
  storePointer = b.move(arguments.firstStored, "p");
  b.loop(arguments.tiles, liveVariables(Section::Tile), [&] { emitTile(); });
  for (auto [position, block] : llvm::enumerate(plan.stores))
    for (int quarter = 0; quarter < kQuarters; ++quarter)
      storeQuarter(int(position), quarter, b.part(results[block.chain], "bm", quarter));
  b.dispatch();
}

class MatmulGenerator : public KernelGenerator {
public:
  explicit MatmulGenerator(bool isInt8) : isInt8(isInt8) {}

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override {
    aie2p::Builder b(builder, location, name);
    Emitter(b, isInt8).run();
    return success();
  }

  void encodeArguments(const kernel::Call &call, std::vector<uint32_t> &words) const override {
    Arguments<int64_t> arguments{};
    describeOperands(call, arguments);
    describeResult(call, arguments);
    auto [m, n, k] = call.sizes;
    int64_t groups = k / kernel::kMatmulKGranule * (std::ssize(call.operands) / 2);
    arguments.columns = n / kernel::kMatmulRowGranule;
    arguments.tiles = m / kernel::kMatmulRowGranule * arguments.columns;
    arguments.furtherGroups = std::max<int64_t>(0, groups - 2);
    arguments.configuration = kInt8Product | (isInt8 ? 0 : kFloatSum) |
                              (!isInt8 || call.lhsSigned ? kLhsSigned : 0) |
                              (!isInt8 || call.rhsSigned ? kRhsSigned : 0);
    arguments.secondConfiguration = arguments.configuration | (groups == 1 ? kZeroAccumulator : 0);
    arguments.forEach(isInt8, [&](int64_t word, StringRef) { words.push_back(uint32_t(word)); });
  }

private:
  void describeOperands(const kernel::Call &call, Arguments<int64_t> &arguments) const;
  void describeResult(const kernel::Call &call, Arguments<int64_t> &arguments) const;

  bool isInt8;
};

void MatmulGenerator::describeOperands(const kernel::Call &call,
                                       Arguments<int64_t> &arguments) const {
  auto [m, n, k] = call.sizes;
  for (auto [index, operand] : llvm::enumerate(arguments.operands)) {
    const kernel::CallOperand &matrix = call.operands[index];
    // A is [m, k], and B is [k, n]. In a panel, a step is a block of each of two rows.
    int64_t rowStride = isInt8 ? matrix.strides[index] : kernel::panelBytes(1, k);
    int64_t kStride = isInt8 ? matrix.strides[1 - index] : kernel::panelBytes(2, 1);
    operand.tile = corePointer(matrix.address);
    operand.secondGroup = k == kernel::kMatmulKGranule ? 0 : kernel::kMatmulKGranule * kStride;
    if (call.operands.size() > 3) {
      operand.secondGroup = call.operands[index + 2].address - matrix.address;
      operand.toFirst = -operand.secondGroup;
      operand.toSecond = operand.secondGroup - kernel::kMatmulKGranule * kStride;
    }
    operand.step = index == 0 ? 0 : 2 * rowStride;
    operand.wrap = index == 0 ? 2 * rowStride : -n * rowStride;
    operand.nextStep = kStride;
    operand.otherBlock = rowStride - kStride;
  }
}

void MatmulGenerator::describeResult(const kernel::Call &call,
                                     Arguments<int64_t> &arguments) const {
  const MatmulPlan &plan = isInt8 ? kInt8Plan : kBfp16Plan;
  const kernel::CallOperand &c = call.operands.back();
  auto [m, n, k] = call.sizes;
  auto blockAt = [&](int64_t row, int64_t column) {
    return corePointer(c.address + row * c.strides[0] + column * c.strides[1]);
  };
  auto firstOf = [&](const BlockPlan &block) -> int64_t {
    return blockAt(block.chain % 2, block.chain / 2);
  };

  arguments.accumulates = call.accumulate;
  arguments.step = 2 * c.strides[1];
  arguments.wrap = 2 * c.strides[0] - n * c.strides[1];
  // The kernel always clears a block. If C is not to lose one, it is the unused end of the stack.
  arguments.cleared =
      call.accumulate ? corePointer(kernel::kScriptAddress - kSpillBytes) : blockAt(m - 1, n - 1);
  arguments.loadTile = call.accumulate ? firstOf(plan.loads[0]) : arguments.cleared;
  arguments.storeTile = firstOf(plan.stores[0]);
  arguments.firstStored = firstOf(plan.loads[0]);
  for (int i = 0; i + 1 < kChains; ++i) {
    int64_t toNextLoad = call.accumulate ? firstOf(plan.loads[i + 1]) - firstOf(plan.loads[i]) : 0;
    arguments.loadSteps[i] = toNextLoad - kLastQuarterOffset;
    arguments.storeSteps[i] =
        firstOf(plan.stores[i + 1]) - firstOf(plan.stores[i]) - kLastQuarterOffset;
  }
}

} // namespace
} // namespace deploy::backend::matmul

namespace deploy::backend {

std::unique_ptr<KernelGenerator> makeGenerator(kernel::MatmulOp op) {
  return std::make_unique<matmul::MatmulGenerator>(op.getElement() == kernel::MatmulType::Int8);
}

} // namespace deploy::backend
