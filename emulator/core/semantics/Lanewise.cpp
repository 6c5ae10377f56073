// The lane-by-lane arithmetic, comparisons and selections of the mv slot.
#include "emulator/core/Lowering.h"
#include "xdna/numbers/Bf16.h"

namespace deploy::emulator {
namespace {

/// A bit for each lane, in a register or in a pair.
template <typename T>
using Mask = std::conditional_t<sizeof(T) == 1, uint64_t, uint32_t>;

template <typename T>
constexpr size_t kLanes = 64 / sizeof(T);

/// Lanes are unsigned, and an order says how they compare.
template <typename T>
struct IntegerOrder {
  T signBit;

  explicit IntegerOrder(uint32_t sign) : signBit((sign & 1) << (8 * sizeof(T) - 1)) {}
  bool less(T a, T b) const { return T(a ^ signBit) < T(b ^ signBit); }
  bool atLeast(T a, T b) const { return !less(a, b); }
};

/// How silicon orders a NaN, and the two zeros, is not published. IEEE 754 is assumed.
struct Bf16Order {
  static bool less(uint16_t a, uint16_t b) { return xdna::fromBf16(a) < xdna::fromBf16(b); }
  static bool atLeast(uint16_t a, uint16_t b) { return xdna::fromBf16(a) >= xdna::fromBf16(b); }
};

// An operation gives a lane's flag and, knowing that flag, its value.

struct Less {
  static bool flag(auto order, auto a, auto b) { return order.less(a, b); }
};
struct AtLeast {
  static bool flag(auto order, auto a, auto b) { return order.atLeast(a, b); }
};
template <typename Test>
struct Choose : Test {
  static auto value(auto, auto a, auto b, bool flag) { return flag ? b : a; }
};
template <typename Test>
struct Subtract : Test {
  static auto value(auto, auto a, auto b, bool) { return a - b; }
};
struct PositiveDifference : Less {
  static auto value(auto, auto a, auto b, bool flag) { return flag ? 0 : a - b; }
};

// These have one source, and compare it with a second one of zeros.
struct Positive {
  static bool flag(auto order, auto a, auto zero) { return order.less(zero, a); }
};
struct Zero {
  static bool flag(auto, auto a, auto zero) { return a == zero; }
};
struct Negate : Positive {
  static auto value(auto, auto a, auto zero, bool) { return zero - a; }
};
struct Absolute : Positive {
  static auto value(auto, auto a, auto zero, bool flag) { return flag ? a : zero - a; }
};
struct Invert : Less {
  static auto value(auto, auto a, auto, bool) { return ~a; }
};

template <typename Operation, typename T>
Mask<T> flagsOf(auto order, const Lanes<T> &a, const Lanes<T> &b) {
  Mask<T> mask = 0;
  for (size_t i = 0; i < kLanes<T>; ++i)
    mask |= Mask<T>{Operation::flag(order, a[i], b[i])} << i;
  return mask;
}

template <typename Operation, typename T>
void apply(auto order, Lanes<T> &result, Mask<T> &mask, Lanes<T> a, Lanes<T> b) {
  mask = flagsOf<Operation, T>(order, a, b);
  for (size_t i = 0; i < kLanes<T>; ++i)
    result[i] = T(Operation::value(order, a[i], b[i], Operation::flag(order, a[i], b[i])));
}

template <typename Operation, typename T>
void compare(Mask<T> &mask, const Lanes<T> &a, const Lanes<T> &b, uint32_t sign) {
  mask = flagsOf<Operation, T>(IntegerOrder<T>(sign), a, b);
}
template <typename T>
void compareWithZero(Mask<T> &mask, const Lanes<T> &a) {
  compare<Zero, T>(mask, a, {}, 0);
}
template <typename Operation, typename T>
void binary(Lanes<T> &result, Mask<T> &mask, const Lanes<T> &a, const Lanes<T> &b, uint32_t sign) {
  apply<Operation, T>(IntegerOrder<T>(sign), result, mask, a, b);
}
template <typename Operation, typename T>
void unary(Lanes<T> &result, Mask<T> &mask, const Lanes<T> &a, uint32_t sign) {
  binary<Operation, T>(result, mask, a, {}, sign);
}
template <typename Operation, typename T>
void unarySigned(Lanes<T> &result, Mask<T> &mask, const Lanes<T> &a) {
  unary<Operation, T>(result, mask, a, 1);
}

using Bf16s = Lanes<uint16_t>;

template <typename Operation>
void compareBf16(uint32_t &mask, const Bf16s &a, const Bf16s &b) {
  mask = flagsOf<Operation, uint16_t>(Bf16Order(), a, b);
}
template <typename Operation>
void binaryBf16(Bf16s &result, uint32_t &mask, const Bf16s &a, const Bf16s &b) {
  apply<Operation, uint16_t>(Bf16Order(), result, mask, a, b);
}

template <typename Operation, typename T>
void wrapping(Lanes<T> &result, Lanes<T> a, Lanes<T> b) {
  for (size_t i = 0; i < kLanes<T>; ++i)
    result[i] = T(Operation()(a[i], b[i]));
}

/// A bit that is set takes the lane of b.
template <typename T>
void select(Lanes<T> &result, Lanes<T> a, Lanes<T> b, Mask<T> mask) {
  for (size_t i = 0; i < kLanes<T>; ++i) {
    const T takesB = -T((mask >> i) & 1);
    result[i] = (a[i] & ~takesB) | (b[i] & takesB);
  }
}

/// A bit that is set subtracts.
template <typename T>
void addOrSubtract(Lanes<T> &result, Lanes<T> a, Lanes<T> b, Mask<T> mask) {
  for (size_t i = 0; i < kLanes<T>; ++i)
    result[i] = T((mask >> i) & 1 ? a[i] - b[i] : a[i] + b[i]);
}

template <typename T>
void addIntegerSemantics(Semantics &semantics) {
  const Spread byLane = spreadByLane(kLanes<T>);
  const auto add = [&](const std::string &stem, Function (*function)(), Spread spread) {
    semantics[stem + std::to_string(8 * sizeof(T))] = direct(function, spread);
  };
  add("vadd.", vectorised<wrapping<std::plus<>, T>>, byLane);
  add("vsub.", vectorised<wrapping<std::minus<>, T>>, byLane);
  add("vaddsub.", vectorised<addOrSubtract<T>>, byLane);
  add("vsel.", vectorised<select<T>>, spreadBySelection(kLanes<T>));
  add("vlt.", vectorised<compare<Less, T>>, byLane);
  add("vge.", vectorised<compare<AtLeast, T>>, byLane);
  add("veqz.", vectorised<compareWithZero<T>>, byLane);
  add("vmax_lt.", vectorised<binary<Choose<Less>, T>>, byLane);
  add("vmin_ge.", vectorised<binary<Choose<AtLeast>, T>>, byLane);
  add("vsub_lt.", vectorised<binary<Subtract<Less>, T>>, byLane);
  add("vsub_ge.", vectorised<binary<Subtract<AtLeast>, T>>, byLane);
  add("vmaxdiff_lt.", vectorised<binary<PositiveDifference, T>>, byLane);
  add("vabs_gtz.", vectorised<unary<Absolute, T>>, byLane);
  add("vneg_gtz.", vectorised<unarySigned<Negate, T>>, byLane);
  add("vbneg_ltz.s", vectorised<unarySigned<Invert, T>>, byLane);
}

} // namespace

void addLaneSemantics(Semantics &semantics) {
  addIntegerSemantics<uint8_t>(semantics);
  addIntegerSemantics<uint16_t>(semantics);
  addIntegerSemantics<uint32_t>(semantics);
  const Spread byLane = spreadByLane(kLanes<uint16_t>);
  semantics.insert({
      {"vband", direct(vectorised<wrapping<std::bit_and<>, uint64_t>>, spreadByAnd())},
      {"vbor", direct(vectorised<wrapping<std::bit_or<>, uint64_t>>, spreadByOr())},
      {"vlt.bf16", direct(vectorised<compareBf16<Less>>, byLane)},
      {"vge.bf16", direct(vectorised<compareBf16<AtLeast>>, byLane)},
      {"vmax_lt.bf16", direct(vectorised<binaryBf16<Choose<Less>>>, byLane)},
      {"vmin_ge.bf16", direct(vectorised<binaryBf16<Choose<AtLeast>>>, byLane)},
  });
}

} // namespace deploy::emulator
