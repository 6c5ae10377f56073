// Conversions between the accumulators and the vector registers, and between lane widths.
#include "emulator/core/semantics/Convert.h"

#include "emulator/core/semantics/Addressing.h"
#include "xdna/numbers/Bf16.h"
#include "xdna/numbers/Bfp16.h"

#include <limits>

namespace deploy::emulator {
namespace {

using xdna::Rounding;
using xdna::isa::Role;

Rounding roundingOf(uint32_t crrnd) {
  if (!xdna::isRounding(crrnd))
    fail("crrnd holds {}, which is no rounding mode", crrnd);
  return static_cast<Rounding>(crrnd);
}

/// Gives the usual mode code of its own, in which most of the rule folds away.
void withRounding(uint32_t crrnd, auto convert) {
  if (crrnd == static_cast<uint32_t>(Rounding::NearestEven))
    convert(Rounding::NearestEven);
  else
    convert(roundingOf(crrnd));
}

/// The values that a narrow lane keeps, as crsat says: 0 wraps, 1 saturates, 3 does so evenly.
template <typename Wide>
std::pair<Wide, Wide> limitsOf(int bits, bool isSigned, uint32_t crsat) {
  if (crsat == 0)
    return {std::numeric_limits<Wide>::min(), std::numeric_limits<Wide>::max()};
  if (crsat != 1 && crsat != 3)
    fail("crsat holds {}, which is no saturation mode", crsat);
  const auto max = static_cast<Wide>(~uint64_t{0} >> (64 - bits + int{isSigned}));
  return {static_cast<Wide>(!isSigned ? 0 : crsat == 3 ? -max : -max - 1), max};
}

template <typename Accumulator>
Accumulator checkedShift(uint32_t shift) {
  // Xilinx/aie_api allows up to 59.
  if (shift >= std::min<uint32_t>(8 * sizeof(Accumulator), 60))
    fail("what a shift by {} does to {}-bit lanes is not known", shift, 8 * sizeof(Accumulator));
  return static_cast<Accumulator>(shift);
}

template <size_t Bytes>
using Unsigned = std::tuple_element_t<std::countr_zero(Bytes),
                                      std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

template <typename Wide, typename Narrow>
Wide extend(Narrow value, bool isSigned) {
  const Wide signBit = isSigned ? Wide{1} << (8 * sizeof(Narrow) - 1) : 0;
  return static_cast<Wide>((static_cast<Wide>(value) ^ signBit) - signBit);
}

template <typename T, size_t Bytes>
Lanes<T, Bytes> &as(Raw<Bytes> &raw) {
  return reinterpret_cast<Lanes<T, Bytes> &>(raw);
}

// Shift, round and saturate; and its inverse. A mode of 0 means lanes of 32 bits, and 1 of 64.

template <typename Wide, size_t Narrowing, size_t Bytes>
void shiftDown(Raw<Bytes> &result, const Raw<Bytes * Narrowing> &accumulator, uint32_t shift,
               bool isSigned, Rounding rounding, uint32_t crsat) {
  using Narrow = Unsigned<sizeof(Wide) / Narrowing>;
  const auto lanes = std::bit_cast<Lanes<Wide, Bytes * Narrowing>>(accumulator);
  const Wide by = checkedShift<Wide>(shift);
  const auto [min, max] = limitsOf<Wide>(8 * sizeof(Narrow), isSigned, crsat);
  for (size_t i = 0; i < lanes.size(); ++i)
    as<Narrow>(result)[i] =
        static_cast<Narrow>(std::min(std::max(xdna::shiftRight(lanes[i], by, rounding), min), max));
}

template <size_t Narrowing, size_t Bytes>
void srs(Raw<Bytes> &result, const Raw<Bytes * Narrowing> &accumulator, uint32_t shift,
         uint32_t sign, uint32_t crrnd, uint32_t crsat, uint32_t mode) {
  if (mode & 1)
    shiftDown<int64_t, Narrowing>(result, accumulator, shift, sign & 1, roundingOf(crrnd), crsat);
  else
    shiftDown<int32_t, Narrowing>(result, accumulator, shift, sign & 1, roundingOf(crrnd), crsat);
}

template <typename Wide, size_t Widening, size_t Bytes>
void shiftUp(Raw<Bytes * Widening> &result, const Raw<Bytes> &vector, uint32_t shift, bool isSigned,
             uint32_t crsat) {
  const auto lanes = std::bit_cast<Lanes<Unsigned<sizeof(Wide) / Widening>, Bytes>>(vector);
  const Wide by = checkedShift<Wide>(shift);
  const auto [min, max] = limitsOf<Wide>(8 * sizeof(Wide), true, crsat);
  const bool saturates = crsat != 0;
  for (size_t i = 0; i < lanes.size(); ++i) {
    const Wide value = extend<Wide>(lanes[i], isSigned);
    const Wide shifted = value << by;
    const bool overflows = saturates & ((shifted >> by) != value);
    as<Wide>(result)[i] = !overflows ? shifted : value < 0 ? min : max;
  }
}

template <size_t Widening, size_t Bytes>
void ups(Raw<Bytes * Widening> &result, const Raw<Bytes> &vector, uint32_t shift, uint32_t sign,
         uint32_t crsat, uint32_t mode) {
  if (mode & 1)
    shiftUp<int64_t, Widening>(result, vector, shift, sign & 1, crsat);
  else
    shiftUp<int32_t, Widening>(result, vector, shift, sign & 1, crsat);
}

// Packing halves the width of lanes. A size of 1 means between 16 and 8 bits, and 0 between 8
// and 4.

template <size_t Bytes>
void pack(Raw<Bytes> &result, Raw<2 * Bytes> source, uint32_t sign, uint32_t crsat, uint32_t size) {
  const bool isSigned = sign & 1;
  const auto [min, max] = limitsOf<int32_t>(size & 1 ? 8 : 4, isSigned, crsat);
  const auto narrow = [&](auto lane) {
    return std::min(std::max(extend<int32_t>(lane, isSigned), min), max);
  };
  if (size & 1)
    for (size_t i = 0; i < Bytes; ++i)
      result[i] = static_cast<uint8_t>(narrow(as<uint16_t>(source)[i]));
  else
    for (size_t i = 0; i < Bytes; ++i)
      result[i] =
          static_cast<uint8_t>((narrow(source[2 * i]) & 0xF) | narrow(source[2 * i + 1]) << 4);
}

template <size_t Bytes>
void unpack(Raw<2 * Bytes> &result, Raw<Bytes> source, uint32_t sign, uint32_t size) {
  const bool isSigned = sign & 1;
  if (size & 1) {
    for (size_t i = 0; i < Bytes; ++i)
      as<int16_t>(result)[i] = extend<int16_t>(source[i], isSigned);
    return;
  }
  const int signBit = isSigned ? 8 : 0;
  for (size_t i = 0; i < Bytes; ++i) {
    result[2 * i] = static_cast<uint8_t>(((source[i] & 0xF) ^ signBit) - signBit);
    result[2 * i + 1] = static_cast<uint8_t>(((source[i] >> 4) ^ signBit) - signBit);
  }
}

template <size_t Bytes>
void widenBf16(Lanes<float, 2 * Bytes> &result, Lanes<uint16_t, Bytes> source) {
  for (size_t i = 0; i < source.size(); ++i)
    result[i] = xdna::fromBf16(source[i]);
}

template <size_t Bytes>
void narrowToBf16(Lanes<uint16_t, Bytes> &result, Lanes<float, 2 * Bytes> source, uint32_t crrnd) {
  withRounding(crrnd, [&](Rounding rounding) {
    for (size_t i = 0; i < source.size(); ++i)
      result[i] = xdna::toBf16(source[i], rounding);
  });
}

void narrowToBfp16(Lanes<int8_t> &mantissas, Raw<8> &exponents, const Lanes<float, 256> &source,
                   uint32_t crrnd) {
  withRounding(crrnd, [&](Rounding rounding) {
    const auto planes = xdna::toBfp16Planes(std::span(source), rounding);
    mantissas = planes.mantissas;
    exponents = planes.exponents;
  });
}

/// Saturation, NaN and subnormals are as on XDNA1 silicon (FIM43-Redeye/xdna-emu,
/// src/interpreter/execute/vector_convert.rs).
void floorToInteger(Lanes<int32_t> &result, Lanes<uint16_t, 32> source, uint32_t shift) {
  constexpr double kLimit = 0x1p31;
  const auto scale = std::bit_cast<double>(uint64_t(1023 + signedShift(shift)) << 52);
  for (size_t i = 0; i < result.size(); ++i) {
    const double value = std::floor(xdna::fromBf16(source[i]) * scale);
    result[i] = static_cast<int32_t>(value < kLimit ? std::max(value, -kLimit) : kLimit - 1);
  }
}

void lowerFloor(Lowering &l) {
  Value source = l.source(0);
  if (l.sources().size() == 3) // One half of an accumulator's quarter.
    source.extent = {source.extent.offset + 32 * l.immediate(l.sourceOperand(1)), 32};
  l.emit(vectorised<floorToInteger>(), {l.result()}, {source, l.read(l.sources().back())},
         spreadByLane(16));
}

/// Each conversion comes with a narrow side of 32 and of 64 bytes.
template <auto For32, auto For64>
Function byWidth(Value narrow) {
  return narrow.extent.bytes == 32 ? vectorised<For32>() : vectorised<For64>();
}

template <size_t N>
void lowerSrs(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(byWidth<srs<N, 32>, srs<N, 64>>(result), {result},
           {source, l.read(l.sources().back()), l.read(l.find(Role::Sign)), l.read(l.find("crrnd")),
            l.read(l.find("crsat")), l.read(l.find("crsrsmode"))},
           spreadByLane(source.extent.bytes / 4, 1));
  });
}

template <size_t N>
void lowerUps(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(byWidth<ups<N, 32>, ups<N, 64>>(source), {result},
           {source, l.read(l.sources().back()), l.read(l.find(Role::Sign)), l.read(l.find("crsat")),
            l.read(l.find("crupsmode"))},
           spreadByLane(result.extent.bytes / 4, 1));
  });
}

void lowerPack(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(
        byWidth<pack<32>, pack<64>>(result), {result},
        {source, l.read(l.find(Role::Sign)), l.read(l.find("crsat")), l.read(l.find("crpacksize"))},
        spreadByLane(result.extent.bytes));
  });
}

void lowerUnpack(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(byWidth<unpack<32>, unpack<64>>(source), {result},
           {source, l.read(l.find(Role::Sign)), l.read(l.find("crunpacksize"))},
           spreadByLane(source.extent.bytes));
  });
}

void lowerFromBf16(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(byWidth<widenBf16<32>, widenBf16<64>>(source), {result}, {source}, spreadByMoving(1));
  });
}

void lowerToBf16(Lowering &l) {
  emitFused(l, [&](Value result, Value source) {
    l.emit(byWidth<narrowToBf16<32>, narrowToBf16<64>>(result), {result},
           {source, l.read(l.find("crrnd"))}, spreadByLane(result.extent.bytes / 2));
  });
}

} // namespace

void emitToBfp16(Lowering &l, Value mantissas, Value exponents) {
  l.emit(vectorised<narrowToBfp16>(), {mantissas, exponents},
         {l.source(0), l.read(l.find("crrnd"))}, spreadByLane(8));
}

void addConvertSemantics(Semantics &semantics) {
  semantics["vsrs.2x"] = semantics["vst.srs.2x"] = lowerSrs<2>;
  semantics["vsrs.4x"] = semantics["vst.srs.4x"] = lowerSrs<4>;
  semantics["vups.2x"] = semantics["vlda.ups.2x"] = lowerUps<2>;
  semantics["vups.4x"] = semantics["vlda.ups.4x"] = lowerUps<4>;
  semantics["vpack"] = semantics["vst.pack"] = lowerPack;
  semantics["vunpack"] = semantics["vldb.unpack"] = lowerUnpack;
  semantics["vconv.fp32.bf16"] = semantics["vlda.conv.fp32.bf16"] = lowerFromBf16;
  semantics["vconv.bf16.fp32"] = semantics["vst.conv.bf16.fp32"] = lowerToBf16;
  semantics["vfloor.s32.bf16"] = lowerFloor;
  semantics["vconv.bfp16ebs8.fp32"] = [](Lowering &l) {
    emitToBfp16(l, l.write(l.resultOperand(0), 0), l.write(l.resultOperand(0), 1));
  };
}

} // namespace deploy::emulator
