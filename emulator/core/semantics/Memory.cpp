// Loads, stores and pointer arithmetic.
#include "emulator/core/MemoryAccess.h"
#include "emulator/core/semantics/Addressing.h"

namespace deploy::emulator {
namespace {

template <typename T>
void loadNarrow(Context context, int32_t &result, uint32_t address) {
  Raw<sizeof(T)> bytes;
  load(context, bytes, address);
  result = int32_t{std::bit_cast<T>(bytes)};
}

template <typename T>
void lowerNarrowLoad(Lowering &l) {
  const Value address = emitAddress(l);
  l.noteAccess(address);
  l.emit(scalar<loadNarrow<T>>(), {l.result()}, {address}, spreadFromMemory(sizeof(T)),
         Action::Kind::Load, l.form().firstMemoryCycle);
}

template <size_t Bytes>
void wordAround(uint32_t &word, uint32_t address) {
  checkAlignment(address, Bytes);
  word = address - address % kWordBytes;
}

template <size_t Bytes>
void mergeIntoWord(uint32_t &result, uint32_t word, uint32_t value, uint32_t address) {
  const uint32_t shift = 8 * (address % kWordBytes);
  const uint32_t mask = ((1U << (8 * Bytes)) - 1) << shift;
  result = (word & ~mask) | ((value << shift) & mask);
}

/// The memory is written in words, so a narrow store reads the word and writes it back later.
template <size_t Bytes>
void lowerNarrowStore(Lowering &l) {
  const Value address = emitAddress(l);
  const Value wordAddress = l.latch(kWordBytes);
  const Value word = l.latch(kWordBytes);
  const Value merged = l.latch(kWordBytes);
  l.emit(scalar<wordAround<Bytes>>(), {wordAddress}, {address}, spreadToAll());
  l.emit(scalar<load<kWordBytes>>(), {word}, {wordAddress}, spreadFromMemory(kWordBytes),
         Action::Kind::Load, l.form().firstMemoryCycle);
  l.emit(scalar<mergeIntoWord<Bytes>>(), {merged}, {word, l.source(0), address}, spreadByMoving(2));
  emitStore(l, wordAddress, merged);
}

void lowerLoad(Lowering &l) {
  if (l.reg(l.resultOperand(0)).bits >= 32)
    return emitLoad(l, l.result(), emitAddress(l));
  emitFused(l, [&](Value, Value word) { l.emitMove(l.resultOperand(0), word); });
}

/// What becomes of the register's upper half is not published; zeros are assumed.
void widenHalf(Raw<32> &result, Raw<16> half) {
  result = {};
  std::memcpy(result.data(), half.data(), half.size());
}

void lowerHalfLoad(Lowering &l) {
  emitFused(l, [&](Value result, Value half) {
    l.emit(scalar<widenHalf>(), {result}, {half}, spreadByMoving(1));
  });
}

void lowerStore(Lowering &l) {
  Value source = l.source(0);
  source.extent.bytes = l.form().memoryBytes;
  emitStore(l, emitAddress(l), source);
}

} // namespace

void addMemorySemantics(Semantics &semantics) {
  semantics.insert({
      {"lda", lowerLoad},
      {"vlda", lowerLoad},
      {"vldb", lowerLoad},
      {"vlda.128", lowerHalfLoad},
      {"vldb.128", lowerHalfLoad},
      {"lda.s8", lowerNarrowLoad<int8_t>},
      {"lda.u8", lowerNarrowLoad<uint8_t>},
      {"lda.s16", lowerNarrowLoad<int16_t>},
      {"lda.u16", lowerNarrowLoad<uint16_t>},
      {"st", lowerStore},
      {"vst", lowerStore},
      {"vst.128", lowerStore},
      {"st.s8", lowerNarrowStore<1>},
      {"st.s16", lowerNarrowStore<2>},
  });
  for (const char *add : {"padda", "paddb", "padds", "paddxm"})
    semantics[add] = [](Lowering &l) { emitAddress(l); };
}

} // namespace deploy::emulator
