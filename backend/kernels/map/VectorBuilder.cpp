// Instructions on a map's vectors of 32 lanes, in the registers that each type can live in.
#include "backend/kernels/map/VectorBuilder.h"
#include "backend/kernels/Modes.h"

#include <bit>
#include <cmath>

using namespace mlir;
using deploy::kernel::Storage;

namespace deploy::backend {

// Configuration words of the vec slot (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_vmult.h).
constexpr int32_t kInt32Lanes = 0;
constexpr int32_t kElementwiseUnsigned16 = 90; ///< Into 32 lanes of 64 bits.
constexpr int32_t kBothSigned = 3 << 8;
constexpr int32_t kShiftAccumulatorBy16 = 1 << 10;

constexpr int kHalfLanes = kernel::kMapLanes / 2;
constexpr int kRegisterBytes = 64;

static Value fromLowHalf(aie2p::Builder &b, Value cm) {
  return b.join("dm", {cm, b.undefined("cm")});
}

static Value fromQuarters(aie2p::Builder &b, Halves quarters) {
  return fromLowHalf(b, b.join("cm", quarters));
}

static Halves moveHalves(aie2p::Builder &b, Halves halves, StringRef type) {
  return {b.move(halves[0], type), b.move(halves[1], type)};
}

Halves VectorBuilder::emitHalves(const Twine &form, Halves first, Halves second) {
  return {emit(form, {first[0], second[0]}), emit(form, {first[1], second[1]})};
}

//===------------------------------------------------------------------------------------------===//
// Constants
//===------------------------------------------------------------------------------------------===//

Value VectorBuilder::scalar(int32_t value, StringRef type) {
  Value &made = scalars[{type, value}];
  if (!made)
    made = hoisted.constant(value, type);
  return made;
}

void VectorBuilder::setControl(StringRef name, int32_t value) {
  if (scalars.try_emplace({name, value}).second)
    hoisted.emit(("movx " + name + ", #i").str(), {value});
}

Value VectorBuilder::vectorConstant(StringRef kind, Value word, int &spare,
                                    function_ref<Value(aie2p::Builder &)> make) {
  if (Value found = hoistedVectors.lookup({kind, word}))
    return found;
  if (spare == 0)
    return make(b);
  --spare;
  return hoistedVectors[{kind, word}] = make(hoisted);
}

Value VectorBuilder::uniformShort(Value word) {
  return vectorConstant("short", word, spare.vectors,
                        [&](aie2p::Builder &at) { return at.emit("vbcst.16 x, r", {word}); });
}

Halves VectorBuilder::uniformHalves(Value word) {
  Value half = vectorConstant("half", word, spare.vectors,
                              [&](aie2p::Builder &at) { return at.emit("vbcst.32 x, r", {word}); });
  return {half, half};
}

Value VectorBuilder::uniformAccumulator(Value word) {
  return vectorConstant("accumulator", word, spare.accumulators, [&](aie2p::Builder &at) {
    Value half = at.emit("vbcst.32 x, r", {word});
    return fromQuarters(at, moveHalves(at, {half, half}, "bm"));
  });
}

Halves VectorBuilder::halvesConstant(int32_t value) {
  if (value != 0)
    return uniformHalves(scalar(value));
  Value zero = shortConstant(0);
  return {zero, zero};
}

Value VectorBuilder::accumulatorConstant(int32_t value) {
  // What the converter makes of a subnormal or a NaN is not published.
  if (value != 0 && ((value & 0xFFFF) != 0 || !std::isnormal(std::bit_cast<float>(value))))
    return uniformAccumulator(scalar(value));
  Value word = scalar(value >> 16);
  return vectorConstant("widened", word, spare.accumulators, [&](aie2p::Builder &at) {
    if (value == 0)
      return at.emit("vclr dm");
    return fromLowHalf(at, at.emit("vconv.fp32.bf16 cm, x", {at.emit("vbcst.16 x, r", {word})}));
  });
}

Halves VectorBuilder::broadcast(Value word) {
  Value half = emit("vbcst.32 x, r", {word});
  return {half, half};
}

//===------------------------------------------------------------------------------------------===//
// Conversions
//===------------------------------------------------------------------------------------------===//

Value VectorBuilder::toAccumulator(Halves halves) {
  return fromQuarters(b, moveHalves(b, halves, "bm"));
}

Value VectorBuilder::quarter(Value accumulator, int index) {
  return b.move(b.part(accumulator, "bm", index), "x");
}

Halves VectorBuilder::toHalves(Value accumulator) {
  return {quarter(accumulator, 0), quarter(accumulator, 1)};
}

Value VectorBuilder::widenBf16(Value value) {
  return fromLowHalf(b, emit("vconv.fp32.bf16 cm, x", {value}));
}

Value VectorBuilder::roundToBf16(Value accumulator) {
  return emit("vconv.bf16.fp32 x, cm", {b.part(accumulator, "cm", 0)});
}

Value VectorBuilder::widenInteger(Value value, bool isSigned, int shift) {
  return fromLowHalf(
      b, emit("vups.2x cm, x, s, upssign" + Twine(int{isSigned}), {value, scalar(shift, "s")}));
}

Value VectorBuilder::narrowInteger(Value accumulator, int shift) {
  return emit("vsrs.2x x, cm, s, srssign1", {b.part(accumulator, "cm", 0), scalar(shift, "s")});
}

Value VectorBuilder::shuffle(Value first, Value second, Shuffle mode) {
  return emit("vshuffle x, x, x, r", {first, second, scalar(static_cast<int32_t>(mode))});
}

Value VectorBuilder::shuffleToAccumulator(Value value, Shuffle mode) {
  Value low = emit("vshuffle bm4, x, x, r", {value, value, scalar(static_cast<int32_t>(mode))});
  return fromQuarters(b, {low, b.undefined("bm")});
}

Value VectorBuilder::highLanes(Value accumulator) {
  return fromQuarters(b, {b.move(b.part(accumulator, "bm", 1), "bm"), b.undefined("bm")});
}

Halves VectorBuilder::interleave(Value low, Value high) {
  return {shuffle(low, high, Shuffle::InterleaveLow16),
          shuffle(low, high, Shuffle::InterleaveHigh16)};
}

//===------------------------------------------------------------------------------------------===//
// Arithmetic
//===------------------------------------------------------------------------------------------===//

Value VectorBuilder::addFloats(StringRef name, Value first, Value second) {
  return emit("v" + name + ".f dm, dm, dm, r", {first, second, scalar(kElementwiseBf16)});
}

Value VectorBuilder::addIntegers(StringRef name, Value first, Value second) {
  return emit("v" + name + " dm, dm, dm, r", {first, second, scalar(kInt32Lanes)});
}

Value VectorBuilder::multiplyBf16(Value first, Value second, Value addend, bool subtract) {
  Value mode = scalar(kElementwiseBf16);
  if (!addend)
    return emit(Twine(subtract ? "vnegmul" : "vmul") + ".f dm, x, x, r", {first, second, mode});
  return emit(Twine(subtract ? "vmsc" : "vmac") + ".f dm, dm, x, x, r",
              {addend, first, second, mode});
}

/// A vsrs could do this too, but only by switching crSRSMode back and forth inside the loop.
Halves VectorBuilder::lowWords(Value products) {
  auto half = [&](int index) {
    Value first = quarter(products, 2 * index);
    return shuffle(first, quarter(products, 2 * index + 1), Shuffle::Even32);
  };
  return {half(0), half(1)};
}

Halves VectorBuilder::multiplyShorts(Value first, Value second) {
  return lowWords(
      emit("vmul dm, x, x, r", {first, second, scalar(kElementwiseUnsigned16 | kBothSigned)}));
}

Halves VectorBuilder::multiplyWords(Halves first, Halves second) {
  Value firstLow = shuffle(first[0], first[1], Shuffle::Even16);
  Value firstHigh = shuffle(first[0], first[1], Shuffle::Odd16);
  Value secondLow = shuffle(second[0], second[1], Shuffle::Even16);
  Value secondHigh = shuffle(second[0], second[1], Shuffle::Odd16);
  Value mode = scalar(kElementwiseUnsigned16);
  Value cross = emit("vmul dm, x, x, r", {firstHigh, secondLow, mode});
  cross = emit("vmac dm, dm, x, x, r", {cross, firstLow, secondHigh, mode});
  mode = scalar(kElementwiseUnsigned16 | kShiftAccumulatorBy16);
  return lowWords(emit("vmac dm, dm, x, x, r", {cross, firstLow, secondLow, mode}));
}

Value VectorBuilder::selectShorts(Value mask, Value ifSet, Value ifClear) {
  return emit("vsel.16 x, x, x, rh", {ifClear, ifSet, mask});
}

Halves VectorBuilder::selectHalves(Halves masks, Halves ifSet, Halves ifClear) {
  return {emit("vsel.32 x, x, x, rh", {ifClear[0], ifSet[0], masks[0]}),
          emit("vsel.32 x, x, x, rh", {ifClear[1], ifSet[1], masks[1]})};
}

Halves VectorBuilder::splitMask(Value mask) {
  return {mask, emit("lshl r, r, r", {mask, scalar(-kHalfLanes)})};
}

Value VectorBuilder::joinMask(Halves masks) {
  return emit("or r, r, r", {masks[0], emit("lshl r, r, r", {masks[1], scalar(kHalfLanes)})});
}

//===------------------------------------------------------------------------------------------===//
// Memory
//===------------------------------------------------------------------------------------------===//

/// The form is `mnemonic`, the walk's suffix, `rest`, and the address.
Value VectorBuilder::access(StringRef mnemonic, StringRef rest, ArrayRef<aie2p::Input> inputs,
                            Cursor &cursor) {
  SmallVector<aie2p::Input> all(inputs);
  if (!cursor.walk.dc) {
    all.append({cursor.pointer, 0});
    return emit(mnemonic + rest + ", [p, #i]", all);
  }
  all.append({&cursor.pointer, &cursor.walk});
  return emit(mnemonic + ".2d" + rest + ", [p], d", all);
}

Value VectorBuilder::loadScalar(Cursor &cursor) { return access("lda", " r", {}, cursor); }

Value VectorBuilder::loadShort(Cursor &cursor, Storage storage) {
  if (storage == Storage::BF16)
    return access("vldb", " x", {}, cursor);
  setControl("crunpacksize", 1);
  return access("vldb",
                storage == Storage::I8 ? ".unpack x, unpacksign1" : ".unpack x, unpacksign0", {},
                cursor);
}

Halves VectorBuilder::loadPair(Cursor &cursor, StringRef type) {
  StringRef mnemonic = type == "x" ? "vldb" : "vlda";
  Value high = emit(mnemonic + " " + type + ", [p, #i]", {cursor.pointer, kRegisterBytes});
  return {access(mnemonic, (" " + type).str(), {}, cursor), high};
}

Value VectorBuilder::loadAccumulator(Cursor &cursor, Storage storage) {
  if (kernel::elementBytes(storage) == 4)
    return fromQuarters(b, loadPair(cursor, "bm"));
  if (storage == Storage::BF16)
    return fromLowHalf(b, access("vlda", ".conv.fp32.bf16 cm", {}, cursor));
  StringRef form = storage == Storage::I8 ? ".ups.4x cm, s, upssign1" : ".ups.4x cm, s, upssign0";
  return fromLowHalf(b, access("vlda", form, {scalar(0, "s")}, cursor));
}

Halves VectorBuilder::loadHalves(Cursor &cursor) { return loadPair(cursor, "x"); }

void VectorBuilder::storeShort(Cursor &cursor, Storage storage, Value value) {
  if (storage != Storage::BF16)
    setControl("crpacksize", 1);
  access("vst", storage == Storage::BF16 ? " x" : ".pack x, packsign1", {value}, cursor);
}

void VectorBuilder::storePair(Cursor &cursor, StringRef type, Halves pair) {
  emit("vst " + type + ", [p, #i]", {pair[1], cursor.pointer, kRegisterBytes});
  access("vst", (" " + type).str(), {pair[0]}, cursor);
}

void VectorBuilder::storeAccumulator(Cursor &cursor, Storage storage, Value value) {
  if (kernel::elementBytes(storage) == 4)
    storePair(cursor, "bm", {b.part(value, "bm", 0), b.part(value, "bm", 1)});
  else if (storage == Storage::BF16)
    access("vst", ".conv.bf16.fp32 cm", {b.part(value, "cm", 0)}, cursor);
  else
    access("vst", ".srs.4x cm, s, srssign1", {b.part(value, "cm", 0), scalar(0, "s")}, cursor);
}

void VectorBuilder::storeHalves(Cursor &cursor, Halves halves) { storePair(cursor, "x", halves); }

} // namespace deploy::backend
