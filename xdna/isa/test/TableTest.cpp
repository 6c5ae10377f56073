// Properties that hold over the whole table.
#include "support/Error.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Timing.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <random>

namespace deploy::xdna::isa {
namespace {

Instruction randomInstruction(const Form &form, std::mt19937 &random) {
  Instruction instruction{&form};
  int count = static_cast<int>(form.operands.size());
  for (int index = 0; index < count; ++index) {
    const Operand &operand = form.operands[index];
    const ImmediateRange &range = operand.range;
    if (operand.isRegister()) {
      const std::vector<RegisterId> &members = operand.registerClass->members;
      instruction.values[index] = members[random() % members.size()];
    } else {
      int64_t choices = (range.max - range.min) / range.step + 1;
      instruction.values[index] = int32_t(range.min + int64_t(random()) % choices * range.step);
    }
  }
  for (int index = 0; index < count; ++index)
    if (form.operands[index].fieldMask == 0)
      instruction.values[index] = impliedRegister(instruction, index);
  return instruction;
}

/// Whether the unknown bits can be set so that each of the fields names a register.
bool canFill(std::span<const Operand *const> fields, uint64_t bits, uint64_t known) {
  if (fields.empty())
    return true;
  uint64_t mask = fields[0]->fieldMask;
  for (RegisterId id : fields[0]->registerClass->members) {
    uint64_t code = uint64_t(fields[0]->registerClass->codeOf[id]) << std::countr_zero(mask);
    if (((code ^ bits) & mask & known) == 0 &&
        canFill(fields.subspan(1), bits | code, known | mask))
      return true;
  }
  return false;
}

bool shareAnEncoding(const Form &a, const Form &b) {
  if (a.slot != b.slot || ((a.opcode ^ b.opcode) & a.opcodeMask & b.opcodeMask) != 0)
    return false;
  uint64_t known = a.opcodeMask | b.opcodeMask;
  std::vector<const Operand *> fields;
  for (const Form *form : {&a, &b})
    for (const Operand &operand : form->operands)
      if (operand.isRegister() && operand.fieldMask != 0)
        fields.push_back(&operand);
  // Fields that meet the other form's opcode decide soonest.
  std::ranges::stable_partition(fields,
                                [&](const Operand *field) { return field->fieldMask & known; });
  return canFill(fields, a.opcode | b.opcode, known);
}

TEST(Table, HasThePublishedCounts) {
  EXPECT_EQ(forms().size(), 880U);
  std::map<int, int> formats;
  for (const BundleFormat &format : bundleFormats())
    ++formats[format.bytes];
  EXPECT_EQ(formats, (std::map<int, int>{
                         {2, 1}, {4, 6}, {6, 10}, {8, 9}, {10, 21}, {12, 20}, {14, 8}, {16, 2}}));
  for (const Register &reg : registers())
    EXPECT_EQ(reg.parts.empty(), reg.id < kUnitCount) << reg.name;
}

TEST(Table, FitsItsFixedSizes) {
  for (const Form &form : forms()) {
    EXPECT_LE(std::ssize(form.operands), kMaxOperands) << form.name;
    for (const Operand &operand : form.operands)
      EXPECT_LE(std::max(operand.readCycle, operand.writeCycle), kPipelineCycles) << form.name;
    for (const PortUse &use : form.ports) {
      EXPECT_LE(use.cycle, kPipelineCycles) << form.name;
      EXPECT_LT(use.port, 64) << form.name;
    }
  }
}

TEST(Table, EveryNameFindsItsForm) {
  for (const Form &form : forms())
    EXPECT_EQ(findForm(form.name), &form) << form.name;
}

TEST(Table, NoTwoFormsShareAnEncoding) {
  for (const Form &a : forms()) {
    EXPECT_TRUE(shareAnEncoding(a, a)) << a.name;
    for (const Form &b : forms().first(a.id))
      EXPECT_FALSE(shareAnEncoding(a, b)) << a.name << " and " << b.name;
  }
}

TEST(Table, EveryFormSurvivesTextAndBytes) {
  std::mt19937 random(1);
  for (const Form &form : forms()) {
    for (int round = 0; round < 16; ++round) {
      Instruction instruction = randomInstruction(form, random);
      std::string text = toString(instruction);
      ASSERT_EQ(parseInstruction(text), instruction) << text;
      std::vector<uint8_t> code;
      encode({{instruction}}, code, round);
      std::optional<DecodedBundle> decoded = decode(code);
      ASSERT_TRUE(decoded) << text;
      EXPECT_EQ(decoded->bundle.instructions,
                form.isNop() ? std::vector<Instruction>() : std::vector{instruction})
          << text;
    }
  }
}

TEST(Table, EveryFormatCarriesItsSlots) {
  std::mt19937 random(2);
  for (const BundleFormat &format : bundleFormats().subspan(1)) {
    for (int round = 0; round < 32; ++round) {
      Bundle bundle;
      while (bundle.instructions.size() < format.fields.size()) {
        const Form &form = forms()[random() % forms().size()];
        if (form.slot == format.fields[bundle.instructions.size()].slot && !form.isNop())
          bundle.instructions.push_back(randomInstruction(form, random));
      }
      ASSERT_EQ(&chooseFormat(bundle), &format) << toString(bundle);
      std::vector<uint8_t> code;
      encode(bundle, code);
      std::optional<DecodedBundle> decoded = decode(code);
      ASSERT_TRUE(decoded) << toString(bundle);
      EXPECT_EQ(decoded->bundle.instructions, bundle.instructions) << toString(bundle);
    }
  }
}

TEST(Table, PatternsMayNarrowAClass) {
  EXPECT_EQ(getForm("mov p, r").name, "mov movdst, movsrc");
  EXPECT_EQ(getForm("movxm lc, #i").slot, Slot::Lng);
  EXPECT_EQ(getForm("vmov x, bm").name, "vmov v512, v512");
  EXPECT_EQ(getForm("vmax_lt.8 x, r17:r16, x, x, vaddsign0").operands[1].registerClass->name, "l8");
  EXPECT_EQ(findForm("vldb bm, [p, #i]"), nullptr);
  EXPECT_EQ(findForm("vsel.16 x, x, x, r"), nullptr);
  EXPECT_THROW(getForm("fly r"), InputError);
}

TEST(Table, DescribesAnAccessStructurally) {
  Instruction pop = parseInstruction("vldb.pop.576.3d ex2, [p1, lf1, r25, d2]");
  std::vector<Role> roles(pop.form->operands.size());
  std::ranges::transform(pop.form->operands, roles.begin(), &Operand::role);
  EXPECT_THAT(roles, testing::ElementsAre(Role::Data, Role::Pointer, Role::Fifo, Role::FifoLevel,
                                          Role::Offset, Role::Counter, Role::Counter, Role::State));
  EXPECT_EQ(pop.form->operation, "vldb.pop.576");
  EXPECT_EQ(pop.form->addressing, Addressing::Walk3D);
  EXPECT_EQ(pop.reg(4).name, "ds2");
  EXPECT_EQ(pop.reg(5).name, "dc2");
  EXPECT_EQ(pop.reg(6).name, "dc6");

  const Form &spill = getForm("vst x, [sp, #i]");
  EXPECT_EQ(spill.addressing, Addressing::Indexed);
  EXPECT_EQ(spill.memory, MemoryAccess::Store);
  EXPECT_EQ(spill.operands[2].range.min, -32768);
  EXPECT_EQ(spill.operands[2].range.max, -64);
}

} // namespace
} // namespace deploy::xdna::isa
