// The multiplier array: two vectors in, an accumulator's worth of products out.
//
// Matrices are row-major, and a short operand lies at the low end of its register. A product of
// bf16 values, and a sum of eight products of bfp16 values, is exact in a float unless it leaves
// the range.
#include "emulator/core/semantics/Products.h"

#include "emulator/core/Undefined.h"
#include "xdna/numbers/Bf16.h"
#include "xdna/numbers/Bfp16.h"

#include <algorithm>
#include <limits>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace deploy::emulator {
namespace {

using Vector = Raw<64>;
using Exponents = Raw<8>;
using Products = Raw<256>;
using Floats = Lanes<float, 256>;

constexpr uint32_t shapeOf(uint32_t amode, uint32_t bmode, uint32_t variant) {
  return amode << 1 | bmode << 3 | variant << 5;
}
constexpr uint32_t kInt8Matrix = shapeOf(0, 1, 0);
constexpr uint32_t kBfp16Matrix = shapeOf(2, 1, 0);
constexpr uint32_t kBf16Lanes = shapeOf(2, 3, 1);
constexpr int kMatrixMacs = 512;

[[noreturn]] void refuse(MultiplyConfig config) {
  fail("the emulator has no semantics for the multiply mode {:#x} on these operands", config.word);
}

void expectShape(MultiplyConfig config, uint32_t shape) {
  if (config.shape() != shape || config.negatesSomeProducts())
    refuse(config);
}

/// C[M x N] = A[M x K] * B[K x N]. With K = 0 it stands for M * N products lane by lane.
template <typename A, typename B, typename C, int M, int K, int N>
struct IntegerMode {
  using First = A;
  using Second = B;
  using Sum = C;
  static constexpr int kLanes = M * N;
  static constexpr int kTerms = std::max(K, 1);

  static constexpr int first(int lane, int term) { return K == 0 ? lane : lane / N * K + term; }
  static constexpr int second(int lane, int term) { return K == 0 ? lane : term * N + lane % N; }
};

void withIntegerMode(MultiplyConfig config, auto use) {
  switch (config.negatesSomeProducts() ? ~0U : config.shape()) {
  case kInt8Matrix:
    return use(IntegerMode<uint8_t, uint8_t, uint32_t, 8, 8, 8>());
  case shapeOf(0, 1, 1):
    return use(IntegerMode<uint8_t, uint8_t, uint32_t, 64, 0, 1>());
  case shapeOf(0, 2, 0):
    return use(IntegerMode<uint16_t, uint8_t, uint32_t, 8, 4, 8>());
  case shapeOf(0, 3, 0):
    return use(IntegerMode<uint16_t, uint16_t, uint32_t, 8, 2, 8>());
  case shapeOf(1, 0, 0):
    return use(IntegerMode<uint32_t, uint16_t, uint64_t, 4, 2, 8>());
  case shapeOf(1, 2, 0):
    return use(IntegerMode<uint16_t, uint8_t, uint64_t, 4, 8, 8>());
  case shapeOf(1, 3, 0):
    return use(IntegerMode<uint16_t, uint16_t, uint64_t, 4, 4, 8>());
  case shapeOf(1, 3, 2):
    return use(IntegerMode<uint16_t, uint16_t, uint64_t, 32, 0, 1>());
  default:
    refuse(config);
  }
}

template <typename Wide, typename T>
std::array<Wide, 64 / sizeof(T)> widen(const Vector &vector, bool isSigned) {
  const auto lanes = std::bit_cast<Lanes<T>>(vector);
  const Wide signBit = Wide{isSigned} << (8 * sizeof(T) - 1);
  std::array<Wide, 64 / sizeof(T)> wide;
  for (size_t i = 0; i < lanes.size(); ++i)
    wide[i] = (lanes[i] ^ signBit) - signBit;
  return wide;
}

void multiplyIntegers(Context context, Products &products, const Vector &first,
                      const Vector &second, MultiplyConfig config) {
  withIntegerMode(config, [&]<typename Mode>(Mode) {
    using Sum = Mode::Sum;
    const auto a = widen<Sum, typename Mode::First>(first, config.isFirstSigned());
    const auto b = widen<Sum, typename Mode::Second>(second, config.isSecondSigned());
    std::array<Sum, Mode::kLanes> sums{};
    for (int term = 0; term < Mode::kTerms; ++term)
      for (int lane = 0; lane < Mode::kLanes; ++lane)
        sums[lane] += a[Mode::first(lane, term)] * b[Mode::second(lane, term)];
    products = std::bit_cast<Products>(sums);
    context.machine.counters.macs += Mode::kLanes * Mode::kTerms;
  });
}

/// A defined zero times anything is defined, so one operand's padding is enough.
void spreadIntegerProducts(Machine &machine, const MicroOp &op) {
  if (isUndefined(machine, op, 3))
    return spreadToAll().run(machine, op);
  withIntegerMode(machine.at<MultiplyConfig>(op.operands[3]), [&]<typename Mode>(Mode) {
    const auto &a = machine.at<Lanes<typename Mode::First>>(op.operands[1]);
    const auto &b = machine.at<Lanes<typename Mode::Second>>(op.operands[2]);
    const auto &aShadow = machine.shadowAt<Lanes<typename Mode::First>>(op.operands[1]);
    const auto &bShadow = machine.shadowAt<Lanes<typename Mode::Second>>(op.operands[2]);
    std::array<typename Mode::Sum, Mode::kLanes> undefined{};
    for (int term = 0; term < Mode::kTerms; ++term) {
      for (int lane = 0; lane < Mode::kLanes; ++lane) {
        const int i = Mode::first(lane, term);
        const int j = Mode::second(lane, term);
        const bool eitherIsUndefined = (aShadow[i] | bShadow[j]) != 0;
        const bool eitherIsZero = std::min<uint32_t>(aShadow[i] | a[i], bShadow[j] | b[j]) == 0;
        undefined[lane] |= -typename Mode::Sum{eitherIsUndefined && !eitherIsZero};
      }
    }
    machine.shadowAt<decltype(undefined)>(op.operands[0]) = undefined;
  });
}

template <size_t Bytes>
void multiplyBf16(Context context, Floats &products, Lanes<uint16_t, Bytes> a,
                  Lanes<uint16_t, Bytes> b, MultiplyConfig config) {
  expectShape(config, kBf16Lanes);
  const auto normal = [](uint16_t bits) {
    return xdna::fromBf16(bits & 0x7F80 ? bits : bits & 0x8000);
  };
  for (size_t i = 0; i < a.size(); ++i)
    products[i] = normal(a[i]) * normal(b[i]);
  // What 32 lanes leave in the upper half is not published, so a program must not depend on it.
  std::fill(products.begin() + a.size(), products.end(), std::numeric_limits<float>::quiet_NaN());
  context.machine.counters.macs += a.size();
}

void spreadBf16Products(Machine &machine, const MicroOp &op) {
  if (isUndefined(machine, op, 3))
    return spreadToAll().run(machine, op);
  const uint32_t lanes = op.action->operands[1].extent.bytes / 2;
  const uint16_t *a = &machine.shadowAt<uint16_t>(op.operands[1]);
  const uint16_t *b = &machine.shadowAt<uint16_t>(op.operands[2]);
  auto &shadow = machine.shadowAt<Lanes<int32_t, 256>>(op.operands[0]);
  shadow = {};
  for (uint32_t i = 0; i < lanes; ++i)
    shadow[i] = a[i] | b[i] ? -1 : 0;
}

/// Two of these add up to the exponent field of a product's scale, before it is clamped to the
/// field's range. An infinity or a NaN is assumed to make the scale infinite.
std::array<int32_t, 8> scaleTerms(const Exponents &exponents, int32_t bias) {
  std::array<int32_t, 8> terms;
  for (size_t i = 0; i < terms.size(); ++i)
    terms[i] = exponents[i] == xdna::kBfp16SpecialExponent ? 1000 : exponents[i] - bias;
  return terms;
}
constexpr int32_t kFloatBias = 127;

/// The second matrix is given transposed: its groups run along K, too.
void multiplyBfp16(Context context, Floats &products, const Lanes<int8_t> &a,
                   const Exponents &aExponents, const Lanes<int8_t> &b, const Exponents &bExponents,
                   MultiplyConfig config) {
  expectShape(config, kBfp16Matrix);
  const auto rowScales = scaleTerms(aExponents, xdna::kBfp16Bias - kFloatBias);
  const auto columnScales = scaleTerms(bExponents, xdna::kBfp16Bias);
  for (size_t i = 0; i < 8; ++i) {
    for (size_t j = 0; j < 8; ++j) {
      int32_t sum = 0;
      for (size_t k = 0; k < 8; ++k)
        sum += a[8 * i + k] * b[8 * j + k];
      const int32_t scale = std::clamp(rowScales[i] + columnScales[j], 0, 255) << 23;
      products[8 * i + j] = static_cast<float>(sum) * std::bit_cast<float>(scale);
    }
  }
  context.machine.counters.macs += kMatrixMacs;
}

void spreadBfp16Products(Machine &machine, const MicroOp &op) {
  if (isUndefined(machine, op, 5))
    return spreadToAll().run(machine, op);
  const auto undefinedGroups = [&](size_t operand) {
    std::array<int32_t, 8> groups;
    for (size_t i = 0; i < groups.size(); ++i)
      groups[i] = machine.shadowAt<Lanes<uint64_t>>(op.operands[operand])[i] |
                          machine.shadowAt<Exponents>(op.operands[operand + 1])[i]
                      ? -1
                      : 0;
    return groups;
  };
  const auto rows = undefinedGroups(1);
  const auto columns = undefinedGroups(3);
  auto &shadow = machine.shadowAt<Lanes<int32_t, 256>>(op.operands[0]);
  for (size_t i = 0; i < 8; ++i)
    for (size_t j = 0; j < 8; ++j)
      shadow[8 * i + j] = rows[i] | columns[j];
}

#ifdef __x86_64__
// The two matrix modes take most of a model's time. Both multiply pairs of 16-bit values along K.

/// Element p holds, for each of the eight columns, the values at k = 2p and k = 2p + 1.
struct ColumnPairs {
  __m256i pairs[4]; // std::array would drop the type's attributes.
};

[[gnu::target("avx2")]] __m128i loadPiece(const void *vector, size_t piece) {
  return _mm_loadu_si128(static_cast<const __m128i *>(vector) + piece);
}

[[gnu::target("avx2")]] __m256i widenAvx2(__m128i bytes, bool isSigned) {
  return isSigned ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes);
}

/// The first matrix as pairs of 16-bit values, four to a row.
struct RowPairs {
  alignas(32) std::array<int32_t, 32> pairs;

  [[gnu::target("avx2")]] RowPairs(const void *matrix, bool isSigned) {
    for (size_t piece = 0; piece < 4; ++piece)
      reinterpret_cast<__m256i *>(pairs.data())[piece] =
          widenAvx2(loadPiece(matrix, piece), isSigned);
    // Broadcasts from memory are free, while those from a register need the shuffle unit.
    asm("" : "+m"(pairs));
  }

  [[gnu::target("avx2")]] __m256i times(size_t row, const ColumnPairs &columns) const {
    __m256i sum = _mm256_setzero_si256();
#pragma GCC unroll 4
    for (size_t p = 0; p < 4; ++p)
      sum = _mm256_add_epi32(
          sum, _mm256_madd_epi16(_mm256_set1_epi32(pairs[4 * row + p]), columns.pairs[p]));
    return sum;
  }
};

[[gnu::target("avx2")]] void multiplyIntegersAvx2(Context context, Products &products,
                                                  const Vector &a, const Vector &b,
                                                  MultiplyConfig config) {
  if (config.shape() != kInt8Matrix || config.negatesSomeProducts())
    return multiplyIntegers(context, products, a, b, config);
  const __m128i interleave = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
  ColumnPairs columns;
  for (size_t p = 0; p < 4; ++p)
    columns.pairs[p] =
        widenAvx2(_mm_shuffle_epi8(loadPiece(&b, p), interleave), config.isSecondSigned());
  const RowPairs rows(&a, config.isFirstSigned());
#pragma GCC unroll 8
  for (size_t row = 0; row < 8; ++row)
    _mm256_storeu_si256(reinterpret_cast<__m256i *>(&products) + row, rows.times(row, columns));
  context.machine.counters.macs += kMatrixMacs;
}

[[gnu::target("avx2")]] ColumnPairs transposedColumns(const Lanes<int8_t> &b) {
  // Piece q holds the four pairs of columns 2q and 2q + 1. Put each pair of the two side by side,
  // and what is left is a 4x4 transposition of 32-bit values.
  const __m128i order = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
  const __m128i q0 = _mm_shuffle_epi8(loadPiece(&b, 0), order);
  const __m128i q1 = _mm_shuffle_epi8(loadPiece(&b, 1), order);
  const __m128i q2 = _mm_shuffle_epi8(loadPiece(&b, 2), order);
  const __m128i q3 = _mm_shuffle_epi8(loadPiece(&b, 3), order);
  const __m128i low01 = _mm_unpacklo_epi32(q0, q1);
  const __m128i low23 = _mm_unpacklo_epi32(q2, q3);
  const __m128i high01 = _mm_unpackhi_epi32(q0, q1);
  const __m128i high23 = _mm_unpackhi_epi32(q2, q3);
  return {{_mm256_cvtepi8_epi16(_mm_unpacklo_epi64(low01, low23)),
           _mm256_cvtepi8_epi16(_mm_unpackhi_epi64(low01, low23)),
           _mm256_cvtepi8_epi16(_mm_unpacklo_epi64(high01, high23)),
           _mm256_cvtepi8_epi16(_mm_unpackhi_epi64(high01, high23))}};
}

[[gnu::target("avx2")]] void multiplyBfp16Avx2(Context context, Floats &products,
                                               const Lanes<int8_t> &a, const Exponents &aExponents,
                                               const Lanes<int8_t> &b, const Exponents &bExponents,
                                               MultiplyConfig config) {
  expectShape(config, kBfp16Matrix);
  const ColumnPairs columns = transposedColumns(b);
  const RowPairs rows(&a, true);
  const auto rowScales = scaleTerms(aExponents, xdna::kBfp16Bias - kFloatBias);
  const auto columnTerms = scaleTerms(bExponents, xdna::kBfp16Bias);
  const __m256i columnScales = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(&columnTerms));
#pragma GCC unroll 8
  for (size_t row = 0; row < 8; ++row) {
    const __m256i field = _mm256_add_epi32(_mm256_set1_epi32(rowScales[row]), columnScales);
    const __m256i clamped =
        _mm256_min_epi32(_mm256_max_epi32(field, _mm256_setzero_si256()), _mm256_set1_epi32(255));
    _mm256_storeu_ps(&products[8 * row],
                     _mm256_mul_ps(_mm256_cvtepi32_ps(rows.times(row, columns)),
                                   _mm256_castsi256_ps(_mm256_slli_epi32(clamped, 23))));
  }
  context.machine.counters.macs += kMatrixMacs;
}
#endif

} // namespace

Multiplier integerMultiplier() {
#ifdef __x86_64__
  if (useAvx2())
    return {vectorised<multiplyIntegersAvx2>(), {spreadIntegerProducts}};
#endif
  return {scalar<multiplyIntegers>(), {spreadIntegerProducts}};
}

Multiplier bf16Multiplier(uint32_t sourceBytes) {
  return {sourceBytes == 64 ? vectorised<multiplyBf16<64>>() : vectorised<multiplyBf16<128>>(),
          {spreadBf16Products}};
}

Multiplier bfp16Multiplier() {
#ifdef __x86_64__
  if (useAvx2())
    return {vectorised<multiplyBfp16Avx2>(), {spreadBfp16Products}};
#endif
  return {scalar<multiplyBfp16>(), {spreadBfp16Products}};
}

} // namespace deploy::emulator
