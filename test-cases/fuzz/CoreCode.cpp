// The target for a core's machine code: the decoder, the disassembler and the emulator's core.
#include "emulator/core/LoneCore.h"
#include "test-cases/fuzz/Target.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Timing.h"

#include <algorithm>
#include <format>

namespace deploy::fuzz {
namespace {

namespace isa = xdna::isa;

constexpr emulator::Cycle kCycleLimit = 500;

void checkRoundTrip(const isa::DecodedBundle &decoded) {
  Bytes code;
  isa::encode(decoded.bundle, *decoded.format, code);
  std::optional<isa::DecodedBundle> again = isa::decode(code);
  require(again && again->bundle.instructions == decoded.bundle.instructions,
          "a bundle is decoded as it was encoded");
}

void parseCoreCode(std::span<const uint8_t> code) {
  isa::disassemble(code);
  for (const auto &[address, decoded] : isa::decodeReachable(code, std::array{0U}))
    if (decoded)
      checkRoundTrip(*decoded);

  static const Bytes memory(emulator::DataMemory::kBytes, 0x3F);
  emulator::LoneCore core(code);
  core.write(0, memory);
  core.run(kCycleLimit);
}

/// The form with the first register of each class, and immediates as near to 0 as they go.
isa::Instruction firstInstructionOf(const isa::Form &form) {
  isa::Instruction instruction{&form};
  for (int index = 0; const isa::Operand &operand : form.operands)
    instruction.values[index++] =
        operand.isRegister()
            ? operand.registerClass->members.front()
            : int32_t(std::clamp<int64_t>(0, operand.range.min, operand.range.max));
  for (int index = 0; index < std::ssize(form.operands); ++index)
    if (form.operands[index].follows >= 0)
      instruction.values[index] = isa::impliedRegister(instruction, index);
  return instruction;
}

/// A program for each form. Its pointer and its first scalar are set, so that most of them run.
std::vector<Bytes> coreCodeSeeds() {
  const Bytes start = isa::assemble("movxm p0, #0x70000\nmovxm r0, #8\nmovxm m0, #64\nnop").code;
  const Bytes end = isa::assemble("done").code;
  std::vector<Bytes> programs;
  for (const isa::Form &form : isa::forms()) {
    if (form.isNop())
      continue;
    Bytes &code = programs.emplace_back(start);
    isa::encode({{firstInstructionOf(form)}}, code);
    for (int cycle = 0; cycle < isa::kPipelineCycles; ++cycle)
      isa::encode({}, code);
    code.insert(code.end(), end.begin(), end.end());
  }
  programs.push_back(isa::assemble(R"(
      movxm p0, #0x70000
      movxm ls, #body
      movxm le, #last
      movxm lc, #4
      .p2align 4
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
      nopb; nopa; nops; nopxm; nopv
    body:
      nopb; vlda x0, [p0], #64; nops; nopxm; nopv
    last:
      nopb; nopa; nops; nopxm; nopv
      done)")
                         .code);
  return programs;
}

} // namespace

Target coreCodeTarget() { return {"core-code", parseCoreCode, coreCodeSeeds}; }

} // namespace deploy::fuzz
