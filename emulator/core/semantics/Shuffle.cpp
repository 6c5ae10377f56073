// The 56 permutations of vshuffle.
//
// llvm-aie's aie2p_enums.h names a mode T<bits>_<rows>x<columns>. The two sources are joined and
// cut into row-major matrices of that shape, each matrix is transposed, and one half is the result.
// That rule gives the routes probed on XDNA1 silicon (FIM43-Redeye/xdna-emu,
// crates/xdna-archspec/src/aie2/permute.rs). Modes 48 to 55 are new and follow their names.
#include "emulator/core/semantics/Shuffle.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace deploy::emulator {
namespace {

using Vector = Raw<64>;

struct Shape {
  enum Kind : uint8_t {
    Transpose,
    BothHalves, ///< Two modes: the low half of the transposition, then the high one.
    Flip,       ///< Reverses each row.
  };
  int bits;
  int rows;
  int columns;
  Kind kind = Transpose;
};

// clang-format off
constexpr Shape::Kind kBoth = Shape::BothHalves;
constexpr auto kShapes = std::to_array<Shape>({
    /*  0 */ {8, 64, 2, kBoth}, {16, 32, 2, kBoth}, {32, 16, 2, kBoth}, {64, 8, 2, kBoth},
    /*  8 */ {128, 4, 2, kBoth}, {256, 2, 2, kBoth}, {128, 2, 4, kBoth}, {64, 2, 8, kBoth},
    /* 16 */ {32, 2, 16, kBoth}, {16, 2, 32, kBoth}, {8, 2, 64, kBoth}, {512, 1, 2, kBoth},
    /* 24 */ {16, 16, 4, kBoth}, {16, 4, 16, kBoth}, {16, 8, 4}, {16, 4, 8}, {32, 8, 4, kBoth},
    /* 32 */ {32, 4, 8, kBoth}, {32, 4, 4}, {8, 8, 8}, {8, 16, 4}, {8, 4, 16},
    /* 38 */ {16, 1, 2, Shape::Flip}, {16, 4, 4},
    /* 40 */ {16, 4, 2}, {16, 2, 4}, {16, 8, 2}, {16, 2, 8}, {16, 16, 2}, {16, 2, 16},
    /* 46 */ {8, 8, 4}, {8, 4, 8},
    /* 48 */ {32, 8, 2}, {32, 2, 8}, {64, 4, 2}, {64, 2, 4}, {16, 8, 8, kBoth},
    /* 54 */ {32, 1, 16, Shape::Flip}, {8, 1, 4, Shape::Flip},
});
// clang-format on

constexpr size_t kModes = 56;
constexpr size_t kPieceBytes = 16;
constexpr size_t kPieces = 2 * sizeof(Vector) / kPieceBytes;

struct Route {
  /// The byte of the joined sources that each byte of the result takes.
  Vector from;
  /// The same as the controls of an x86 byte shuffle, for each piece of the sources.
  alignas(64) std::array<Vector, kPieces> fromPiece;
};

constexpr Route makeRoute(const Shape &shape, int half) {
  Route route{};
  const int laneBytes = shape.bits / 8;
  const int lanes = shape.rows * shape.columns;
  for (int i = 0; i < 64; ++i) {
    const int lane = (64 * half + i) / laneBytes;
    const int within = lane % lanes;
    const int source = shape.kind == Shape::Flip
                           ? lanes - 1 - within
                           : within % shape.rows * shape.columns + within / shape.rows;
    route.from[i] = static_cast<uint8_t>((lane - within + source) * laneBytes + i % laneBytes);
    for (size_t piece = 0; piece < kPieces; ++piece)
      route.fromPiece[piece][i] =
          route.from[i] / kPieceBytes == piece ? route.from[i] % kPieceBytes : 0x80;
  }
  return route;
}

constexpr std::array<Route, kModes> kRoutes = [] {
  std::array<Route, kModes> routes{};
  size_t mode = 0;
  for (const Shape &shape : kShapes)
    for (int half = 0; half < (shape.kind == Shape::BothHalves ? 2 : 1); ++half)
      routes[mode++] = makeRoute(shape, half);
  return routes;
}();

const Route &routeOf(uint32_t mode) {
  if (mode >= kModes)
    fail("there is no shuffle mode {}", mode);
  return kRoutes[mode];
}

void shuffle(Vector &result, const Vector &low, const Vector &high, uint32_t mode) {
  const Route &route = routeOf(mode);
  const auto joined = std::bit_cast<Raw<128>>(std::array{low, high});
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = joined[route.from[i]];
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void shuffleAvx2(Vector &result, const Vector &low, const Vector &high,
                                         uint32_t mode) {
  const Route &route = routeOf(mode);
  __m256i first = _mm256_setzero_si256();
  __m256i second = _mm256_setzero_si256();
#pragma GCC unroll 8
  for (size_t piece = 0; piece < kPieces; ++piece) {
    const auto *pieces = reinterpret_cast<const __m128i *>(piece < 4 ? &low : &high);
    const __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128(pieces + piece % 4));
    const auto *controls = reinterpret_cast<const __m256i *>(&route.fromPiece[piece]);
    first = _mm256_or_si256(first, _mm256_shuffle_epi8(bytes, controls[0]));
    second = _mm256_or_si256(second, _mm256_shuffle_epi8(bytes, controls[1]));
  }
  _mm256_storeu_si256(reinterpret_cast<__m256i *>(&result), first);
  _mm256_storeu_si256(reinterpret_cast<__m256i *>(&result) + 1, second);
}
#endif

} // namespace

Function shuffleFunction() {
#ifdef __x86_64__
  if (useAvx2())
    return vectorised<shuffleAvx2>();
#endif
  return scalar<shuffle>();
}

} // namespace deploy::emulator
