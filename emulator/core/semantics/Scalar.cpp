// Scalar arithmetic and moves.
//
// Here and in the other files of this folder, what an instruction computes follows Xilinx/llvm-aie
// (the intrinsics in clang/lib/Headers/aie2p, and the simulator of pull request 1239) unless a
// comment says that it is assumed.
#include "emulator/core/Lowering.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace deploy::emulator {
namespace {

using Word = uint32_t;

template <typename Operation, typename T = Word>
void binary(Word &result, Word a, Word b) {
  result = Operation()(static_cast<T>(a), static_cast<T>(b));
}

/// A negative amount shifts right.
template <typename T>
void shift(Word &result, Word value, Word amount) {
  result = static_cast<int32_t>(amount) >= 0 ? value << (amount % 32)
                                             : static_cast<T>(value) >> (-amount % 32);
}

/// After a subtraction the carry holds the borrow.
template <typename Operation>
void withCarryIn(Word &result, Word &carryOut, Word a, Word b, Word carryIn) {
  const uint64_t wide = Operation()(Operation()(uint64_t{a}, uint64_t{b}), uint64_t{carryIn & 1});
  result = static_cast<Word>(wide);
  carryOut = (wide >> 32) & 1;
}

template <typename Operation>
void withCarry(Word &result, Word &carryOut, Word a, Word b) {
  withCarryIn<Operation>(result, carryOut, a, b, 0);
}

template <typename Operation>
void multiplyInto(Word &result, Word sum, Word a, Word b) {
  result = Operation()(sum, a * b);
}

template <typename T>
void extend(Word &result, Word value) {
  result = static_cast<Word>(static_cast<int32_t>(static_cast<T>(value)));
}

void absolute(Word &result, int32_t value) {
  result = value < 0 ? -static_cast<Word>(value) : static_cast<Word>(value);
}
void leadingZeros(Word &result, Word value) { result = std::countl_zero(value); }
void leadingSigns(Word &result, int32_t value) {
  result = std::countl_zero(static_cast<Word>(value < 0 ? ~value : value)) - 1;
}
void population(Word &result, Word value) { result = std::popcount(value); }

template <bool Zero>
void testZero(Word &result, Word value) {
  result = (value == 0) == Zero;
}
template <bool Zero>
void select(Word &result, Word a, Word b, Word condition) {
  result = (condition == 0) == Zero ? a : b;
}

void addMasked(Word &result, Word a, Word b, Word mask) { result = (a + b) & mask; }

// The accuracy of the functions and the rounding of the conversions are not published. They are
// assumed to round to nearest.
void reciprocal(float &result, float x) { result = 1 / x; }
void squareRoot(float &result, float x) { result = std::sqrt(x); }
void reciprocalSquareRoot(float &result, float x) {
  result = static_cast<float>(1 / std::sqrt(double{x}));
}
void fixedToFloat(float &result, int32_t x, Word shift) {
  result = static_cast<float>(std::ldexp(x, -signedShift(shift)));
}
void floatToFixed(int32_t &result, float x, Word shift) {
  const double scaled = std::nearbyint(std::ldexp(double{x}, signedShift(shift)));
  result = std::isnan(x) ? INT32_MAX
                         : static_cast<int32_t>(std::clamp<double>(scaled, INT32_MIN, INT32_MAX));
}

/// A function whose argument (with s2) and whose result (with s3) may each be fixed-point.
void lowerFloatFunction(Lowering &l, const Function &function) {
  const auto shiftIn = [&](std::string_view name) {
    return std::ranges::any_of(l.sources(), [&](int i) { return l.reg(i).name == name; });
  };
  Value argument =
      l.read(*std::ranges::find(l.sources(), "r", [&](int i) { return l.reg(i).family; }));
  if (shiftIn("s2")) {
    const Value fixed = std::exchange(argument, l.latch(kWordBytes));
    l.emit(scalar<fixedToFloat>(), {argument}, {fixed, l.read(l.find("s2"))}, spreadToAll());
  }
  const Value result = shiftIn("s3") ? l.latch(kWordBytes) : l.result();
  l.emit(function, {result}, {argument}, spreadToAll());
  if (shiftIn("s3"))
    l.emit(scalar<floatToFixed>(), {l.result()}, {result, l.read(l.find("s3"))}, spreadToAll());
}

void lowerMove(Lowering &l) {
  if (l.sources().size() == 2)
    lowerFloatFunction(l, copyFunction(kWordBytes));
  else
    l.emitMove(l.resultOperand(0), l.source(0));
}

template <auto F>
void lowerWithCarry(Lowering &l) {
  const int carry = l.find("srcarry");
  std::vector<Value> inputs = {l.source(0), l.source(1)};
  if (l.form().operands[carry].isRead())
    inputs.push_back(l.read(carry));
  l.emit(scalar<F>(), {l.result(), l.write(carry)}, inputs, spreadToAll());
}

template <auto F>
auto plain(Spread spread = spreadToAll()) {
  return direct(scalar<F>, spread);
}

} // namespace

void addScalarSemantics(Semantics &semantics) {
  semantics.insert({
      {"add", lowerWithCarry<withCarry<std::plus<>>>},
      {"sub", lowerWithCarry<withCarry<std::minus<>>>},
      {"adc", lowerWithCarry<withCarryIn<std::plus<>>>},
      {"sbc", lowerWithCarry<withCarryIn<std::minus<>>>},
      {"mul", plain<binary<std::multiplies<>>>()},
      {"mac", plain<multiplyInto<std::plus<>>>()},
      {"msc", plain<multiplyInto<std::minus<>>>()},
      {"and", plain<binary<std::bit_and<>>>(spreadByAnd())},
      {"or", plain<binary<std::bit_or<>>>(spreadByOr())},
      {"xor", plain<binary<std::bit_xor<>>>(spreadByXor())},
      {"lshl", plain<shift<uint32_t>>(spreadByMoving(1))},
      {"ashl", plain<shift<int32_t>>(spreadByMoving(1))},
      {"eq", plain<binary<std::equal_to<>>>()},
      {"ne", plain<binary<std::not_equal_to<>>>()},
      {"lt", plain<binary<std::less<>, int32_t>>()},
      {"ge", plain<binary<std::greater_equal<>, int32_t>>()},
      {"ltu", plain<binary<std::less<>>>()},
      {"geu", plain<binary<std::greater_equal<>>>()},
      {"eqz", plain<testZero<true>>()},
      {"nez", plain<testZero<false>>()},
      {"sel.eqz", plain<select<true>>(spreadByMoving(2))},
      {"sel.nez", plain<select<false>>(spreadByMoving(2))},
      {"abs", plain<absolute>()},
      {"clz", plain<leadingZeros>()},
      {"clb", plain<leadingSigns>()},
      {"popcount", plain<population>()},
      {"extend.s8", plain<extend<int8_t>>(spreadByMoving(1))},
      {"extend.u8", plain<extend<uint8_t>>(spreadByMoving(1))},
      {"extend.s16", plain<extend<int16_t>>(spreadByMoving(1))},
      {"extend.u16", plain<extend<uint16_t>>(spreadByMoving(1))},
      {"inv", [](Lowering &l) { lowerFloatFunction(l, scalar<reciprocal>()); }},
      {"sqrt", [](Lowering &l) { lowerFloatFunction(l, scalar<squareRoot>()); }},
      {"invsqrt", [](Lowering &l) { lowerFloatFunction(l, scalar<reciprocalSquareRoot>()); }},
  });
  semantics["add.nc"] = [](Lowering &l) {
    l.emit(scalar<addMasked>(), {l.result()},
           {l.source(0), l.source(1), l.maskOf(l.resultOperand(0))}, spreadToAll());
  };
  for (const char *move : {"mov", "mova", "movs", "movx", "movxm", "mov.d1", "mov.d2", "mov.d3",
                           "mov.d4", "mov.d5", "mov.d6"})
    semantics[move] = lowerMove;
}

} // namespace deploy::emulator
