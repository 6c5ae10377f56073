// A relocation names a bundle, and fills the one operand of it that can hold an address.
#include "emulator/test/KernelObject.h"

#include "xdna/formats/Bytes.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Timing.h"

#include <bit>
#include <cstring>
#include <elf.h>

namespace deploy::emulator {
namespace {

namespace isa = xdna::isa;

/// The bus address at which each is read is four times its place here.
constexpr auto kRoutines =
    std::to_array<std::string_view>({"__addsf3", "__mulsf3", "__divsf3", "__floatsisf"});

class Object {
public:
  explicit Object(std::span<const uint8_t> bytes) : bytes(bytes) {}

  template <typename T>
  T at(size_t offset) const {
    T value;
    std::memcpy(&value, xdna::ByteReader(bytes, "the object").slice(offset, sizeof value).data(),
                sizeof value);
    return value;
  }
  Elf32_Shdr section(size_t index) const {
    return at<Elf32_Shdr>(at<Elf32_Ehdr>(0).e_shoff + index * sizeof(Elf32_Shdr));
  }
  std::string_view name(size_t table, size_t offset) const {
    return reinterpret_cast<const char *>(&bytes[section(table).sh_offset + offset]);
  }
  std::optional<Elf32_Shdr> find(const std::string &wanted) const {
    const auto header = at<Elf32_Ehdr>(0);
    for (size_t index = 0; index < header.e_shnum; ++index)
      if (name(header.e_shstrndx, section(index).sh_name) == wanted)
        return section(index);
    return std::nullopt;
  }

private:
  std::span<const uint8_t> bytes;
};

std::string nops(int count) {
  std::string text;
  for (int index = 0; index < count; ++index)
    text += "nop\n";
  return text;
}

/// Peano passes such a routine's operands in r1 and r2, and takes its result from r0.
isa::AssembledProgram startUp(const std::string &arguments) {
  std::string text = "movxm sp, #0x7E000\n" + arguments + "\n.p2align 4\njl #kernel\n" +
                     nops(isa::kDelaySlots) + ".p2align 4\ndone\n";
  for (size_t index = 0; index < kRoutines.size(); ++index)
    text += std::format(".p2align 4\n{}:\n{}movxm p5, #0x80000\nnop\nst.tm r1, [p5, #0]\nnop\n"
                        "st.tm r{}, [p5, #4]\nnop\nlda.tm r0, [p5, #{}]\n{}ret lr\n{}",
                        kRoutines[index], nops(isa::kPipelineCycles),
                        kRoutines[index] == "__floatsisf" ? 1 : 2, 4 * index,
                        nops(isa::kPipelineCycles), nops(isa::kDelaySlots));
  return isa::assemble(text + ".p2align 4\nkernel:\n");
}

void relocate(std::span<uint8_t> code, uint32_t value) {
  constexpr int64_t kLargestAddress = (1 << 20) - 1;
  isa::DecodedBundle decoded = isa::decode(code).value();
  for (isa::Instruction &instruction : decoded.bundle.instructions)
    for (int index = 0; index < instruction.form->explicitCount; ++index)
      if (const isa::Operand &operand = instruction.form->operands[index];
          instruction.form->slot == isa::Slot::Lng && !operand.isRegister() &&
          operand.range.max >= kLargestAddress)
        instruction.values[index] = static_cast<int32_t>(value);
  std::vector<uint8_t> bytes;
  isa::encode(decoded.bundle, *decoded.format, bytes);
  std::ranges::copy(bytes, code.begin());
}

} // namespace

std::vector<uint8_t> linkKernel(std::span<const uint8_t> bytes, std::string_view function,
                                const std::string &arguments) {
  const Object object(bytes);
  auto [program, labels] = startUp(arguments);
  const uint32_t base = labels.at("kernel");
  const Elf32_Shdr text = object.find(std::format(".text.{}", function)).value();
  std::ranges::copy(bytes.subspan(text.sh_offset, text.sh_size), std::back_inserter(program));

  const Elf32_Shdr list =
      object.find(std::format(".rela.text.{}", function)).value_or(Elf32_Shdr{});
  for (size_t offset = 0; offset < list.sh_size; offset += sizeof(Elf32_Rela)) {
    const auto entry = object.at<Elf32_Rela>(list.sh_offset + offset);
    const Elf32_Shdr symbols = object.section(list.sh_link);
    const auto symbol =
        object.at<Elf32_Sym>(symbols.sh_offset + ELF32_R_SYM(entry.r_info) * sizeof(Elf32_Sym));
    const uint32_t target =
        symbol.st_shndx == SHN_UNDEF
            ? labels.at(std::string(object.name(symbols.sh_link, symbol.st_name)))
            : base + symbol.st_value;
    relocate(std::span(program).subspan(base + entry.r_offset), target + entry.r_addend);
  }
  return program;
}

std::function<uint32_t(const CoreRequest &)> serveSoftFloat() {
  return [operands = std::array<int32_t, 2>{}](const CoreRequest &request) mutable {
    const size_t index = request.target / sizeof(uint32_t);
    if (request.kind == CoreRequest::Kind::BusWrite) {
      operands.at(index) = request.value;
      return 0U;
    }
    const auto [a, b] = std::bit_cast<std::array<float, 2>>(operands);
    return std::bit_cast<uint32_t>(
        std::array{a + b, a * b, a / b, static_cast<float>(operands[0])}.at(index));
  };
}

} // namespace deploy::emulator
