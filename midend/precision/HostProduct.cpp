// A layer's matrix product on the host, forwards and backwards.

#include "midend/precision/HostProduct.h"

#include "midend/precision/Multiply.h"
#include "midend/precision/Noise.h"
#include "xdna/numbers/Bfp16.h"

using namespace mlir;
using namespace deploy::array;

namespace deploy::precision {
namespace {

/// Of the rows of an operand that are gathered at a time: they stay in a second-level cache.
constexpr int64_t kPieceElements = 1 << 17;
constexpr int64_t kLeastPieceRows = 96;

/// The dimensions of a product by their part in it, outermost first.
struct Axes {
  Shape batch, m, n, k;

  Axes(ContractOp contract, const Roles &roles) {
    DimSet a = accessDims(roles.a), b = accessDims(roles.b), reduced = reducedDims(contract);
    View result = viewOf(contract->getParentOfType<LayerOp>().getStore());
    batch = inMemoryOrder(result, a & b & ~reduced);
    m = inMemoryOrder(result, a & ~b & ~reduced);
    n = inMemoryOrder(result, b & ~a & ~reduced);
    k = inMemoryOrder(viewOf(roles.a), reduced & ~roles.k.dimSet());
    append_range(k, roles.k.dims);
  }
};

/// Some rows of an operand, with k along each, side by side.
class Piece {
public:
  /// Eight neighbours share an exponent, counted from each multiple of `run`.
  Piece(Access operand, const Axes &axes, ArrayRef<int64_t> rowDims, int64_t run,
        Tape::Scratch &scratch)
      : operand(std::move(operand)), batches(this->operand.steps(axes.batch)),
        columns(this->operand.steps(axes.k)), rowDims(rowDims), run(run), values(scratch.values),
        slopes(scratch.slopes), noise(depth()) {}

  int64_t depth() const { return std::ssize(columns); }
  int64_t batchCount() const { return std::ssize(batches); }
  int64_t rowCount() const { return operand.count(rowDims); }
  double variance() const { return noise.variance(); }

  Matrix gather(int64_t batch, int64_t first, int64_t count) {
    rows = operand.steps(rowDims, first, count);
    values.resize(count * depth());
    for (int64_t &row : rows)
      row += operand.view.offset + batches[batch];
    forEach([&](int64_t index, int64_t offset) { values[index] = operand.values[offset]; });
    return {values.data(), count, depth()};
  }

  /// Zeros, in the form of what was gathered last.
  float *beginSlopes() {
    slopes.assign(values.size(), 0);
    return slopes.data();
  }

  /// `parts` says into how many the operand is split.
  void finishSlopes(int parts) {
    if (operand.slopes)
      forEach([&](int64_t index, int64_t offset) { operand.slopes[offset] += slopes[index]; });
    std::vector<float> errors(depth()), units(depth());
    for (size_t start = 0; start < values.size(); start += depth()) {
      for (int part = 0; part < parts; ++part)
        for (int64_t column = 0; column < depth(); column += run)
          roundRun(part == 0 ? &values[start + column] : &errors[column], &errors[column],
                   &units[column]);
      noise.add(&values[start], errors.data(), units.data(), &slopes[start]);
    }
  }

private:
  /// Takes a few rows at a time, since they may be the neighbours in memory.
  template <typename Visit>
  void forEach(Visit visit) {
    constexpr int64_t kSide = 16;
    for (int64_t top = 0; top < std::ssize(rows); top += kSide)
      for (int64_t left = 0; left < depth(); left += kSide)
        for (int64_t row = top; row < std::min(top + kSide, std::ssize(rows)); ++row)
          for (int64_t column = left, end = std::min(left + kSide, depth()); column < end; ++column)
            visit(row * depth() + column, rows[row] + columns[column]);
  }

  /// As xdna::toBfp16 rounds, but for a mantissa of 128, and many times as fast.
  void roundRun(const float *exact, float *errors, float *units) const {
    constexpr uint32_t kExponentBits = 0x7F800000;
    // Next to this many times the group's power of two, a float's last place is the group's.
    constexpr float kRounder = 0x1.8p17F;
    const float unitShare = operand.view.source.getDefiningOp<TensorOp>() ? 0x1p-6F : 0;
    for (int64_t first = 0; first < run; first += xdna::kBfp16GroupValues) {
      int64_t end = std::min(run, first + xdna::kBfp16GroupValues);
      uint32_t exponent = 0;
      for (int64_t index = first; index < end; ++index)
        exponent = std::max(exponent, std::bit_cast<uint32_t>(exact[index]) & kExponentBits);
      float rounder = std::bit_cast<float>(exponent) * kRounder;
      for (int64_t index = first; index < end; ++index) {
        errors[index] = exact[index] + rounder - rounder - exact[index];
        units[index] = std::bit_cast<float>(exponent) * unitShare;
      }
    }
  }

  Access operand;
  std::vector<int64_t> batches, columns, rows;
  Shape rowDims;
  int64_t run;
  std::vector<float> &values, &slopes;
  Noise noise;
};

int64_t rowsInPiece(const Piece &piece) {
  return std::max(kLeastPieceRows, kPieceElements / piece.depth());
}

int64_t runOf(ContractOp contract, const Roles &roles) {
  return roles.k.extent(contract->getParentOfType<LayerOp>().getSizes());
}

} // namespace

void runProduct(ContractOp contract, const Roles &roles, Tape &tape) {
  Axes axes(contract, roles);
  View view = viewOf(roles.a);
  view.offset = 0;
  std::ranges::fill(view.strides, 0);
  int64_t stride = 1;
  for (const Shape &dims : {axes.n, axes.m, axes.batch})
    for (int64_t dim : reverse(dims))
      view.strides[dim] = std::exchange(stride, stride * view.shape[dim]);
  tape.addSums(contract, view);

  float *sums = tape.write(contract);
  Piece a(tape.read(roles.a), axes, axes.m, runOf(contract, roles), tape.scratch[0]);
  Piece b(tape.read(roles.b), axes, axes.n, runOf(contract, roles), tape.scratch[1]);
  int64_t m = a.rowCount(), n = b.rowCount(), most = rowsInPiece(a);
  for (int64_t batch = 0; batch < a.batchCount(); ++batch) {
    Matrix right = b.gather(batch, 0, n).transposed();
    for (int64_t first = 0; first < m; first += most)
      addProduct(a.gather(batch, first, std::min(most, m - first)), right,
                 sums + (batch * m + first) * n);
  }
}

static std::array<double, 2> trace(ContractOp contract, const Roles &roles, Tape &tape, int parts) {
  Axes axes(contract, roles);
  auto accessOf = [&](LoadOp load) {
    return tensorOf(load) && parts == 1 ? tape.readWithSlopes(load) : tape.read(load);
  };
  const float *allSlopes = tape.readWithSlopes(contract).slopes;
  Piece a(accessOf(roles.a), axes, axes.m, runOf(contract, roles), tape.scratch[0]);
  Piece b(accessOf(roles.b), axes, axes.n, runOf(contract, roles), tape.scratch[1]);
  int64_t m = a.rowCount(), n = b.rowCount(), most = rowsInPiece(a);
  for (int64_t batch = 0; batch < a.batchCount(); ++batch) {
    Matrix right = b.gather(batch, 0, n);
    float *rightSlopes = b.beginSlopes();
    for (int64_t first = 0; first < m; first += most) {
      Matrix left = a.gather(batch, first, std::min(most, m - first));
      Matrix slopes = {allSlopes + (batch * m + first) * n, left.rows, n};
      addProduct(slopes, right, a.beginSlopes());
      a.finishSlopes(parts);
      addProduct(slopes.transposed(), left, rightSlopes);
    }
    b.finishSlopes(parts);
  }
  return {a.variance(), b.variance()};
}

std::array<double, 2> traceProduct(ContractOp contract, const Roles &roles, Tape &tape) {
  return trace(contract, roles, tape, /*parts=*/1);
}

double traceSplitProduct(ContractOp contract, const Roles &roles, Tape &tape) {
  auto [a, b] = trace(contract, roles, tape, /*parts=*/2);
  return a + b;
}

} // namespace deploy::precision
