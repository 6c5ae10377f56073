// The rhythm of the matrix product's loop: in which cycle of a tile each load and store is due.
//
// A *tile* is 2x2 blocks of C, each the end of a *chain* of multiplies. A *step* takes one block of
// k: two of A, two of B and four cycles. A *group* is four steps. Cycle 0 is a tile's first
// multiply.
//
// Storing one tile and loading the next takes 32 cycles of C's bank, which is exactly two groups.
// So a plan lays all that traffic over two groups, one access a cycle, and any further groups run
// in a plain loop that is cut into the middle of them. The old value of C joins its chain late, by
// vaddmac, so that it needs an accumulator only briefly.
#pragma once

#include <array>
#include <optional>

namespace deploy::backend::matmul {

constexpr int kChains = 4;
constexpr int kQuarters = 4; ///< Of an accumulator: what one load or store moves.
constexpr int kGroupCycles = 16;
constexpr int kPlanCycles = 2 * kGroupCycles;
/// The blocks of A, or of B, in a group.
constexpr int kGroupBlocks = 8;

/// The loop over tiles starts with the first cycle in which a chain's result can be stored.
constexpr int kFirstCycle = 2;
/// Where the further groups go: no load is then on its way to an accumulator that is still in use.
constexpr int kCutCycle = 14;

/// How the blocks of A or of B arrive. Cycles count from the first multiply of their group.
struct OperandPlan {
  bool usesSlotA = false;
  std::array<int, kGroupBlocks> loads;
  /// The first access of the group: a FIFO's fill, or else the first load.
  int start = 0;
};

/// One quarter of a block of C, on its way in or out.
struct Transfer {
  constexpr Transfer(int access, std::optional<int> move = std::nullopt)
      : access(access), move(move) {}

  int access;
  /// If it passes through a vector register, the cycle of the move from or to the accumulator.
  std::optional<int> move;
};

/// Chain c multiplies row c % 2 of A by column c / 2 of B, in the cycles that are c modulo 4.
struct BlockPlan {
  int chain = 0;
  std::array<Transfer, kQuarters> quarters;
  int add = 0; ///< For a load: the cycle of the multiply that adds it.
};

struct MatmulPlan {
  std::array<OperandPlan, 2> operands;
  bool loadsVectorsInSlotA = false;
  /// In the order of their accesses. The stores are those of the previous tile.
  std::array<BlockPlan, kChains> loads, stores;
};

/// The FIFO of A needs nine of every sixteen cycles of the only slot that loads accumulators. So A
/// arrives in bursts during the stores, C in between, and what is left over goes through slot B.
/// Two accumulators serve all four chains, and the other three hold C. The sharing of accumulators
/// follows scalable-analyses/xdna, docs/source/xdna2_kernel.rst.
inline constexpr MatmulPlan kBfp16Plan = {
    .operands = {{{true, {-12, -11, -6, -5, -4, -3, 0, 1}, -13},
                  {false, {-8, -7, -6, -5, -4, 2, 4, 5}, -9}}},
    .loads = {{{2, {{{-2, 21}, {-1, 22}, {0, 25}, {1, 26}}}, 26},
               {0, {6, 7, 8, 9}, 16},
               {3, {{14, 15, {16, 23}, {17, 24}}}, 27},
               {1, {22, 23, 24, 25}, 29}}},
    .stores = {
        {{0, {2, 3, 4, 5}}, {1, {10, 11, 12, 13}}, {2, {18, 19, 20, 21}}, {3, {26, 27, 28, 29}}}}};

/// Integer results are bypassed, which makes the chains need three accumulators. So the stores
/// come first and in a row, and the early part of C waits in vector registers. Slot B is enough for
/// both A and B.
inline constexpr MatmulPlan kInt8Plan = {
    .operands = {{{false, {-8, -6, -4, -2, 0, 2, 4, 6}, -8},
                  {false, {-7, -5, -3, -1, 1, 3, 5, 7}, -7}}},
    .loadsVectorsInSlotA = true,
    .loads = {{{0, {{{-5, 14}, {-4, 15}, {-3, 16}, {-2, 17}}}, 20},
               {2, {{{-1, 18}, {0, 19}, {1, 20}, 18}}, 22},
               {1, {19, 20, 21, 22}, 29},
               {3, {23, 24, 25, 26}, 31}}},
    .stores = {{{0, {2, 3, 4, 5}},
                {2, {{6, 7, {8, 6}, {9, 7}}}},
                {1, {10, 11, 12, 13}},
                {3, {14, 15, 16, 17}}}}};

} // namespace deploy::backend::matmul
