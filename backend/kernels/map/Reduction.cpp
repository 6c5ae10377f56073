// The partial results of a map's reduction: how they start, grow and end.
#include "backend/kernels/map/Reduction.h"

using namespace mlir;
using deploy::kernel::Combiner;
using deploy::kernel::Storage;

namespace deploy::backend {

constexpr int32_t kInfinityBits = 0x7F800000;

static SmallVector<Value, 2> twice(Halves halves) {
  return {halves[0], halves[1], halves[0], halves[1]};
}

Reduction::Reduction(VectorBuilder &vectors, kernel::MapOp map)
    : v(vectors), yielded(map.getYielded()), combiner(map.getCombiner().value_or(Combiner::Add)),
      alongLanes(map.getKind() == kernel::MapKind::ReduceLanes) {
  if (map.getResultStorage() == Storage::I32)
    domain = Domain::Integer;
  else if (combiner == Combiner::Add)
    domain = Domain::FloatSum;
  else
    domain = yielded.getDefiningOp<arith::ExtFOp>() ? Domain::Bf16 : Domain::Keys;
  isPendingShort =
      alongLanes && domain == Domain::FloatSum && yielded.getDefiningOp<arith::ExtFOp>();
}

Reduction::Vector Reduction::identity() {
  bool isMax = combiner == Combiner::Max;
  auto halves = [&](int32_t value) { return Vector(ArrayRef<Value>(v.halvesConstant(value))); };
  switch (domain) {
  case Domain::FloatSum:
    return {v.accumulatorConstant(0)};
  case Domain::Bf16:
    return {v.shortConstant((isMax ? INT32_MIN | kInfinityBits : kInfinityBits) >> 16)};
  case Domain::Keys:
    return halves(isMax ? -kInfinityBits : kInfinityBits);
  case Domain::Integer:
    return halves(combiner == Combiner::Add ? 0 : isMax ? INT32_MIN : INT32_MAX);
  }
  llvm_unreachable("every domain has a case");
}

Value Reduction::combineRegisters(Value first, Value second) {
  if (domain == Domain::FloatSum)
    return v.addFloats("add", first, second);
  if (combiner == Combiner::Add)
    return v.emit("vadd.32 x, x, x", {first, second});
  return v.emit(Twine(combiner == Combiner::Max ? "vmax_lt" : "vmin_ge") +
                    (domain == Domain::Bf16 ? ".bf16 x, r16, x, x" : ".32 x, r16, x, x, vaddsign1"),
                {first, second});
}

Reduction::Vector Reduction::combine(const Vector &first, const Vector &second) {
  Vector result;
  for (auto [left, right] : llvm::zip(first, second))
    result.push_back(combineRegisters(left, right));
  return result;
}

/// Turns sign and magnitude into two's complement, and back.
Value Reduction::flipKey(Value half) {
  Value zero = v.halvesConstant(0)[0];
  Value isNegative = v.emit("vlt.32 rh, x, x, vaddsign1", {half, zero});
  Value flipped = v.emit("vsub.32 x, x, x", {v.halvesConstant(INT32_MIN)[0], half});
  return v.emit("vsel.32 x, x, x, rh", {half, flipped, isNegative});
}

Reduction::Vector Reduction::fromHalves(Halves halves) {
  switch (domain) {
  case Domain::FloatSum:
    return {v.toAccumulator(halves)};
  case Domain::Bf16:
    return {v.shuffle(halves[0], halves[1], Shuffle::Odd16)};
  case Domain::Integer:
    return {halves[0], halves[1]};
  case Domain::Keys: {
    Value low = flipKey(halves[0]);
    return {low, halves[1] == halves[0] ? low : flipKey(halves[1])};
  }
  }
  llvm_unreachable("every domain has a case");
}

/// The lanes that `mask` has set, and the identity in the others.
Reduction::Vector Reduction::keep(Value mask, const Vector &vector) {
  if (domain == Domain::Bf16)
    return {v.selectShorts(mask, vector[0], identity()[0])};
  if (domain == Domain::FloatSum) {
    Halves halves = v.toHalves(vector[0]);
    return fromHalves(v.selectHalves(v.splitMask(mask), halves, v.halvesConstant(0)));
  }
  Value other = identity()[0];
  Halves kept = v.selectHalves(v.splitMask(mask), {vector[0], vector[1]}, {other, other});
  return {kept[0], kept[1]};
}

/// Of floats as integers, the largest signed one if that is not negative, and else the least
/// unsigned one, is the largest float. Keeping both takes half the instructions that keys do.
bool Reduction::keepsBothOrders() const {
  return domain == Domain::Keys && combiner == Combiner::Max && !alongLanes;
}

void Reduction::begin(Cursor result, Value oldLanes) {
  Halves old = alongLanes ? v.broadcast(v.loadScalar(result)) : v.loadHalves(result);
  if (domain == Domain::FloatSum)
    total = fromHalves(v.selectHalves(v.splitMask(oldLanes), old, v.halvesConstant(0)));
  else if (keepsBothOrders())
    total = twice(
        v.selectHalves(v.splitMask(oldLanes), old, v.halvesConstant(INT32_MIN | kInfinityBits)));
  else
    total = keep(oldLanes, fromHalves(old));
  if (alongLanes)
    pending = isPendingShort ? Vector{v.shortConstant(0)} : identity();
}

SmallVector<Value *> Reduction::carried() {
  SmallVector<Value *> variables(llvm::make_pointer_range(total));
  llvm::append_range(variables, llvm::make_pointer_range(pending));
  return variables;
}

Reduction::Vector Reduction::evaluate(Selector &selector) {
  if (domain == Domain::Bf16 || isPendingShort)
    return {selector.getShort(yielded.getDefiningOp()->getOperand(0))};
  if (domain == Domain::FloatSum)
    return {selector.getAccumulator(yielded)};
  return fromHalves(selector.getHalves(yielded));
}

void Reduction::step(Selector &selector) {
  if (keepsBothOrders()) {
    for (auto [index, value] : llvm::enumerate(twice(selector.getHalves(yielded))))
      total[index] = v.emit(index < 2 ? "vmax_lt.32 x, r16, x, x, vaddsign1"
                                      : "vmin_ge.32 x, r16, x, x, vaddsign0",
                            {total[index], value});
    return;
  }
  if (!alongLanes) {
    llvm::copy(combine(total, evaluate(selector)), total.begin());
    return;
  }
  Vector previous = isPendingShort ? Vector{v.widenBf16(pending[0])} : pending;
  llvm::copy(combine(total, previous), total.begin());
  llvm::copy(evaluate(selector), pending.begin());
}

/// Halves the lanes until one is left, and returns an x register that starts with its 32 bits.
Value Reduction::foldLanes() {
  constexpr std::array kSteps = {Shuffle::Odd256, Shuffle::Odd128, Shuffle::Odd64, Shuffle::Odd32};
  if (domain == Domain::FloatSum) {
    Value sum = combineRegisters(total[0], v.highLanes(total[0]));
    for (Shuffle step : kSteps)
      sum = combineRegisters(sum, v.shuffleToAccumulator(v.quarter(sum, 0), step));
    return v.quarter(sum, 0);
  }
  Value rest = total.size() == 2 ? combineRegisters(total[0], total[1]) : total[0];
  for (Shuffle step : kSteps)
    rest = combineRegisters(rest, v.shuffle(rest, rest, step));
  if (domain != Domain::Bf16)
    return domain == Domain::Keys ? flipKey(rest) : rest;
  rest = combineRegisters(rest, v.shuffle(rest, rest, Shuffle::Odd16));
  return v.shuffle(v.shortConstant(0), rest, Shuffle::InterleaveLow16);
}

void Reduction::end(Cursor result, Value lastLanes) {
  if (keepsBothOrders()) {
    Halves largest = {total[0], total[1]}, least = {total[2], total[3]};
    Halves isNegative = v.emitHalves("vlt.32 rh, x, x, vaddsign1", largest, v.halvesConstant(0));
    return v.storeHalves(result, v.selectHalves(isNegative, least, largest));
  }
  if (alongLanes) {
    Vector last =
        isPendingShort
            ? Vector{v.widenBf16(v.selectShorts(lastLanes, pending[0], v.shortConstant(0)))}
            : keep(lastLanes, pending);
    total = combine(total, last);
    Value word = v.emit("vextract.32 r, x, #i, vaddsign1", {foldLanes(), 0});
    v.emit("st r, [p, #i]", {word, result.pointer, 0});
  } else if (domain == Domain::FloatSum) {
    v.storeAccumulator(result, Storage::F32, total[0]);
  } else if (domain == Domain::Bf16) {
    v.storeHalves(result, v.interleave(v.shortConstant(0), total[0]));
  } else if (domain == Domain::Keys) {
    v.storeHalves(result, {flipKey(total[0]), flipKey(total[1])});
  } else {
    v.storeHalves(result, {total[0], total[1]});
  }
}

} // namespace deploy::backend
