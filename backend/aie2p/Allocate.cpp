// Graph colouring by negotiation, as routers do it (McMurchie and Ebeling, PathFinder): a web that
// finds no free register evicts the cheapest holders, and each eviction makes a web dearer.

#include "backend/aie2p/Allocate.h"

#include <deque>
#include <random>

namespace deploy::aie2p {
namespace {

constexpr isa::RegisterId kUnassigned = std::numeric_limits<isa::RegisterId>::max();

class Colourer {
public:
  Colourer(llvm::ArrayRef<Web> webs, const Occupancy &occupancy, const Assignment &hint)
      : webs(webs), occupancy(occupancy), hint(hint), conflicts(webs.size()), price(webs.size(), 1),
        assignment(webs.size(), kUnassigned) {}

  bool colourFile(File file);
  Assignment takeAssignment() { return std::move(assignment); }

private:
  /// Units of a web and of another one that hold values at the same time.
  struct Conflict {
    int other;
    llvm::SmallVector<std::pair<uint8_t, uint8_t>, 4> units;
  };

  void findConflicts(llvm::ArrayRef<int> members);
  bool clashes(const Conflict &conflict, isa::RegisterId candidate) const;
  isa::RegisterId cheapestRegister(int web);

  llvm::ArrayRef<Web> webs;
  const Occupancy &occupancy;
  const Assignment &hint;
  std::vector<std::vector<Conflict>> conflicts;
  std::vector<int> price;
  Assignment assignment;
  std::minstd_rand random; ///< With its default seed, so that the output is repeatable.
  std::span<const isa::Register> registers = isa::registers();
};

void Colourer::findConflicts(llvm::ArrayRef<int> members) {
  for (auto [position, a] : llvm::enumerate(members)) {
    for (int b : members.take_front(position)) {
      Conflict forA{b}, forB{a};
      for (int i = 0, aUnits = webs[a].unitCount(); i < aUnits; ++i) {
        for (int j = 0, bUnits = webs[b].unitCount(); j < bUnits; ++j) {
          if (!occupancy[webs[a].firstUnit + i].anyCommon(occupancy[webs[b].firstUnit + j]))
            continue;
          forA.units.emplace_back(i, j);
          forB.units.emplace_back(j, i);
        }
      }
      if (forA.units.empty())
        continue;
      conflicts[a].push_back(std::move(forA));
      conflicts[b].push_back(std::move(forB));
    }
  }
}

bool Colourer::clashes(const Conflict &conflict, isa::RegisterId candidate) const {
  isa::RegisterId held = assignment[conflict.other];
  return held != kUnassigned && llvm::any_of(conflict.units, [&](auto pair) {
           return registers[candidate].units[pair.first] == registers[held].units[pair.second];
         });
}

isa::RegisterId Colourer::cheapestRegister(int web) {
  isa::RegisterId best = kUnassigned;
  std::tuple<int, bool, unsigned> lowest;
  for (isa::RegisterId candidate : webs[web].allowed) {
    int cost = 0;
    for (const Conflict &conflict : conflicts[web])
      cost += clashes(conflict, candidate) ? price[conflict.other] : 0;
    // Among free registers the lowest is best, as it leaves whole tuples free.
    bool isHinted = web < std::ssize(hint) && hint[web] == candidate;
    std::tuple rank(cost, !isHinted, price[web] == 1 ? 0 : unsigned(random()));
    if (best == kUnassigned || rank < lowest) {
      best = candidate;
      lowest = rank;
    }
  }
  return best;
}

bool Colourer::colourFile(File file) {
  std::vector<int> members;
  std::vector<int> span(webs.size());
  for (auto [index, web] : llvm::enumerate(webs)) {
    if (web.file() != file)
      continue;
    for (int unit = 0; unit < web.unitCount(); ++unit)
      span[index] += int(occupancy[web.firstUnit + unit].count());
    if (span[index] == 0)
      assignment[index] = web.allowed.front();
    else
      members.push_back(int(index));
  }
  findConflicts(members);
  std::ranges::stable_sort(
      members, {}, [&](int web) { return std::pair(webs[web].allowed.size(), -span[web]); });

  constexpr size_t kTurnsPerWeb = 20;
  std::deque<int> waiting(members.begin(), members.end());
  for (size_t turn = 0; !waiting.empty(); ++turn) {
    if (turn > kTurnsPerWeb * members.size())
      return false;
    int web = waiting.front();
    waiting.pop_front();
    assignment[web] = cheapestRegister(web);
    for (const Conflict &conflict : conflicts[web]) {
      if (!clashes(conflict, assignment[web]))
        continue;
      assignment[conflict.other] = kUnassigned;
      ++price[conflict.other];
      waiting.push_back(conflict.other);
    }
  }
  return true;
}

} // namespace

std::variant<Assignment, File> colour(llvm::ArrayRef<Web> webs, const Occupancy &occupancy,
                                      const Assignment &hint) {
  Colourer colourer(webs, occupancy, hint);
  // The scarcest files go first, so that a failure shows early.
  for (File file : {File::Accumulator, File::Vector, File::Pointer, File::Walk, File::Shift,
                    File::Scalar, File::Fifo, File::State})
    if (!colourer.colourFile(file))
      return file;
  return colourer.takeAssignment();
}

} // namespace deploy::aie2p
