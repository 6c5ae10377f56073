// Instructions that move lanes without changing them.
#include "emulator/core/Lowering.h"
#include "emulator/core/semantics/Shuffle.h"

#include <algorithm>
#include <cstring>

namespace deploy::emulator {
namespace {

using Vector = Raw<64>;

/// The register, or the pair, that holds a lane.
template <typename T>
using Scalar = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
uint32_t checkedLane(uint32_t lane) {
  if (lane >= 64 / sizeof(T))
    fail("there is no lane {} among {}", lane, 64 / sizeof(T));
  return lane;
}

template <typename T>
void broadcast(Lanes<T> &result, Scalar<T> value) {
  result.fill(static_cast<T>(value));
}

template <typename T>
void broadcastLane(Lanes<T> &result, const Lanes<T> &source, uint32_t lane) {
  const T value = source[checkedLane<T>(lane)];
  result.fill(value);
}

template <typename T>
void extract(Scalar<T> &result, const Lanes<T> &source, uint32_t lane, uint32_t sign) {
  const T value = source[checkedLane<T>(lane)];
  result = sign & 1 ? static_cast<Scalar<T>>(int64_t{std::make_signed_t<T>(value)}) : value;
}

template <typename T>
void insert(Lanes<T> &result, Lanes<T> source, Scalar<T> value, uint32_t lane) {
  result = source;
  result[checkedLane<T>(lane)] = static_cast<T>(value);
}

template <typename T>
void lowerInsert(Lowering &l) {
  // The form for lane 0 has no operand for it.
  const Value lane = l.sources().size() == 3 ? l.source(1) : l.constant(0);
  l.emit(vectorised<insert<T>>(), {l.result()}, {l.source(0), l.read(l.sources().back()), lane},
         spreadByMoving(2));
}

template <typename T>
void pushHigh(Lanes<T> &result, Lanes<T> source, Scalar<T> value) {
  std::copy(source.begin() + 1, source.end(), result.begin());
  result.back() = static_cast<T>(value);
}

template <typename T>
void pushLow(Lanes<T> &result, Scalar<T> value, Lanes<T> source) {
  std::copy(source.begin(), source.end() - 1, result.begin() + 1);
  result.front() = static_cast<T>(value);
}

/// The window that starts `bytes` into the two sources, the first of them low.
void shift(Vector &result, const Vector &low, const Vector &high, uint32_t bytes) {
  if (bytes > result.size())
    fail("what a shift by {} bytes does is not known", bytes);
  const auto joined = std::bit_cast<Raw<128>>(std::array{low, high});
  std::memcpy(result.data(), &joined[bytes], result.size());
}

void clear(Raw<256> &result) { result = {}; }

void lowerMove(Lowering &l) {
  const int result = l.resultOperand(0);
  if (l.reg(result).family != "ex")
    return l.emitCopy(l.result(), l.source(0));
  for (const int part : {0, 1})
    l.emitCopy(l.write(result, part), l.read(l.sourceOperand(0), part));
}

template <typename T>
void addElementSemantics(Semantics &semantics) {
  const auto name = [](const std::string &stem) {
    return stem + "." + std::to_string(8 * sizeof(T));
  };
  semantics.insert({
      {name("vbcst"), direct(vectorised<broadcast<T>>, spreadByMoving(1))},
      {name("vextbcst"), direct(vectorised<broadcastLane<T>>, spreadByMoving(1))},
      {name("vextract"), direct(scalar<extract<T>>, spreadByMoving(1))},
      {name("vinsert"), lowerInsert<T>},
      {name("vpush.hi"), direct(vectorised<pushHigh<T>>, spreadByMoving(2))},
      {name("vpush.lo"), direct(vectorised<pushLow<T>>, spreadByMoving(2))},
  });
}

} // namespace

void addPermuteSemantics(Semantics &semantics) {
  addElementSemantics<uint8_t>(semantics);
  addElementSemantics<uint16_t>(semantics);
  addElementSemantics<uint32_t>(semantics);
  addElementSemantics<uint64_t>(semantics);
  semantics.insert({
      {"vextbcst.128", direct(vectorised<broadcastLane<Raw<16>>>, spreadByMoving(1))},
      {"vshift", direct(vectorised<shift>, spreadByMoving(2))},
      {"vshuffle", direct(shuffleFunction, spreadByMoving(2))},
      {"vclr", direct(vectorised<clear>, spreadToAll())},
      {"vmov", lowerMove},
      {"vmov.d", lowerMove},
  });
}

} // namespace deploy::emulator
