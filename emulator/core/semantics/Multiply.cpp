// The vec slot: each instruction sums up to two accumulators and the multiplier array's products.
//
// A float sum rounds to nearest even. For a bfp16 vmac.f that matches silicon bit for bit
// (MicroPerceptron/virtio-accel, research/bfp16ebs8/results/xbfp-2026-08-28.txt); elsewhere it is
// assumed, as it is that subnormals count as zero.
#include "emulator/core/Lowering.h"
#include "emulator/core/semantics/Products.h"

#include <cmath>

namespace deploy::emulator {
namespace {

using Accumulator = Raw<256>;

struct Term {
  /// As MultiplyConfig::negates() numbers them.
  enum Source : uint8_t { Products, First, Second };

  Source source;
  bool subtracts = false;

  bool isNegated(MultiplyConfig config) const { return subtracts != config.negates(source); }
  bool isZeroed(MultiplyConfig config) const { return source == First && config.zeroesFirst(); }
};

template <Term>
using Input = const Accumulator &;

template <typename T>
T laneOf(const Accumulator &accumulator, size_t lane) {
  return reinterpret_cast<const T *>(accumulator.data())[lane];
}

template <typename T>
T integerTerm(Term term, T value, MultiplyConfig config) {
  const T kept = term.isZeroed(config) ? 0 : ~T{0};
  const T negated = term.isNegated(config) ? ~T{0} : 0;
  const int shift = term.source == Term::First && config.shiftsFirst() ? 16 : 0;
  return (((value & kept) << shift) ^ negated) - negated;
}

template <typename T, Term... Terms>
void sumLanes(Accumulator &result, MultiplyConfig config, Input<Terms>... inputs) {
  Lanes<T, 256> sums;
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = (... + integerTerm(Terms, laneOf<T>(inputs, i), config));
  result = std::bit_cast<Accumulator>(sums);
}

template <Term... Terms>
void sumIntegers(Accumulator &result, MultiplyConfig config, Input<Terms>... inputs) {
  if (config.accumulator() == MultiplyConfig::Int32)
    sumLanes<uint32_t, Terms...>(result, config, inputs...);
  else if (config.accumulator() == MultiplyConfig::Int64)
    sumLanes<uint64_t, Terms...>(result, config, inputs...);
  else
    fail("the mode {:#x} is not one of integer accumulators", config.word);
}

constexpr uint32_t kSignBit = 0x80000000;

uint32_t flushSubnormal(uint32_t bits) { return bits & 0x7F800000 ? bits : bits & kSignBit; }

float floatTerm(Term term, uint32_t bits, MultiplyConfig config) {
  const uint32_t kept = term.isZeroed(config) ? 0 : ~0U;
  const uint32_t normal = term.source == Term::Products ? bits : flushSubnormal(bits & kept);
  return std::bit_cast<float>(normal ^ (term.isNegated(config) ? kSignBit : 0));
}

template <Term... Terms>
void sumFloats(Accumulator &result, MultiplyConfig config, Input<Terms>... inputs) {
  if (config.accumulator() != MultiplyConfig::Float32 || config.shiftsFirst())
    fail("the mode {:#x} is not one of float accumulators", config.word);
  // One NaN stands for all, since hosts differ in which of two they pass on.
  constexpr uint32_t kQuietNan = 0x7FC00000;
  Lanes<uint32_t, 256> sums;
  for (size_t i = 0; i < sums.size(); ++i) {
    const float sum = (... + floatTerm(Terms, laneOf<uint32_t>(inputs, i), config));
    sums[i] = std::isnan(sum) ? kQuietNan : flushSubnormal(std::bit_cast<uint32_t>(sum));
  }
  result = std::bit_cast<Accumulator>(sums);
}

template <Term... Terms>
void spreadSum(Machine &machine, const MicroOp &op) {
  if (isUndefined(machine, op, 1))
    return spreadToAll().run(machine, op);
  const auto config = machine.at<MultiplyConfig>(op.operands[1]);
  Lanes<uint32_t, 256> undefined{};
  size_t operand = 2;
  for (const Term term : {Terms...}) {
    const auto &shadow = machine.shadowAt<Lanes<uint32_t, 256>>(op.operands[operand++]);
    if (!term.isZeroed(config))
      for (size_t i = 0; i < undefined.size(); ++i)
        undefined[i] |= shadow[i];
  }
  if (config.accumulator() == MultiplyConfig::Int64)
    for (size_t i = 0; i < undefined.size(); i += 2)
      undefined[i] = undefined[i + 1] = undefined[i] | undefined[i + 1];
  auto &result = machine.shadowAt<Lanes<int32_t, 256>>(op.operands[0]);
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = undefined[i] ? -1 : 0;
}

bool isFloat(const Lowering &l) { return l.form().operation.ends_with(".f"); }

/// The two factors are the sources before the configuration word.
Value emitProducts(Lowering &l, Value config) {
  const int a = l.sourceOperand(l.sources().size() - 3);
  const int b = l.sourceOperand(l.sources().size() - 2);
  const bool isBlock = l.reg(a).family == "ex" && l.reg(b).family == "ex";
  const std::vector<Value> inputs =
      isBlock ? std::vector{l.read(a, 0), l.read(a, 1), l.read(b, 0), l.read(b, 1), config}
              : std::vector{l.read(a), l.read(b), config};
  const Multiplier multiplier = isBlock      ? bfp16Multiplier()
                                : isFloat(l) ? bf16Multiplier(inputs[0].extent.bytes)
                                             : integerMultiplier();
  const Value products = l.latch(sizeof(Accumulator));
  l.emit(multiplier.function, {products}, inputs, multiplier.spread);
  return products;
}

template <Term... Terms>
void lowerSum(Lowering &l) {
  const Value config = l.read(l.sources().back());
  std::vector<Value> inputs = {config};
  for (const Term term : {Terms...})
    inputs.push_back(term.source == Term::Products ? emitProducts(l, config)
                                                   : l.source(term.source - Term::First));
  l.emit(isFloat(l) ? vectorised<sumFloats<Terms...>>() : vectorised<sumIntegers<Terms...>>(),
         {l.result()}, inputs, {spreadSum<Terms...>});
}

constexpr Term kFirst{Term::First};
constexpr Term kSecond{Term::Second};
constexpr Term kProducts{Term::Products};
constexpr Term minus(Term term) { return {term.source, true}; }

} // namespace

void addMultiplySemantics(Semantics &semantics) {
  const auto add = [&](const std::string &name, void (*lower)(Lowering &)) {
    semantics[name] = semantics[name + ".f"] = lower;
  };
  add("vneg", lowerSum<minus(kFirst)>);
  add("vadd", lowerSum<kFirst, kSecond>);
  add("vsub", lowerSum<kFirst, minus(kSecond)>);
  add("vmul", lowerSum<kProducts>);
  add("vnegmul", lowerSum<minus(kProducts)>);
  add("vmac", lowerSum<kFirst, kProducts>);
  add("vmsc", lowerSum<kFirst, minus(kProducts)>);
  add("vaddmac", lowerSum<kFirst, kSecond, kProducts>);
  add("vaddmsc", lowerSum<kFirst, kSecond, minus(kProducts)>);
}

} // namespace deploy::emulator
