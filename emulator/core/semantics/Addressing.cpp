// The addressing modes, and the plain accesses that other semantics are built on.
#include "emulator/core/semantics/Addressing.h"

#include "emulator/core/MemoryAccess.h"

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;

/// A d register. A walk takes `size` steps of `stride` and then one of `modifier`.
struct Dimension {
  uint32_t modifier;
  uint32_t size;
  uint32_t stride;
  uint32_t count;

  /// Counts one step, and says whether it is the one that wraps.
  bool advance() {
    const bool wraps = count == size;
    count = wraps ? 0 : (count + 1) & kAddressMask;
    return wraps;
  }
};

void index(uint32_t &address, uint32_t base, uint32_t offset) {
  address = (base + offset) & kAddressMask;
}

void increment(uint32_t &address, uint32_t &pointer, uint32_t base, uint32_t offset) {
  address = base;
  index(pointer, base, offset);
}

void walk2D(uint32_t &address, uint32_t &pointer, uint32_t &count, uint32_t base, Dimension d) {
  increment(address, pointer, base, d.advance() ? d.modifier : d.stride);
  count = d.count;
}

/// Both dimensions share the inner one's modifier.
void walk3D(uint32_t &address, uint32_t &pointer, uint32_t &innerCount, uint32_t &outerCount,
            uint32_t base, std::array<Dimension, 2> dimensions) {
  auto &[inner, outer] = dimensions;
  increment(address, pointer, base,
            !inner.advance()   ? inner.stride
            : !outer.advance() ? outer.stride
                               : inner.modifier);
  innerCount = inner.count;
  outerCount = outer.count;
}

template <size_t Bytes = kWordBytes>
std::pair<Function, Function> loadAndStore(Lowering &l, uint32_t bytes) {
  if (bytes == Bytes)
    return {vectorised<load<Bytes>>(), vectorised<store<Bytes>>()};
  if constexpr (Bytes < DataMemory::kLineBytes)
    return loadAndStore<2 * Bytes>(l, bytes);
  l.refuse();
}

} // namespace

Value emitAddress(Lowering &l) {
  const Value base = l.read(l.find(isa::Role::Pointer));
  if (l.form().addressing != isa::Addressing::Indexed)
    return emitPostIncrement(l, base);
  const Value address = l.latch(kWordBytes);
  l.emit(scalar<index>(), {address}, {base, l.read(l.find(isa::Role::Offset))}, spreadToAll());
  return address;
}

Value emitPostIncrement(Lowering &l, Value base) {
  const Value offset = l.read(l.find(isa::Role::Offset));
  std::vector<Value> outputs = {l.latch(kWordBytes), l.write(l.find(isa::Role::Pointer))};
  for (int i = 0; i < std::ssize(l.form().operands); ++i)
    if (l.form().operands[i].role == isa::Role::Counter)
      outputs.push_back(l.write(i));
  const Function function = l.form().addressing == isa::Addressing::Walk3D   ? scalar<walk3D>()
                            : l.form().addressing == isa::Addressing::Walk2D ? scalar<walk2D>()
                                                                             : scalar<increment>();
  l.emit(function, outputs, {base, offset}, spreadToAll());
  return outputs.front();
}

void emitLoad(Lowering &l, Value to, Value address) {
  l.noteAccess(address);
  l.emit(loadAndStore(l, to.extent.bytes).first, {to}, {address}, spreadFromMemory(to.extent.bytes),
         Action::Kind::Load, l.form().firstMemoryCycle);
}

void emitStore(Lowering &l, Value address, Value from) {
  l.noteAccess(address);
  l.emit(loadAndStore(l, from.extent.bytes).second, {}, {address, from}, spreadToMemory(),
         Action::Kind::Store, l.form().lastMemoryCycle);
}

void emitFused(Lowering &l, const std::function<void(Value result, Value source)> &convert) {
  if (l.form().memory == isa::MemoryAccess::None)
    return convert(l.result(), l.source(0));
  const Value data = l.latch(l.form().memoryBytes);
  if (l.form().memory == isa::MemoryAccess::Load) {
    emitLoad(l, data, emitAddress(l));
    convert(l.result(), data);
  } else {
    convert(data, l.source(0));
    emitStore(l, emitAddress(l), data);
  }
}

} // namespace deploy::emulator
