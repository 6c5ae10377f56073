// Bundles to bytes and back.
#include "xdna/isa/Encoding.h"

#include "support/Error.h"
#include "xdna/isa/Table.h"

#include <algorithm>
#include <bit>

namespace deploy::xdna::isa {

using BundleBits = unsigned __int128;

/// Spreads the low bits of `code` over the set bits of `mask`.
static uint64_t deposit(uint64_t code, uint64_t mask) {
  uint64_t bits = 0;
  for (; mask != 0; mask &= mask - 1, code >>= 1)
    bits |= (code & 1) << std::countr_zero(mask);
  return bits;
}

static uint64_t extract(uint64_t bits, uint64_t mask) {
  uint64_t code = 0;
  for (int position = 0; mask != 0; mask &= mask - 1, ++position)
    code |= (bits >> std::countr_zero(mask) & 1) << position;
  return code;
}

static uint64_t slotMask(Slot slot) { return (uint64_t(1) << table().slotBits[int(slot)]) - 1; }

static uint64_t encodeSlot(const Instruction &instruction) {
  uint64_t bits = instruction.form->opcode;
  for (size_t index = 0; const Operand &operand : instruction.form->operands) {
    int32_t value = instruction.values[index++];
    bits |= deposit(operand.isRegister() ? operand.registerClass->codeOf[value]
                                         : value / operand.range.step,
                    operand.fieldMask);
  }
  return bits;
}

static std::optional<int32_t> decodeField(const Operand &operand, uint64_t bits) {
  auto code = static_cast<int64_t>(extract(bits, operand.fieldMask));
  if (operand.isRegister()) {
    const std::vector<int16_t> &byCode = operand.registerClass->byCode;
    if (code >= std::ssize(byCode) || byCode[code] < 0)
      return std::nullopt;
    return byCode[code];
  }
  if (code * operand.range.step > operand.range.max)
    code -= int64_t(1) << std::popcount(operand.fieldMask);
  return static_cast<int32_t>(code * operand.range.step);
}

static std::optional<Instruction> decodeAs(const Form &form, uint64_t bits) {
  Instruction instruction{&form};
  int count = static_cast<int>(form.operands.size());
  for (int index = 0; index < count; ++index) {
    if (form.operands[index].fieldMask == 0)
      continue;
    std::optional<int32_t> value = decodeField(form.operands[index], bits);
    if (!value)
      return std::nullopt;
    instruction.values[index] = *value;
  }
  for (int index = 0; index < count; ++index)
    if (form.operands[index].fieldMask == 0)
      instruction.values[index] = impliedRegister(instruction, index);
  return instruction;
}

/// The opcode alone does not decide: vmul is vmac with a code that names no accumulator.
static std::optional<Instruction> decodeSlot(Slot slot, uint64_t bits) {
  for (const Form *form : table().formsBySlot[int(slot)])
    if ((bits & form->opcodeMask) == form->opcode)
      if (std::optional<Instruction> instruction = decodeAs(*form, bits))
        return instruction;
  return std::nullopt;
}

std::span<const BundleFormat> bundleFormats() { return table().formats; }

static unsigned slotsOf(const BundleFormat &format) {
  unsigned slots = 0;
  for (const BundleFormat::Field &field : format.fields)
    slots |= 1U << int(field.slot);
  return slots;
}

static unsigned slotsOf(const Bundle &bundle) {
  unsigned slots = 0;
  for (const Instruction &instruction : bundle.instructions) {
    Slot slot = instruction.form->slot;
    if ((slots >> int(slot) & 1) != 0)
      throw InputError("two instructions of a bundle need the {} slot", slotName(slot));
    if (slot != Slot::Nop)
      slots |= 1U << int(slot);
  }
  return slots;
}

const BundleFormat &chooseFormat(const Bundle &bundle, int minBytes) {
  if (minBytes > kMaxBundleBytes)
    throw InputError("a bundle has at most {} bytes, not {}", kMaxBundleBytes, minBytes);
  unsigned needed = slotsOf(bundle);
  for (const BundleFormat &format : bundleFormats())
    if (format.bytes >= minBytes && (needed & ~slotsOf(format)) == 0)
      return format;
  throw InputError("\"{}\" needs both the alu and the mv slot", bundle.find(Slot::Lng)->form->name);
}

void encode(const Bundle &bundle, const BundleFormat &format, std::vector<uint8_t> &code) {
  if ((slotsOf(bundle) & ~slotsOf(format)) != 0)
    throw InputError("the bundle needs a slot that its format lacks");
  BundleBits bits = format.tag;
  for (const BundleFormat::Field &field : format.fields) {
    const Instruction *instruction = bundle.find(field.slot);
    uint64_t slot = instruction ? encodeSlot(*instruction) : table().nops[int(field.slot)]->opcode;
    bits |= BundleBits(slot) << field.offset;
  }
  for (int byte = 0; byte < format.bytes; ++byte)
    code.push_back(static_cast<uint8_t>(bits >> 8 * byte));
}

int bundleBytes(uint8_t firstByte) {
  static constexpr std::array<int, 8> kByLowNibble = {2, 8, 6, 12, 4, 10, 6, 14};
  return firstByte % 2 != 0 ? kMaxBundleBytes : kByLowNibble[firstByte % 16 / 2];
}

static bool hasTag(const BundleFormat &format, BundleBits bits) {
  for (const BundleFormat::Field &field : format.fields)
    bits &= ~(BundleBits(slotMask(field.slot)) << field.offset);
  return bits == format.tag;
}

std::optional<DecodedBundle> decode(std::span<const uint8_t> code) {
  if (code.empty() || std::ssize(code) < bundleBytes(code[0]))
    return std::nullopt;
  int bytes = bundleBytes(code[0]);
  BundleBits bits = 0;
  for (int byte = 0; byte < bytes; ++byte)
    bits |= BundleBits(code[byte]) << 8 * byte;

  auto format = std::ranges::find_if(bundleFormats(), [&](const BundleFormat &candidate) {
    return candidate.bytes == bytes && hasTag(candidate, bits);
  });
  if (format == bundleFormats().end())
    return std::nullopt;
  DecodedBundle decoded{.format = &*format};
  for (const BundleFormat::Field &field : format->fields) {
    auto slot = static_cast<uint64_t>(bits >> field.offset) & slotMask(field.slot);
    std::optional<Instruction> instruction = decodeSlot(field.slot, slot);
    if (!instruction)
      return std::nullopt;
    if (!instruction->form->isNop())
      decoded.bundle.instructions.push_back(*instruction);
  }
  return decoded;
}

/// The program address that an instruction names, if any. Data lies far above the program, so a
/// small constant in a pointer is the target of an indirect jump.
static std::optional<uint32_t> targetOf(const Instruction &instruction) {
  const Form &form = *instruction.form;
  bool isDirectJump = form.control != Control::None && form.slot == Slot::Lng;
  if (isDirectJump || (form.mnemonic == "movxm" && instruction.reg(0).family == "p"))
    return instruction.values[form.explicitCount - 1];
  return std::nullopt;
}

std::map<uint32_t, std::optional<DecodedBundle>>
decodeReachable(std::span<const uint8_t> program, std::span<const uint32_t> entries) {
  std::map<uint32_t, std::optional<DecodedBundle>> bundles;
  std::vector<uint32_t> pending(entries.begin(), entries.end());
  while (!pending.empty()) {
    uint32_t address = pending.back();
    pending.pop_back();
    // Counts down the delay slots once control is known not to come back.
    int remaining = -1;
    while (remaining-- != 0 && address < program.size() && !bundles.contains(address)) {
      const auto &decoded = bundles[address] = decode(program.subspan(address));
      if (!decoded)
        break;
      for (const Instruction &instruction : decoded->bundle.instructions) {
        if (std::optional<uint32_t> target = targetOf(instruction))
          pending.push_back(*target);
        Control control = instruction.form->control;
        if (control == Control::Jump || control == Control::Return)
          remaining = kDelaySlots;
      }
      address += decoded->bytes();
    }
  }
  return bundles;
}

} // namespace deploy::xdna::isa
