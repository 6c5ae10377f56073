// The part of attention's nest that follows the scores: see layers/Attention.h.
//
// Everything stays in blocks. A query's statistic fills that query's row of one block, which a map
// can then repeat along all the keys.
#pragma once

#include "midend/tiles/NestWriter.h"

#include <numbers>

namespace deploy::tile {

/// The most negative finite bf16. No score is lower, so a row that is all masked gets equal shares.
constexpr float kLowestScore = -0x1.FEp127F;
/// Scores are kept in this multiple, so that their weights are powers of two.
constexpr float kLog2E = std::numbers::log2e_v<float>;

class RunningSoftmax {
public:
  using Value = mlir::Value;
  using Factor = NestWriter::Factor;

  struct Axes {
    Axis query, key, width;
  };

  /// Declares a constant, so it must come before the nest begins.
  RunningSoftmax(NestWriter &writer, Axes axes, bool isWide, bool splitsWeights);

  Value blocks(kernel::Storage storage, const Axis &lanes);
  Value statistic();

  void loadOnes();
  /// Starts the sums of a tile of queries.
  void begin();
  /// Takes in a tile of scores, and gives their weights, for the caller to multiply by the values
  /// into `sums`.
  Factor weigh(Value scores);
  /// What each query's sums are to be multiplied by, as a statistic.
  Value inverseOfTotal(bool isHigh);

  Value sums;

private:
  Value fill(Value buffer, float number);
  Value exponentiate(Value scores);

  NestWriter &writer;
  Axes axes;
  bool isWide, splitsWeights;
  /// The sum of the weights is their product with columns of ones, and so is rounded as they are.
  Axis column;
  Value one, ones, base, totals;
};

} // namespace deploy::tile
