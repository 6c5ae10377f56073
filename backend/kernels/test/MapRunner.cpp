// Runs a kernel.map on a lone core, with its operands laid out at random.
#include "backend/kernels/test/MapRunner.h"

#include "support/Error.h"
#include "xdna/numbers/Bf16.h"

#include <cstring>

using namespace deploy::kernel;

namespace deploy::backend {
namespace {

constexpr int64_t kFirstFreeAddress = 0x800;
constexpr int64_t kMemoryBytes = xdna::kCoreTileLimits.memoryBytes;
/// As a float of either width, this is NaN.
constexpr uint8_t kFiller = 0xFF;

uint32_t toBits(Storage storage, double value) {
  if (!isFloat(storage))
    return static_cast<uint32_t>(static_cast<int64_t>(value));
  auto single = static_cast<float>(value);
  return storage == Storage::F32 ? std::bit_cast<uint32_t>(single) : xdna::toBf16(single);
}

double fromBits(Storage storage, uint32_t bits) {
  switch (storage) {
  case Storage::BF16:
    return xdna::fromBf16(bits);
  case Storage::F32:
    return std::bit_cast<float>(bits);
  case Storage::I8:
    return static_cast<int8_t>(bits);
  case Storage::U8:
    return static_cast<uint8_t>(bits);
  case Storage::I32:
    return static_cast<int32_t>(bits);
  }
  llvm_unreachable("every storage type has a case");
}

/// An operand's place. A size is 1 where the operand does not vary.
struct Layout {
  MapInput type;
  MapRunner::Sizes sizes;
  CallOperand place;
  int64_t bytes = 0;

  int64_t rowBytes() const { return type.isScalar ? 4 : mapRowBytes(type.storage, sizes[2]); }

  /// Calls `visit(d0, d1, address)` for each row.
  void forEachRow(llvm::function_ref<void(int64_t, int64_t, int64_t)> visit) const {
    for (int64_t d0 = 0; d0 < sizes[0]; ++d0)
      for (int64_t d1 = 0; d1 < sizes[1]; ++d1)
        visit(d0, d1, place.address + d0 * place.strides[0] + d1 * place.strides[1]);
  }
};

/// Chooses the order, the gaps and the direction of the rows. The lowest address is 0.
Layout chooseLayout(MapInput type, MapRunner::Sizes sizes, std::mt19937 &random) {
  Layout layout{type, {sizes[0], sizes[1], type.isScalar ? 1 : sizes[2]}};
  layout.bytes = layout.rowBytes();
  bool isDense = random() % 2 == 0;
  int inner = isDense ? 1 : static_cast<int>(random() % 2);
  for (int dimension : {inner, 1 - inner}) {
    if (sizes[dimension] == 1)
      continue;
    int64_t stride = layout.bytes + (!isDense && random() % 2 == 0 ? mapAlignmentBytes(type) : 0);
    bool isReversed = !isDense && random() % 4 == 0;
    layout.place.strides[dimension] = isReversed ? -stride : stride;
    layout.place.address += isReversed ? stride * (sizes[dimension] - 1) : 0;
    layout.bytes += stride * (sizes[dimension] - 1);
  }
  return layout;
}

MapRunner::Sizes withoutRepeats(MapRunner::Sizes sizes, const Elements &elements) {
  auto repeats = [&](int64_t step, int64_t size) {
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      if (elements[i] != elements[i - i / step % size * step])
        return false;
    return true;
  };
  return {repeats(sizes[1] * sizes[2], sizes[0]) ? 1 : sizes[0],
          repeats(sizes[2], sizes[1]) ? 1 : sizes[1], sizes[2]};
}

/// Packs the operands against both ends of the memory, where a load that overruns would fault.
void place(std::vector<Layout> &layouts, std::mt19937 &random) {
  int64_t low = kFirstFreeAddress;
  int64_t high = kMemoryBytes;
  for (Layout &layout : layouts) {
    int64_t bytes = llvm::alignToPowerOf2(layout.bytes, kBlockAlignmentBytes);
    layout.place.address += random() % 2 == 0 ? std::exchange(low, low + bytes) : high -= bytes;
  }
  if (low > high)
    throw InputError("the operands do not fit");
}

/// `pitches` steps through `elements` by d0 and by d1.
void write(emulator::LoneCore &core, const Layout &layout, const Elements &elements,
           std::array<int64_t, 2> pitches) {
  int64_t size = elementBytes(layout.type.storage);
  layout.forEachRow([&](int64_t d0, int64_t d1, int64_t address) {
    std::vector<uint8_t> row(layout.sizes[2] * size);
    for (int64_t lane = 0; lane < layout.sizes[2]; ++lane) {
      uint32_t bits =
          toBits(layout.type.storage, elements[d0 * pitches[0] + d1 * pitches[1] + lane]);
      std::memcpy(&row[lane * size], &bits, size);
    }
    core.write(address, row);
  });
}

Elements read(emulator::LoneCore &core, const Layout &layout) {
  int64_t size = elementBytes(layout.type.storage);
  Elements elements;
  layout.forEachRow([&](int64_t, int64_t, int64_t address) {
    std::vector<uint8_t> row = core.read<uint8_t>(address, layout.sizes[2] * size);
    for (int64_t lane = 0; lane < layout.sizes[2]; ++lane) {
      uint32_t bits = 0;
      std::memcpy(&bits, &row[lane * size], size);
      elements.push_back(fromBits(layout.type.storage, bits));
    }
  });
  return elements;
}

} // namespace

double toStorage(Storage storage, double value) {
  return fromBits(storage, toBits(storage, value));
}

std::string MapSpec::text() const {
  std::string arguments;
  for (auto [index, input] : llvm::enumerate(inputs))
    arguments += llvm::formatv("{0}%{1}: {2}{3}", index == 0 ? "" : ", ", "abcdef"[index],
                               input.isScalar ? "scalar " : "", stringifyEnum(input.storage));
  return llvm::formatv(
      "kernel.map @map {0} {1} ({2}) -> {3} {4} {{\n{5}\nkernel.yield %y : {6}\n}",
      stringifyEnum(kind), kind == MapKind::Elementwise ? "" : stringifyEnum(combiner), arguments,
      stringifyEnum(result), high ? "high" : "", body, isFloat(result) ? "f32" : "i32");
}

Elements MapRunner::run(Sizes sizes, const std::vector<Elements> &inputs, const Elements &old) {
  std::vector<Layout> layouts;
  for (auto [type, elements] : llvm::zip_equal(spec.inputs, inputs))
    layouts.push_back(chooseLayout(type, withoutRepeats(sizes, elements), random));
  layouts.push_back(
      chooseLayout({spec.result, spec.kind == MapKind::ReduceLanes},
                   {sizes[0], spec.kind == MapKind::ReduceD1 ? 1 : sizes[1], sizes[2]}, random));
  place(layouts, random);
  const Layout &result = layouts.back();

  // The first run finds the memory never written, which the emulator tracks.
  emulator::LoneCore &core = runner.core();
  constexpr int64_t kFreeBytes = kMemoryBytes - kFirstFreeAddress;
  bool isFilled = std::exchange(hasRun, true);
  if (isFilled)
    core.write(kFirstFreeAddress, std::vector<uint8_t>(kFreeBytes, kFiller));
  for (auto [layout, elements] : llvm::zip(layouts, inputs))
    write(core, layout, elements, {sizes[1] * sizes[2], sizes[2]});
  if (!old.empty())
    write(core, result, old, {result.sizes[1] * result.sizes[2], result.sizes[2]});
  auto snapshot = [&] {
    std::vector<uint8_t> memory = core.read<uint8_t>(kFirstFreeAddress, kFreeBytes);
    result.forEachRow([&](int64_t, int64_t, int64_t address) {
      std::fill_n(&memory[address - kFirstFreeAddress], result.rowBytes(), 0);
    });
    return memory;
  };
  std::vector<uint8_t> before = isFilled ? snapshot() : std::vector<uint8_t>();

  Call call{.sizes = sizes, .accumulate = !old.empty()};
  for (const Layout &layout : layouts)
    call.operands.push_back(layout.place);
  runner.call("map", call);
  if (isFilled && snapshot() != before)
    throw DeviceError("the kernel wrote outside its result");
  return read(core, result);
}

} // namespace deploy::backend
