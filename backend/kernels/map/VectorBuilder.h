// Instructions on a map's vectors of 32 lanes, in the registers that each type can live in.
//
// A *short* is 16-bit lanes in one x register. 32-bit lanes are either an *accumulator*, the low
// half of a dm, where the adder and the conversions want them, or *halves*, two x registers, where
// the logic and the comparisons do. A *mask* is an r register with a bit for each lane.
#pragma once

#include "backend/aie2p/Builder.h"
#include "midend/kernel/Call.h"

#include <map>

namespace deploy::backend {

using Halves = std::array<mlir::Value, 2>;

/// Modes of vshuffle (Xilinx/llvm-aie, clang/lib/Headers/aie2p/aie2p_enums.h). Each takes the
/// even or the odd elements of two registers, or interleaves their low or their high halves.
enum class Shuffle : uint8_t {
  Even16 = 2,
  Odd16 = 3,
  Even32 = 4,
  Odd32 = 5,
  Odd64 = 7,
  Odd128 = 9,
  Odd256 = 11,
  InterleaveLow32 = 16,
  InterleaveHigh32 = 17,
  InterleaveLow16 = 18,
  InterleaveHigh16 = 19,
};

/// An operand's place in the inner loop. Without a walk the pointer stays where it is.
struct Cursor {
  mlir::Value pointer;
  aie2p::Walk walk;
};

struct SpareRegisters {
  int vectors = 0;
  int accumulators = 0;
};

class VectorBuilder {
public:
  using Value = mlir::Value;

  /// Constants that stay in registers are made before `outerLoop`.
  VectorBuilder(aie2p::Builder &builder, mlir::Operation *outerLoop)
      : b(builder), hoisted(outerLoop) {}

  Value emit(const llvm::Twine &form, llvm::ArrayRef<aie2p::Input> inputs) {
    return b.emit(form.str(), inputs);
  }
  /// Applies a form to the low halves, and to the high ones.
  Halves emitHalves(const llvm::Twine &form, Halves first, Halves second);

  /// The next vector constants may take these registers for good. Others are made at each use.
  /// Returns those that were left before.
  SpareRegisters setSpareRegisters(SpareRegisters registers) {
    return std::exchange(spare, registers);
  }
  Value scalar(int32_t value, llvm::StringRef type = "r");
  Value shortConstant(int32_t value) { return uniformShort(scalar(static_cast<int16_t>(value))); }
  Value accumulatorConstant(int32_t value);
  Halves halvesConstant(int32_t value);
  /// Like constants, from a register that is set before the outer loop.
  Value uniformShort(Value word);
  Value uniformAccumulator(Value word);
  Halves uniformHalves(Value word);
  Halves broadcast(Value word);

  Value toAccumulator(Halves halves);
  Halves toHalves(Value accumulator);
  Value widenBf16(Value value);
  Value roundToBf16(Value accumulator);
  Value widenInteger(Value value, bool isSigned, int shift);
  Value narrowInteger(Value accumulator, int shift);
  Value shuffle(Value first, Value second, Shuffle mode);
  /// The low half of the accumulator gets the shuffle of `value` with itself.
  Value shuffleToAccumulator(Value value, Shuffle mode);
  /// 32-bit lanes from their low and their high 16 bits.
  Halves interleave(Value low, Value high);
  /// Moves lanes 16 to 31 of an accumulator down.
  Value highLanes(Value accumulator);
  /// One quarter of a dm, as an x register.
  Value quarter(Value accumulator, int index);

  /// `name` is "add" or "sub".
  Value addFloats(llvm::StringRef name, Value first, Value second);
  Value addIntegers(llvm::StringRef name, Value first, Value second);
  /// addend +- first * second, of bf16 shorts. The addend may be null.
  Value multiplyBf16(Value first, Value second, Value addend, bool subtract);
  Halves multiplyShorts(Value first, Value second);
  /// The low 32 bits of the products.
  Halves multiplyWords(Halves first, Halves second);

  Value selectShorts(Value mask, Value ifSet, Value ifClear);
  /// Takes a mask for each half, in the low 16 bits.
  Halves selectHalves(Halves masks, Halves ifSet, Halves ifClear);
  Halves splitMask(Value mask);
  Value joinMask(Halves masks);

  // Each load and store steps its cursor. `storage` has 16 bits or fewer for a short.
  Value loadScalar(Cursor &cursor);
  Value loadShort(Cursor &cursor, kernel::Storage storage);
  Value loadAccumulator(Cursor &cursor, kernel::Storage storage);
  Halves loadHalves(Cursor &cursor);
  void storeShort(Cursor &cursor, kernel::Storage storage, Value value);
  void storeAccumulator(Cursor &cursor, kernel::Storage storage, Value value);
  void storeHalves(Cursor &cursor, Halves halves);

private:
  void setControl(llvm::StringRef name, int32_t value);
  Value vectorConstant(llvm::StringRef kind, Value word, int &spare,
                       llvm::function_ref<Value(aie2p::Builder &)> make);
  Halves lowWords(Value products);
  Value access(llvm::StringRef mnemonic, llvm::StringRef rest, llvm::ArrayRef<aie2p::Input> inputs,
               Cursor &cursor);
  Halves loadPair(Cursor &cursor, llvm::StringRef type);
  void storePair(Cursor &cursor, llvm::StringRef type, Halves pair);

  aie2p::Builder &b;
  aie2p::Builder hoisted;
  SpareRegisters spare;
  std::map<std::pair<llvm::StringRef, int32_t>, Value> scalars;
  llvm::DenseMap<std::pair<llvm::StringRef, Value>, Value> hoistedVectors;
};

} // namespace deploy::backend
