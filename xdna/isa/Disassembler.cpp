// Instructions and bytes to assembly text.
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"

#include <algorithm>
#include <format>

namespace deploy::xdna::isa {

static std::string operandText(const Instruction &instruction, int index) {
  const Form &form = *instruction.form;
  if (form.operands[index].isRegister())
    return instruction.reg(index).spelling;
  // Wide constants are mostly addresses and bit patterns.
  int32_t value = instruction.values[index];
  bool hexadecimal = form.slot == Slot::Lng && form.addressing == Addressing::None && value > 9;
  return hexadecimal ? std::format("{:#x}", value) : std::to_string(value);
}

std::string toString(const Instruction &instruction) {
  std::string text = instruction.form->mnemonic;
  if (!instruction.form->syntax.empty())
    text += ' ';
  int index = 0;
  for (char c : instruction.form->syntax)
    text += c == '$' ? operandText(instruction, index++) : std::string(1, c);
  return text;
}

std::string toString(const Bundle &bundle) {
  std::string text;
  for (const Instruction &instruction : bundle.instructions)
    text += (text.empty() ? "" : "; ") + toString(instruction);
  return text.empty() ? "nop" : text;
}

std::string disassemble(std::span<const uint8_t> code) {
  std::string listing;
  for (size_t address = 0; address < code.size();) {
    std::optional<DecodedBundle> decoded = decode(code.subspan(address));
    size_t size = decoded ? decoded->bytes() : std::min<size_t>(2, code.size() - address);
    std::string bytes;
    for (uint8_t byte : code.subspan(address, size))
      bytes += std::format("{:02x}", byte);
    listing += std::format("{:04x}  {:{}}  {}\n", address, bytes, 2 * kMaxBundleBytes,
                           decoded ? toString(decoded->bundle) : "<invalid>");
    address += size;
  }
  return listing;
}

} // namespace deploy::xdna::isa
