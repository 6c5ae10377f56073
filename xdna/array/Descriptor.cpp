// One table of bit fields for each kind of tile drives both encoding and decoding.
#include "xdna/array/Descriptor.h"

#include "support/Error.h"

namespace deploy::xdna {
namespace {

/// A bit field of a descriptor. One of width 0 does not exist, and reads as 0.
struct Field {
  int word = 0;
  int shift = 0;
  int width = 0;

  uint32_t mask() const { return static_cast<uint32_t>((uint64_t{1} << width) - 1); }
  uint32_t get(std::span<const uint32_t> words) const { return words[word] >> shift & mask(); }
  int getSigned(std::span<const uint32_t> words) const {
    return static_cast<int32_t>(get(words) << (32 - width)) >> (32 - width);
  }
  void set(std::span<uint32_t> words, uint32_t value) const {
    words[word] = (words[word] & ~(mask() << shift)) | (value & mask()) << shift;
  }
};

struct Layout {
  /// The address in words; only a shim's has a high part.
  Field addressLow, addressHigh, length;
  std::array<Field, 4> size, step, padBefore, padAfter;
  Field iterationCurrent, iterationSize, iterationStep;
  Field valid, useNext, next;
  Field acquireEnable, acquireValue, acquireId, releaseValue, releaseId;
  Field packetEnable, packetId, packetType, compress;
  Field burstLength, axiCache;
};

// The fields are those of Xilinx/aie-rt, driver/src/global/xaie2pgbl_params.h (DMA_BD0_*).
// clang-format off
constexpr Layout kShimLayout = {
    .addressLow = {1, 2, 30}, .addressHigh = {2, 0, 16}, .length = {0, 0, 32},
    .size = {{{3, 20, 10}, {4, 20, 10}}},
    .step = {{{3, 0, 20}, {4, 0, 20}, {5, 0, 20}}},
    .iterationCurrent = {6, 26, 6}, .iterationSize = {6, 20, 6}, .iterationStep = {6, 0, 20},
    .valid = {7, 25, 1}, .useNext = {7, 26, 1}, .next = {7, 27, 4},
    .acquireEnable = {7, 12, 1}, .acquireValue = {7, 5, 7}, .acquireId = {7, 0, 4},
    .releaseValue = {7, 18, 7}, .releaseId = {7, 13, 4},
    .packetEnable = {2, 30, 1}, .packetId = {2, 19, 5}, .packetType = {2, 16, 3},
    .burstLength = {4, 30, 2}, .axiCache = {5, 24, 4}};

constexpr Layout kMemoryTileLayout = {
    .addressLow = {1, 0, 19}, .length = {0, 0, 17},
    .size = {{{2, 17, 10}, {3, 17, 10}, {4, 17, 10}}},
    .step = {{{2, 0, 17}, {3, 0, 17}, {4, 0, 17}, {5, 0, 17}}},
    .padBefore = {{{1, 26, 6}, {3, 27, 5}, {4, 27, 4}}},
    .padAfter = {{{5, 17, 6}, {5, 23, 5}, {5, 28, 4}}},
    .iterationCurrent = {6, 23, 6}, .iterationSize = {6, 17, 6}, .iterationStep = {6, 0, 17},
    .valid = {7, 31, 1}, .useNext = {1, 19, 1}, .next = {1, 20, 6},
    .acquireEnable = {7, 15, 1}, .acquireValue = {7, 8, 7}, .acquireId = {7, 0, 8},
    .releaseValue = {7, 24, 7}, .releaseId = {7, 16, 8},
    .packetEnable = {0, 31, 1}, .packetId = {0, 23, 5}, .packetType = {0, 28, 3},
    .compress = {4, 31, 1}};

constexpr Layout kCoreTileLayout = {
    .addressLow = {0, 14, 14}, .length = {0, 0, 14},
    .size = {{{3, 13, 8}, {3, 21, 8}}},
    .step = {{{2, 0, 13}, {2, 13, 13}, {3, 0, 13}}},
    .iterationCurrent = {4, 19, 6}, .iterationSize = {4, 13, 6}, .iterationStep = {4, 0, 13},
    .valid = {5, 25, 1}, .useNext = {5, 26, 1}, .next = {5, 27, 4},
    .acquireEnable = {5, 12, 1}, .acquireValue = {5, 5, 7}, .acquireId = {5, 0, 4},
    .releaseValue = {5, 18, 7}, .releaseId = {5, 13, 4},
    .packetEnable = {1, 30, 1}, .packetId = {1, 19, 5}, .packetType = {1, 16, 3},
    .compress = {1, 31, 1}};
// clang-format on

// What every shim descriptor of mlir-aie's streams holds: the longest burst, and AxCACHE 2.
constexpr uint32_t kBurstLengthCode = 3;
constexpr uint32_t kAxiCache = 2;

constexpr int kTaskRunsShift = 16;
constexpr uint32_t kTaskToken = 1U << 31;

const Layout &layoutOf(TileKind kind) {
  return kind == TileKind::Shim     ? kShimLayout
         : kind == TileKind::Memory ? kMemoryTileLayout
                                    : kCoreTileLayout;
}

/// Fills in a descriptor's words, and remembers the first field that does not fit.
class Encoder {
public:
  Encoder(TileKind kind, const Descriptor &descriptor)
      : words(limits(kind).descriptorWords), kind(kind), layout(layoutOf(kind)) {
    putAddress(descriptor.address);
    put("length in words", layout.length, descriptor.lengthWords);
    putDimensions(descriptor.dimensions);
    putIteration(descriptor.iteration);
    putLocks(descriptor.acquire, descriptor.release);
    if (descriptor.next) {
      layout.useNext.set(words, 1);
      putWithin("next descriptor", layout.next, *descriptor.next, 0, limits(kind).descriptors - 1);
    }
    if (descriptor.packet) {
      layout.packetEnable.set(words, 1);
      put("packet id", layout.packetId, descriptor.packet->id);
      put("packet type", layout.packetType, descriptor.packet->type);
    }
    put("compression flag", layout.compress, descriptor.compress);
    layout.valid.set(words, descriptor.valid);
    layout.burstLength.set(words, kBurstLengthCode);
    layout.axiCache.set(words, kAxiCache);
  }

  std::vector<uint32_t> words;
  std::optional<std::string> problem;

private:
  void check(std::string_view name, int64_t value, int64_t least, int64_t most) {
    if (!problem && (value < least || value > most))
      problem = std::format("a {} descriptor's {} is {}, outside {} to {}", toString(kind), name,
                            value, least, most);
  }
  void putWithin(std::string_view name, Field field, int64_t value, int64_t least, int64_t most) {
    check(name, value, least, most);
    field.set(words, static_cast<uint32_t>(value));
  }
  void put(std::string_view name, Field field, int64_t value) {
    putWithin(name, field, value, 0, field.mask());
  }
  void putMinusOne(std::string_view name, Field field, uint32_t value) {
    check(name, value, 1, int64_t{field.mask()} + 1);
    field.set(words, value - 1);
  }

  void putAddress(uint64_t address) {
    if (address % kWordBytes != 0)
      problem = std::format("a {} descriptor's address is {:#x}, which is no multiple of {}",
                            toString(kind), address, kWordBytes);
    const uint64_t word = address / kWordBytes;
    const int width = layout.addressLow.width + layout.addressHigh.width;
    check("address in words", static_cast<int64_t>(word), 0, (int64_t{1} << width) - 1);
    layout.addressLow.set(words, static_cast<uint32_t>(word));
    layout.addressHigh.set(words, static_cast<uint32_t>(word >> layout.addressLow.width));
  }

  void putDimensions(const std::array<Dimension, 4> &dimensions) {
    constexpr std::array kSize = {"D0 size", "D1 size", "D2 size", "D3 size"};
    constexpr std::array kStep = {"D0 step", "D1 step", "D2 step", "D3 step"};
    constexpr std::array kPadding = {"D0 padding", "D1 padding", "D2 padding", "D3 padding"};
    for (size_t d = 0; d < dimensions.size(); ++d) {
      put(kSize[d], layout.size[d], dimensions[d].size);
      putMinusOne(kStep[d], layout.step[d], dimensions[d].stepWords);
      put(kPadding[d], layout.padBefore[d], dimensions[d].padBefore);
      put(kPadding[d], layout.padAfter[d], dimensions[d].padAfter);
    }
  }

  void putIteration(const Iteration &iteration) {
    putMinusOne("iteration size", layout.iterationSize, iteration.size);
    putMinusOne("iteration step", layout.iterationStep, iteration.stepWords);
    putWithin("current iteration", layout.iterationCurrent, iteration.current, 0,
              int64_t{iteration.size} - 1);
  }

  void putLocks(std::optional<LockAction> acquire, std::optional<LockAction> release) {
    // A memory tile also names the locks of its neighbours to the west and to the east.
    const int lastId = limits(kind).locks * (kind == TileKind::Memory ? 3 : 1) - 1;
    if (acquire) {
      layout.acquireEnable.set(words, 1);
      putWithin("acquired lock", layout.acquireId, acquire->id, 0, lastId);
      putWithin("acquire value", layout.acquireValue, acquire->value, -kMaxLockValue,
                kMaxLockValue);
    }
    if (release) {
      putWithin("released lock", layout.releaseId, release->id, 0, lastId);
      putWithin("release value", layout.releaseValue, release->value, -kMaxLockValue,
                kMaxLockValue);
    }
  }

  TileKind kind;
  const Layout &layout;
};

} // namespace

std::optional<std::string> whyNotEncodable(TileKind kind, const Descriptor &descriptor) {
  return Encoder(kind, descriptor).problem;
}

std::vector<uint32_t> encode(TileKind kind, const Descriptor &descriptor) {
  Encoder encoder(kind, descriptor);
  if (encoder.problem)
    throw InputError("{}", *encoder.problem);
  return std::move(encoder.words);
}

Descriptor decodeDescriptor(TileKind kind, std::span<const uint32_t> words) {
  const Layout &layout = layoutOf(kind);
  Descriptor result;
  result.address = (uint64_t{layout.addressHigh.get(words)} << layout.addressLow.width |
                    layout.addressLow.get(words)) *
                   kWordBytes;
  result.lengthWords = layout.length.get(words);
  for (size_t d = 0; d < result.dimensions.size(); ++d)
    result.dimensions[d] = {layout.size[d].get(words), layout.step[d].get(words) + 1,
                            layout.padBefore[d].get(words), layout.padAfter[d].get(words)};
  result.iteration = {layout.iterationSize.get(words) + 1, layout.iterationStep.get(words) + 1,
                      layout.iterationCurrent.get(words)};
  if (layout.acquireEnable.get(words))
    result.acquire = {static_cast<int>(layout.acquireId.get(words)),
                      layout.acquireValue.getSigned(words)};
  if (layout.releaseValue.get(words))
    result.release = {static_cast<int>(layout.releaseId.get(words)),
                      layout.releaseValue.getSigned(words)};
  if (layout.useNext.get(words))
    result.next = static_cast<int>(layout.next.get(words));
  if (layout.packetEnable.get(words))
    result.packet = {layout.packetId.get(words), layout.packetType.get(words)};
  result.compress = layout.compress.get(words) != 0;
  result.valid = layout.valid.get(words) != 0;
  return result;
}

void setCurrentIteration(TileKind kind, std::span<uint32_t> words, uint32_t current) {
  layoutOf(kind).iterationCurrent.set(words, current);
}

std::string toString(const Descriptor &descriptor) {
  std::string text = std::format("{} words at {:#x}", descriptor.lengthWords, descriptor.address);
  for (const Dimension &dimension : descriptor.dimensions) {
    if (dimension.size == 0) {
      if (dimension.stepWords != 1)
        text += std::format(" [step {}]", dimension.stepWords);
      break;
    }
    text += std::format(" [{} step {}", dimension.size, dimension.stepWords);
    if (dimension.padBefore != 0 || dimension.padAfter != 0)
      text += std::format(" pad {},{}", dimension.padBefore, dimension.padAfter);
    text += ']';
  }
  if (const Iteration &iteration = descriptor.iteration; iteration.size > 1)
    text += std::format(", iteration {} of {} step {}", iteration.current, iteration.size,
                        iteration.stepWords);
  if (const auto &lock = descriptor.acquire)
    text += std::format(", acquire lock {} by {}", lock->id, lock->value);
  if (const auto &lock = descriptor.release)
    text += std::format(", release lock {} by {}", lock->id, lock->value);
  if (descriptor.packet)
    text += std::format(", packet {}", descriptor.packet->id);
  if (descriptor.next)
    text += std::format(", next {}", *descriptor.next);
  return descriptor.valid ? text : text + ", not valid";
}

uint32_t encode(TileKind kind, const Task &task) {
  if (task.firstDescriptor < 0 || task.firstDescriptor >= limits(kind).descriptors)
    throw InputError("a {} has no descriptor {}", toString(kind), task.firstDescriptor);
  if (task.runs < 1 || task.runs > kMaxTaskRuns)
    throw InputError("a task runs {} times, outside 1 to {}", task.runs, kMaxTaskRuns);
  return (task.issueToken ? kTaskToken : 0) | (task.runs - 1) << kTaskRunsShift |
         static_cast<uint32_t>(task.firstDescriptor);
}

Task decodeTask(TileKind kind, uint32_t word) {
  return {static_cast<int>(word & layoutOf(kind).next.mask()),
          (word >> kTaskRunsShift) % kMaxTaskRuns + 1, (word & kTaskToken) != 0};
}

} // namespace deploy::xdna
