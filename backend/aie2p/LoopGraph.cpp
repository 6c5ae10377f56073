// Builds a loop's dependence graph, measures its paths and splits values that live too long.

#include "backend/aie2p/LoopGraph.h"

#include "backend/aie2p/Dependence.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <map>
#include <set>

using llvm::ArrayRef;
using llvm::StringRef;

namespace deploy::aie2p {
namespace {

/// One write to a unit and the reads that follow it, up to the next write.
struct Generation {
  struct Access {
    int instr;
    isa::Access timing;
  };
  Access write = {-1};
  File file = File::State;
  llvm::SmallVector<Access, 2> reads;
};

/// The first generation of each unit has no write: it is what the iteration starts with.
std::map<int, llvm::SmallVector<Generation>> findGenerations(ArrayRef<Instr> instrs) {
  std::map<int, llvm::SmallVector<Generation>> generations;
  auto of = [&](int unit) -> auto & { return generations.try_emplace(unit, 1).first->second; };
  for (auto [index, instr] : llvm::enumerate(instrs)) {
    for (const UnitAccess &read : instr.reads)
      of(read.unit).back().reads.push_back({int(index), read.timing});
    for (const UnitAccess &write : instr.writes)
      of(write.unit).push_back({{int(index), write.timing}, write.file});
  }
  return generations;
}

void addRegisterEdges(ArrayRef<Generation> generations, std::vector<LoopEdge> &edges) {
  for (auto [index, current] : llvm::enumerate(generations)) {
    bool isFirst = index == 0, isLast = index + 1 == generations.size();
    Generation::Access write = isFirst ? generations.back().write : current.write;
    Generation::Access next = generations[isLast ? 1 : index + 1].write;
    for (Generation::Access read : current.reads) {
      edges.push_back({write.instr, read.instr, flowDistance(write.timing, read.timing), isFirst});
      edges.push_back(
          {read.instr, next.instr, isa::writeAfterRead(read.timing, next.timing), isLast});
    }
    if (!isFirst)
      edges.push_back(
          {write.instr, next.instr, isa::writeAfterWrite(write.timing, next.timing), isLast});
  }
}

void addValue(const Generation &generation, int unit, std::vector<LoopValue> &values) {
  LoopValue value{generation.write.instr, generation.write.timing, generation.file};
  for (Generation::Access read : generation.reads)
    value.uses.push_back({read.instr, readStep(read.timing)});
  auto same = llvm::find_if(values, [&](const LoopValue &other) {
    return other.definition == value.definition && other.file == value.file &&
           writeStep(other.timing) == writeStep(value.timing) && other.uses == value.uses;
  });
  (same == values.end() ? values.emplace_back(value) : *same).units.push_back(unit);
}

} // namespace

LoopGraph::LoopGraph(ArrayRef<Instr> instrs, const HardwareLoop &loop)
    : nodeCount(int(instrs.size()) + 1) {
  std::set<int> held(loop.liveThrough.begin(), loop.liveThrough.end());
  held.insert(loop.liveOut.begin(), loop.liveOut.end());
  for (const auto &[unit, generations] : findGenerations(instrs)) {
    if (!generations.front().reads.empty())
      held.insert(unit);
    if (generations.size() == 1)
      continue;
    addRegisterEdges(generations, edges);
    if (!held.contains(unit))
      for (const Generation &generation : llvm::drop_begin(generations))
        addValue(generation, unit, values);
  }
  heldUnits.assign(held.begin(), held.end());

  int end = nodeCount - 1;
  for (auto [position, instr] : llvm::enumerate(instrs)) {
    int index = int(position);
    for (int other = 0; other < end; ++other)
      if (std::optional<int> bundles = memoryDistance(instr, instrs[other]))
        edges.push_back({index, other, *bundles, other <= index});

    // With no epilogue, what outlasts the loop must be in the last stage, which never runs ahead.
    bool outlasts = (instr.hasEffects && instr.alias != Instr::Alias::Stack) ||
                    llvm::any_of(instr.writes, [&](const UnitAccess &write) {
                      return llvm::is_contained(loop.liveOut, write.unit);
                    });
    edges.push_back({index, end, 0, 0});
    edges.push_back({end, index, 1, outlasts ? 1 : loop.maxStages});
  }
}

// Floyd and Warshall's algorithm: cubic, but the inner loop is a few vector instructions.
PathMatrix::PathMatrix(const LoopGraph &graph, int interval)
    : size(graph.nodeCount), lengths(size * size, kNoPath) {
  for (size_t node = 0; node < size; ++node)
    lengths[node * size + node] = 0;
  for (const LoopEdge &edge : graph.edges) {
    int &length = lengths[edge.from * size + edge.to];
    if (interval > 0 || edge.iterations == 0)
      length = std::max(length, edge.latency - edge.iterations * interval);
  }
  for (size_t via = 0; via < size && feasible; ++via) {
    const int *onward = &lengths[via * size];
    for (size_t from = 0; from < size; ++from) {
      int *row = &lengths[from * size];
      if (int toVia = row[via]; toVia > kNoPath / 2 && from != via)
        for (size_t to = 0; to < size; ++to)
          row[to] = std::max(row[to], toVia + onward[to]);
      feasible &= row[from] <= 0;
    }
  }
}

namespace {

struct CopyForm {
  StringRef pattern;
  int unitCount;
  int latency;
};

/// How to copy an operand of this class, perhaps in pieces.
std::optional<CopyForm> copyFormFor(const isa::Register &reg, bool isWhole) {
  if (reg.family == "dm" && isWhole)
    return CopyForm{"vmov.d dm, dm", 4, 3};
  if (reg.family == "dm" || reg.family.starts_with("cm"))
    return CopyForm{"vmov cm, cm", 2, 2};
  if (reg.family.starts_with("bm"))
    return CopyForm{"vmov bm, bm", 1, 2};
  if (reg.family == "x" || reg.family == "y")
    return CopyForm{"vmov x, x", 2, 1};
  if (reg.family == "ex")
    return CopyForm{"vmov ex, ex", 4, 1};
  if (reg.family == "wl")
    return CopyForm{"vmov w, w", 1, 1};
  if (reg.family == "r")
    return CopyForm{"mov r, r", 1, 1};
  return std::nullopt;
}

class LifetimeSplitter {
public:
  LifetimeSplitter(std::vector<Instr> &instrs, std::vector<Web> &webs, const PathMatrix &paths,
                   int span)
      : instrs(instrs), webs(webs), paths(paths), span(span), copiesAfter(instrs.size()) {}

  void run();

private:
  void splitOperand(int user, int operand);
  Place copyOf(Place source, int after, const Instr &user, int operand, CopyForm form);

  std::vector<Instr> &instrs;
  std::vector<Web> &webs;
  const PathMatrix &paths;
  int span;
  std::map<int, std::pair<int, isa::Access>> lastWrite; ///< By unit.
  std::vector<std::vector<Instr>> copiesAfter;
  std::map<std::tuple<int, int, int, int, int, const isa::RegisterClass *>, Place> copies;
};

Place LifetimeSplitter::copyOf(Place source, int after, const Instr &user, int operand,
                               CopyForm form) {
  const isa::RegisterClass *registers = user.form().operands[operand].registerClass;
  const isa::Register &standIn = user.standIn.reg(operand);
  int readUnits = int(std::ranges::count(user.reads, operand, &UnitAccess::operand));
  auto [entry, isNew] = copies.try_emplace(
      {source.web, source.offset, source.unitCount, readUnits, after, registers}, Place());
  if (!isNew)
    return entry->second;

  // The copy stays in the family of the original, on which the timing of its user depends.
  auto allowed = llvm::filter_to_vector(registers->members, [&](isa::RegisterId id) {
    return isa::registers()[id].family == standIn.family;
  });
  Place result{addWeb(webs, allowed), 0, source.unitCount};
  for (int offset = 0; offset < source.unitCount; offset += form.unitCount) {
    int unit = webs[user.places[operand].web].firstUnit + user.places[operand].offset + offset;
    if (llvm::none_of(user.reads, [&](const UnitAccess &read) { return read.unit == unit; }))
      continue;
    OperandSpec operands[] = {{.place = {result.web, offset, form.unitCount}},
                              {.place = {source.web, source.offset + offset, form.unitCount}}};
    copiesAfter[after].push_back(makeInstr(form.pattern, operands, webs));
    copiesAfter[after].back().prefersLate = true;
  }
  return entry->second = result;
}

void LifetimeSplitter::splitOperand(int user, int operand) {
  Instr &instr = instrs[user];
  const isa::Operand &formal = instr.form().operands[operand];
  bool isTied = formal.isWritten() || formal.follows >= 0 ||
                llvm::any_of(instr.form().operands,
                             [&](const isa::Operand &other) { return other.follows == operand; });
  if (isTied || formal.isFixed())
    return;

  int lifetime = 0, lastWriter = -1, readUnits = 0;
  for (const UnitAccess &read : instr.reads) {
    if (read.operand != operand)
      continue;
    ++readUnits;
    if (auto write = lastWrite.find(read.unit); write != lastWrite.end()) {
      auto [writer, timing] = write->second;
      lifetime = std::max(lifetime, paths(writer, user) + isa::writeAfterRead(read.timing, timing));
      lastWriter = std::max(lastWriter, writer);
    }
  }
  if (lifetime <= span)
    return;
  Place original = instr.places[operand], place = original;
  std::optional<CopyForm> form =
      copyFormFor(instr.standIn.reg(operand), readUnits == original.unitCount);
  for (; form && lifetime > span; lifetime -= span + form->latency - 1)
    place = copyOf(place, lastWriter, instr, operand, *form);

  for (UnitAccess &read : instr.reads)
    if (read.operand == operand)
      read.unit += webs[place.web].firstUnit + place.offset -
                   (webs[original.web].firstUnit + original.offset);
  instr.places[operand] = place;
}

void LifetimeSplitter::run() {
  for (int index = 0; index < std::ssize(instrs); ++index) {
    for (int operand = 0; operand < std::ssize(instrs[index].places); ++operand)
      if (instrs[index].places[operand].web >= 0)
        splitOperand(index, operand);
    for (const UnitAccess &write : instrs[index].writes)
      lastWrite[write.unit] = {index, write.timing};
  }
  std::vector<Instr> merged;
  for (auto [instr, following] : llvm::zip(instrs, copiesAfter)) {
    merged.push_back(std::move(instr));
    llvm::append_range(merged, following);
  }
  instrs = std::move(merged);
}

} // namespace

void copyLongLivedValues(std::vector<Instr> &instrs, std::vector<Web> &webs,
                         const PathMatrix &paths, int interval, int margin) {
  LifetimeSplitter(instrs, webs, paths, std::max(1, interval - margin)).run();
}

} // namespace deploy::aie2p
