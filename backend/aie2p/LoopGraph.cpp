// Builds a loop's dependence graph and measures its paths.

#include "backend/aie2p/LoopGraph.h"

#include "backend/aie2p/Dependence.h"

#include <map>
#include <set>

using llvm::ArrayRef;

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

} // namespace deploy::aie2p
