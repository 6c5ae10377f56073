// Generates kernel.map: the loops around its body, and the arguments that drive them.
//
// Arguments: the inner and the outer trip count; level 0's size less one; level 2's size; for a
// reduction the mask of the lanes that start from the old result, and along lanes that of the last
// vector. Then, for each operand that is used: its address, its outer step and wrap, and, if it
// moves in the inner loop, its step and wrap there. The family's parameters come last.
#include "backend/kernels/map/Family.h"
#include "backend/kernels/map/LoopNest.h"
#include "backend/kernels/map/Reduction.h"
#include "midend/kernel/MapCost.h"

using namespace mlir;
using namespace deploy::kernel;

namespace deploy::backend {
namespace {

/// More would leave a pipelined loop too few for the values in flight.
constexpr SpareRegisters kRegistersForConstants = {.vectors = 4, .accumulators = 1};

/// The registers in which the outer loop keeps an operand.
struct Operand {
  size_t index = 0;
  Value address;
  Value step;
  Value wrap;
  aie2p::Walk walk;
};

class MapGenerator : public KernelGenerator {
public:
  explicit MapGenerator(const MapFamily &family)
      : family(&family), map(*family.map), kind(map.getKind()), operands(map.getInputs()) {
    operands.push_back({map.getResultStorage(), kind == MapKind::ReduceLanes});
  }

  LogicalResult build(OpBuilder &builder, Location location, StringRef name) override;
  void encodeArguments(const Call &call, std::vector<uint32_t> &words) const override;

private:
  bool walks(size_t operand) const {
    return kind == MapKind::Elementwise || operand + 1 < operands.size();
  }
  SmallVector<Operand> readOperands(aie2p::Builder &b, Value lastStep) const;
  void buildInnerLoop(aie2p::Builder &b, VectorBuilder &vectors, Value trips,
                      MutableArrayRef<Cursor> cursors, Reduction *reduction);

  /// These three are used only by build().
  const MapFamily *family;
  MapOp map;
  DenseMap<Value, Value> parameters;
  MapKind kind;
  /// The result is the last.
  SmallVector<MapInput> operands;
  SmallVector<size_t> usedOperands;
  int stages = 1;
};

/// Each stage of the pipeline adds half the body to the code, so a long body gets few. It has
/// enough instructions in each to hide much of their latency.
int stagesFor(aie2p::LoopOp loop) {
  constexpr int kMinStages = 5;
  constexpr int kMaxStages = kMapOverrun + 1;
  constexpr int kInstructionBudget = 160;
  auto instructions = loop.getRegion().getOps<aie2p::InstOp>();
  int count = static_cast<int>(std::distance(instructions.begin(), instructions.end()));
  return std::clamp(kInstructionBudget / std::max(count, 1), kMinStages, kMaxStages);
}

void stepOperands(aie2p::Builder &b, MutableArrayRef<Operand> places, Value &untilWrap,
                  Value period) {
  Value left = b.emit("add r, r, #i", {untilWrap, -1});
  for (Operand &place : places) {
    Value step = b.emit("sel.eqz r, r, r, r27", {place.wrap, place.step, left});
    place.address = b.emit("add r, r, r", {place.address, step});
  }
  untilWrap = b.emit("sel.eqz r, r, r, r27", {period, left, left});
}

SmallVector<Operand> MapGenerator::readOperands(aie2p::Builder &b, Value lastStep) const {
  SmallVector<Operand> result;
  for (size_t index : usedOperands) {
    Operand operand{index, b.argument(), b.argument(), b.argument()};
    if (walks(index))
      operand.walk = {.m = b.argument("m"), .dn = b.move(lastStep, "dn"), .dj = b.argument("dj")};
    result.push_back(operand);
  }
  return result;
}

void MapGenerator::buildInnerLoop(aie2p::Builder &b, VectorBuilder &vectors, Value trips,
                                  MutableArrayRef<Cursor> cursors, Reduction *reduction) {
  SmallVector<Value *> carried = reduction ? reduction->carried() : SmallVector<Value *>();
  for (Cursor &cursor : cursors)
    if (cursor.walk.dc)
      carried.append({&cursor.pointer, &cursor.walk.dc});
  // Each store depends on the only loads that it could disturb.
  b.setAccess({.unordered = true});
  const SpareRegisters outside = vectors.setSpareRegisters(kRegistersForConstants);
  b.loop(trips, carried, [&] {
    Selector selector(vectors, operands, cursors, parameters);
    if (reduction)
      reduction->step(selector);
    else
      selector.store(map.getYielded(), map.getResultStorage(), cursors.back());
  });
  b.setAccess({});
  vectors.setSpareRegisters(outside);
  auto loop = carried.front()->getDefiningOp<aie2p::LoopOp>();
  bool isCompact = llvm::all_of(family->members, [](const MapFamily::Member &member) {
    return member.op->hasAttr(kCompactAttribute);
  });
  stages = isCompact ? 1 : stagesFor(loop);
  loop.setMaxStages(stages);
}

LogicalResult MapGenerator::build(OpBuilder &builder, Location location, StringRef name) {
  for (BlockArgument argument : map.getBody().getArguments())
    if (!argument.use_empty())
      usedOperands.push_back(argument.getArgNumber());
  usedOperands.push_back(operands.size() - 1);

  aie2p::Builder b(builder, location, name);
  Value innerTrips = b.argument();
  Value outerTrips = b.argument();
  Value lastStep = b.argument();
  Value period = b.argument();
  Value oldLanes = kind != MapKind::Elementwise ? b.argument() : Value();
  Value lastLanes = kind == MapKind::ReduceLanes ? b.argument() : Value();
  SmallVector<Operand> places = readOperands(b, lastStep);
  SmallVector<Value> words(family->members.front().parameters.size());
  for (Value &word : words)
    word = b.argument();
  for (auto [constant, index] : family->parameterOf)
    parameters[constant] = words[index];

  Value untilWrap = period;
  SmallVector<Value *> carried = {&untilWrap};
  for (Operand &place : places)
    carried.push_back(&place.address);
  b.loop(outerTrips, carried, [&] {
    VectorBuilder vectors(b, untilWrap.getParentBlock()->getParentOp());
    SmallVector<Cursor> cursors(operands.size());
    for (const Operand &place : places) {
      Cursor &cursor = cursors[place.index] = {b.move(place.address, "p"), place.walk};
      if (walks(place.index))
        cursor.walk.dc = b.constant(0, "dc");
    }
    stepOperands(b, places, untilWrap, period);
    if (kind == MapKind::Elementwise) {
      buildInnerLoop(b, vectors, innerTrips, cursors, nullptr);
    } else {
      Reduction reduction(vectors, map);
      reduction.begin(cursors.back(), oldLanes);
      buildInnerLoop(b, vectors, innerTrips, cursors, &reduction);
      reduction.end(cursors.back(), lastLanes);
    }
  });
  b.dispatch();
  return success();
}

void MapGenerator::encodeArguments(const Call &call, std::vector<uint32_t> &words) const {
  auto append = [&](std::initializer_list<int64_t> values) {
    for (int64_t value : values)
      words.push_back(static_cast<uint32_t>(value));
  };
  LoopNest nest = planLoops(kind, operands, call, stages - 1);
  append({nest.innerTrips(), nest.outerTrips(), nest.levels[0].size - 1, nest.levels[2].size});
  if (kind == MapKind::ReduceD1)
    append({call.accumulate ? -1 : 0});
  if (kind == MapKind::ReduceLanes)
    append({call.accumulate ? 1 : 0, (int64_t{2} << (call.sizes[2] - 1) % kMapLanes) - 1});
  for (size_t index : usedOperands) {
    append({corePointer(nest.addresses[index]), nest.levels[2].strides[index],
            nest.wrapStep(2, index)});
    if (walks(index))
      append({nest.wrapStep(0, index), nest.levels[0].strides[index]});
  }
}

} // namespace

size_t maxParameters(MapOp map) {
  constexpr int64_t kWordsPerOperand = 5;
  // The handler's address, the four counts, and a reduction's masks.
  int64_t fixedWords = map.getKind() == MapKind::Elementwise ? 5 : 7;
  int64_t operands = map.getBody().getNumArguments() + 1;
  return script::runBytes(operands) / xdna::kWordBytes - fixedWords - operands * kWordsPerOperand;
}

std::unique_ptr<KernelGenerator> makeGenerator(const MapFamily &family) {
  return std::make_unique<MapGenerator>(family);
}

} // namespace deploy::backend
