// Selects the instructions for one vector of a map's expanded body.
#include "backend/kernels/map/Selector.h"

#include "backend/kernels/map/Family.h"

#include <bit>
#include <cmath>

using namespace mlir;
using namespace mlir::arith;
using deploy::kernel::Storage;

namespace deploy::backend {

static Value skipBitcasts(Value value) {
  while (auto cast = value.getDefiningOp<BitcastOp>())
    value = cast.getIn();
  return value;
}

/// The form for an op on integer lanes of `bits` bits in x registers.
static std::string integerForm(Operation *op, int bits) {
  const char *pattern = TypeSwitch<Operation *, const char *>(op)
                            .Case([](AddIOp) { return "vadd.{0} x, x, x"; })
                            .Case([](SubIOp) { return "vsub.{0} x, x, x"; })
                            .Case([](AndIOp) { return "vband x, x, x"; })
                            .Case([](OrIOp) { return "vbor x, x, x"; })
                            .Case([](MaxSIOp) { return "vmax_lt.{0} x, r16, x, x, vaddsign1"; })
                            .Case([](MaxUIOp) { return "vmax_lt.{0} x, r16, x, x, vaddsign0"; })
                            .Case([](MinSIOp) { return "vmin_ge.{0} x, r16, x, x, vaddsign1"; })
                            .Case([](MinUIOp) { return "vmin_ge.{0} x, r16, x, x, vaddsign0"; })
                            .Case([](CmpIOp comparison) {
                              return comparison.getPredicate() == CmpIPredicate::slt
                                         ? "vlt.{0} rh, x, x, vaddsign1"
                                         : "vlt.{0} rh, x, x, vaddsign0";
                            });
  return llvm::formatv(/*Validate=*/false, pattern, bits);
}

Value Selector::emitOnShorts(const Twine &form, Operation *op) {
  return v.emit(form, {getShort(op->getOperand(0)), getShort(op->getOperand(1))});
}

Halves Selector::emitOnHalves(const Twine &form, Operation *op) {
  Halves first = getHalves(op->getOperand(0));
  return v.emitHalves(form, first, getHalves(op->getOperand(1)));
}

Cursor &Selector::cursorOf(Value argument) {
  return cursors[cast<BlockArgument>(argument).getArgNumber()];
}

/// The storage type, if `value` is an input along lanes that is still in memory.
std::optional<Storage> Selector::unloadedStorage(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || inputs[argument.getArgNumber()].isScalar || registers.contains(value) ||
      loadedShorts.contains(value))
    return std::nullopt;
  return inputs[argument.getArgNumber()].storage;
}

Selector::Home Selector::homeOf(Value value) {
  value = skipBitcasts(value);
  if (auto found = registers.find(value); found != registers.end())
    return !found->second.single      ? Home::Halves
           : !found->second.halves[0] ? Home::Accumulator
                                      : Home::Either;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    kernel::MapInput input = inputs[argument.getArgNumber()];
    return input.isScalar                             ? Home::Halves
           : kernel::elementBytes(input.storage) == 4 ? Home::Either
                                                      : Home::Accumulator;
  }
  Operation *op = value.getDefiningOp();
  if (isa<ConstantOp, ExtFOp, ExtUIOp>(op))
    return Home::Either;
  if (isa<AddFOp, SubFOp, MulFOp, math::FmaOp, ExtSIOp, ShLIOp>(op))
    return Home::Accumulator;
  if (!isa<AddIOp, SubIOp>(op))
    return Home::Halves;
  // Both kinds of register can add integers. Following one operand keeps this linear.
  Value first = op->getOperand(0);
  return homeOf(constantBits(first) ? op->getOperand(1) : first);
}

//===------------------------------------------------------------------------------------------===//
// 16-bit lanes
//===------------------------------------------------------------------------------------------===//

Value Selector::getShort(Value value) {
  value = skipBitcasts(value);
  if (Value word = parameters.lookup(value))
    return v.uniformShort(word);
  if (std::optional<int32_t> bits = constantBits(value))
    return v.shortConstant(*bits);
  if (!registers.contains(value)) {
    Value result = selectShort(value.getDefiningOp());
    registers[value].single = result;
  }
  return registers[value].single;
}

Value Selector::selectShort(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](TruncFOp rounding) {
        Value wide = rounding.getIn();
        if (unloadedStorage(wide) == Storage::BF16)
          return loadedShorts[wide] = v.loadShort(cursorOf(wide), Storage::BF16);
        return v.roundToBf16(getAccumulator(wide));
      })
      .Case([&](TruncIOp truncation) { return selectTruncation(truncation.getIn()); })
      .Case([&](kernel::NarrowOp narrow) {
        return v.narrowInteger(getAccumulator(narrow.getOperand()),
                               static_cast<int>(narrow.getShift()));
      })
      .Case([&](SelectOp choice) {
        Value ifSet = getShort(choice.getTrueValue());
        Value ifClear = getShort(choice.getFalseValue());
        return v.selectShorts(getMask(choice.getCondition()), ifSet, ifClear);
      })
      .Case([&](MaximumFOp) { return emitOnShorts("vmax_lt.bf16 x, r16, x, x", op); })
      .Case([&](MinimumFOp) { return emitOnShorts("vmin_ge.bf16 x, r16, x, x", op); })
      .Default([&](auto) { return emitOnShorts(integerForm(op, 16), op); });
}

Value Selector::selectTruncation(Value wide) {
  if (auto shift = wide.getDefiningOp<ShRUIOp>()) {
    Halves halves = getHalves(shift.getLhs());
    return v.shuffle(halves[0], halves[1], Shuffle::Odd16);
  }
  if (std::optional<Storage> storage = unloadedStorage(wide);
      storage && elementBytes(*storage) == 1)
    return loadedShorts[wide] = v.loadShort(cursorOf(wide), *storage);
  if (Value loaded = loadedShorts.lookup(wide))
    return loaded;
  if (homeOf(wide) == Home::Accumulator)
    return v.narrowInteger(getAccumulator(wide), 0);
  Halves halves = getHalves(wide);
  return v.shuffle(halves[0], halves[1], Shuffle::Even16);
}

//===------------------------------------------------------------------------------------------===//
// 32-bit lanes
//===------------------------------------------------------------------------------------------===//

Value Selector::getAccumulator(Value value) {
  value = skipBitcasts(value);
  if (Value word = parameters.lookup(value))
    return v.uniformAccumulator(word);
  if (std::optional<int32_t> bits = constantBits(value))
    return v.accumulatorConstant(*bits);
  if (!registers.lookup(value).single) {
    Value result = homeOf(value) == Home::Halves ? v.toAccumulator(getHalves(value))
                                                 : selectAccumulator(value);
    registers[value].single = result;
  }
  return registers[value].single;
}

Halves Selector::getHalves(Value value) {
  value = skipBitcasts(value);
  if (Value word = parameters.lookup(value))
    return v.uniformHalves(word);
  if (std::optional<int32_t> bits = constantBits(value))
    return v.halvesConstant(*bits);
  if (!registers.lookup(value).halves[0]) {
    Halves result = homeOf(value) == Home::Accumulator ? v.toHalves(getAccumulator(value))
                                                       : selectHalves(value);
    registers[value].halves = result;
  }
  return registers[value].halves;
}

Value Selector::selectAccumulator(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    Storage storage = inputs[argument.getArgNumber()].storage;
    if (Value loaded = loadedShorts.lookup(value))
      return v.widenInteger(loaded, true, 0);
    return v.loadAccumulator(cursorOf(value), storage);
  }
  Operation *op = value.getDefiningOp();
  auto widen = [&](Operation *extension, int shift) {
    return v.widenInteger(getShort(extension->getOperand(0)), isa<ExtSIOp>(extension), shift);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case<AddFOp, AddIOp>([&](auto) { return selectSum(op, /*subtracts=*/false); })
      .Case<SubFOp, SubIOp>([&](auto) { return selectSum(op, /*subtracts=*/true); })
      .Case([&](MulFOp) { return selectProduct(op, {}); })
      .Case([&](math::FmaOp fma) { return selectProduct(op, fma.getC()); })
      .Case<ExtSIOp, ExtUIOp>([&](auto) { return widen(op, 0); })
      .Case([&](ShLIOp shift) {
        return widen(shift.getLhs().getDefiningOp(), constantBits(shift.getRhs()).value_or(0));
      })
      .Case([&](ExtFOp extension) {
        if (Value input = widenedByLoad(extension))
          return getAccumulator(input);
        return v.widenBf16(getShort(extension.getIn()));
      });
}

/// The bf16 input that is extended, if it is only ever added.
Value Selector::widenedByLoad(ExtFOp extension) {
  auto rounding = extension.getIn().getDefiningOp<TruncFOp>();
  return rounding && rounding->hasOneUse() && unloadedStorage(rounding.getIn()) == Storage::BF16 &&
                 llvm::all_of(extension->getUsers(), llvm::IsaPred<AddFOp, SubFOp, kernel::YieldOp>)
             ? rounding.getIn()
             : nullptr;
}

/// Whether an f32 is a bf16 that no accumulator holds.
bool Selector::isShortTerm(Value value) {
  if (auto extension = value.getDefiningOp<ExtFOp>())
    return !registers.contains(value) && !widenedByLoad(extension);
  std::optional<int32_t> bits = constantBits(value);
  return bits && !parameters.contains(value) && value.getType().isF32() &&
         (*bits & UINT16_MAX) == 0 && std::isnormal(std::bit_cast<float>(*bits));
}

/// Accumulators are scarce, so a bf16 term takes none: it is multiplied by one.
Value Selector::selectSum(Operation *op, bool subtracts) {
  Value first = op->getOperand(0), second = op->getOperand(1);
  if (!subtracts && isShortTerm(first) && !isShortTerm(second))
    std::swap(first, second);
  Value sum = getAccumulator(first);
  if (isShortTerm(second)) {
    auto constant = [&](int32_t bits) { return v.shortConstant(bits >> 16); };
    Value one = constant(std::bit_cast<int32_t>(1.0F));
    auto extension = second.getDefiningOp<ExtFOp>();
    Value term = extension ? getShort(extension.getIn()) : constant(*constantBits(second));
    return v.multiplyBf16(term, one, sum, subtracts);
  }
  StringRef name = subtracts ? "sub" : "add";
  return first.getType().isF32() ? v.addFloats(name, sum, getAccumulator(second))
                                 : v.addIntegers(name, sum, getAccumulator(second));
}

Value Selector::selectProduct(Operation *op, Value addend) {
  auto negation = op->getOperand(0).getDefiningOp<NegFOp>();
  Value first = negation ? negation.getOperand() : op->getOperand(0);
  // A long chain of addends goes first, so that the factors need not wait in registers.
  if (addend)
    addend = getAccumulator(addend);
  first = getShort(first.getDefiningOp<ExtFOp>().getIn());
  Value second = getShort(op->getOperand(1).getDefiningOp<ExtFOp>().getIn());
  return v.multiplyBf16(first, second, addend, negation != nullptr);
}

Halves Selector::selectHalves(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return inputs[argument.getArgNumber()].isScalar ? v.broadcast(v.loadScalar(cursorOf(value)))
                                                    : v.loadHalves(cursorOf(value));
  Operation *op = value.getDefiningOp();
  return TypeSwitch<Operation *, Halves>(op)
      .Case([&](ExtFOp extension) {
        return v.interleave(v.shortConstant(0), getShort(extension.getIn()));
      })
      .Case([&](ExtUIOp extension) {
        return v.interleave(getShort(extension.getIn()), v.shortConstant(0));
      })
      .Case([&](MulIOp) { return selectIntegerProduct(op); })
      .Case([&](SelectOp choice) {
        Halves ifSet = getHalves(choice.getTrueValue());
        Halves ifClear = getHalves(choice.getFalseValue());
        return v.selectHalves(getHalfMasks(choice.getCondition()), ifSet, ifClear);
      })
      .Default([&](auto) { return emitOnHalves(integerForm(op, 32), op); });
}

Halves Selector::selectIntegerProduct(Operation *op) {
  auto left = op->getOperand(0).getDefiningOp<ExtSIOp>();
  auto right = op->getOperand(1).getDefiningOp<ExtSIOp>();
  if (left && right) {
    Value first = getShort(left.getIn());
    return v.multiplyShorts(first, getShort(right.getIn()));
  }
  Halves first = getHalves(op->getOperand(0));
  return v.multiplyWords(first, getHalves(op->getOperand(1)));
}

//===------------------------------------------------------------------------------------------===//
// Masks
//===------------------------------------------------------------------------------------------===//

static bool comparesHalves(Value mask) {
  auto comparison = mask.getDefiningOp<CmpIOp>();
  return comparison && comparison.getLhs().getType().isInteger(32);
}

Value Selector::getMask(Value value) {
  if (std::optional<int32_t> bits = constantBits(value))
    return v.scalar(*bits);
  if (!registers.lookup(value).single) {
    Value result =
        comparesHalves(value) ? v.joinMask(getHalfMasks(value)) : selectMask(value.getDefiningOp());
    registers[value].single = result;
  }
  return registers[value].single;
}

Halves Selector::getHalfMasks(Value value) {
  if (!registers.lookup(value).halves[0]) {
    Operation *op = value.getDefiningOp();
    Halves result =
        comparesHalves(value) ? emitOnHalves(integerForm(op, 32), op) : v.splitMask(getMask(value));
    registers[value].halves = result;
  }
  return registers[value].halves;
}

Value Selector::selectMask(Operation *op) {
  if (isa<CmpFOp>(op))
    return emitOnShorts("vlt.bf16 rh, x, x", op);
  if (isa<CmpIOp>(op))
    return emitOnShorts(integerForm(op, 16), op);
  StringRef name = isa<AndIOp>(op) ? "and" : isa<OrIOp>(op) ? "or" : "xor";
  return v.emit(name + " r, r, r", {getMask(op->getOperand(0)), getMask(op->getOperand(1))});
}

//===------------------------------------------------------------------------------------------===//
// The result
//===------------------------------------------------------------------------------------------===//

void Selector::store(Value value, Storage storage, Cursor &cursor) {
  int64_t bytes = elementBytes(storage);
  // A conversion to an integer ends by subtracting a magic number, which a byte does not show.
  if (auto difference = value.getDefiningOp<SubIOp>(); difference && bytes == 1)
    if (Value magic = difference.getRhs();
        !parameters.contains(magic) && (constantBits(magic).value_or(1) & UINT8_MAX) == 0)
      value = difference.getLhs();
  Operation *op = value.getDefiningOp();
  if (bytes < 4 && isa_and_present<ExtFOp, ExtSIOp, ExtUIOp>(op))
    v.storeShort(cursor, storage, getShort(op->getOperand(0)));
  else if (bytes == 2 || homeOf(value) == Home::Accumulator)
    v.storeAccumulator(cursor, storage, getAccumulator(value));
  else if (bytes == 1)
    v.storeShort(cursor, storage, selectTruncation(value));
  else
    v.storeHalves(cursor, getHalves(value));
}

} // namespace deploy::backend
