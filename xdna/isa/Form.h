// The instruction forms of an AIE2P core: their operands, encodings and timing.
//
// A form's name is its assembly with a class in place of each register and #i for an immediate:
//
//   add r, r, #i                 vlda x, [p], #i              vldb.2d x, [p], d
//   sel.eqz r, r, r, r27         vst bm, [p, dj]              vlda.3d.conv.fp32.bf16 cm, [p], ds
//   acq #i, r                    vst x, [sp, #i]              vldb.pop.576 ex, [pf, lf, rf]
//   jnz r, #i                    vshuffle x, x, x, r          vst.push.576 ex, [p2, sf, r26]
//   vmac.f dm, dm, ex, ex, r     vsel.16 x, x, x, rh          vmax_lt.16 x, r16, x, x, vaddsign1
//   vsrs.4x x, dm, s, srssign1   vextract.32 r, x, #i, vaddsign0
//
// Operands are listed as the assembly writes them, left to right, those with only one possible
// register included (r27, r16, sp, lr in "ret lr", vaddsign1). The implicit ones follow: the
// counters of a walk, control and status registers, lr of a call. An operand that is updated in
// place (a post-incremented pointer, a FIFO) is one operand that is both read and written.
//
// Cycles count from 1, the cycle in which the bundle issues.
#pragma once

#include "xdna/isa/Register.h"

namespace deploy::xdna::isa {

/// Lng takes the place of both Alu and Mv. Nop holds only the two-byte "nop".
enum class Slot : uint8_t { Lda, Ldb, St, Alu, Mv, Lng, Vec, Nop };
inline constexpr int kSlotCount = 8;
std::string_view slotName(Slot slot);

enum class Role : uint8_t {
  Data,      ///< An ordinary source, result or immediate.
  Pointer,   ///< p, or sp.
  Offset,    ///< What is added to the pointer: #i, dj, m, d or ds.
  Counter,   ///< A dc that a walk writes; the inner one comes first.
  Fifo,      ///< lf or sf.
  FifoLevel, ///< r24, r25 or r26.
  Sign,      ///< vaddsign0, upssign1, ...: xsign1 resets to signed, xsign0 to unsigned.
  State,     ///< Any other implicit register.
};

/// A result reaches a reader on the same bypass one cycle early.
enum class Bypass : uint8_t { None, Move, Vector };

/// The values of an immediate: the multiples of `step` from `min` to `max`.
struct ImmediateRange {
  int64_t min = 0;
  int64_t max = 0;
  int step = 1;

  bool contains(int64_t value) const { return value >= min && value <= max && value % step == 0; }
};

struct Operand {
  const RegisterClass *registerClass = nullptr; ///< Null for an immediate.
  ImmediateRange range;
  Role role = Role::Data;
  int readCycle = 0;  ///< 0 if it is not read.
  int writeCycle = 0; ///< 0 if it is not written.

  /// For some forms the bypass depends on the register: Timing.h has the exact answer.
  Bypass bypass = Bypass::None;
  const RegisterClass *bypassOnlyFor = nullptr;

  /// The operand that determines this one, or -1: if that is the nth member of its class, this is
  /// the nth member of its own. With equal classes that is a tie (mac, vaddmac). It also binds lf
  /// and rf to pf, and a counter to its d or ds.
  int follows = -1;

  /// The bits of the slot that hold the operand's code, lowest first; 0 if it is not encoded.
  uint64_t fieldMask = 0;

  bool isRegister() const { return registerClass != nullptr; }
  bool isRead() const { return readCycle != 0; }
  bool isWritten() const { return writeCycle != 0; }
  bool isFixed() const { return isRegister() && registerClass->members.size() == 1; }
};

enum class Addressing : uint8_t {
  None,          ///< No pointer, or a FIFO access that has no offset.
  Indexed,       ///< [p, #i], [p, dj], [sp, #i]
  PostIncrement, ///< [p], #i and [p], m; [pf, lf, rf, m]
  Walk2D,        ///< [p], d
  Walk3D,        ///< [p], ds
};

/// st.s8 and st.s16 read a word and write it back.
enum class MemoryAccess : uint8_t { None, Load, Store, ReadModifyWrite };
enum class Control : uint8_t { None, Jump, ConditionalJump, Call, Return };
inline constexpr int kDelaySlots = 5;

/// One cycle in which an instruction needs a port that slots share.
struct PortUse {
  int port = 0;
  int cycle = 1;
  bool shared = false; ///< Shared uses conflict only with exclusive ones.
  int operand = -1;    ///< If set, the use holds only when that operand is in `onlyFor`.
  const RegisterClass *onlyFor = nullptr;
};

struct Form {
  int id = 0;
  std::string name;      ///< "vlda.2d.ups.2x cm, s, upssign1, [p], d"
  std::string mnemonic;  ///< "vlda.2d.ups.2x"
  std::string operation; ///< The mnemonic without its walk: "vlda.ups.2x".
  std::string syntax;    ///< The rest, with $ for each operand: "$, [$], #$".
  Slot slot = Slot::Nop;
  std::vector<Operand> operands;
  int explicitCount = 0; ///< How many operands the assembly shows.

  Addressing addressing = Addressing::None;
  MemoryAccess memory = MemoryAccess::None;
  int memoryBytes = 0;      ///< What one access moves; 64 for a FIFO.
  int firstMemoryCycle = 0; ///< These two differ only for ReadModifyWrite.
  int lastMemoryCycle = 0;
  Control control = Control::None;
  bool hasSideEffects = false; ///< Locks, streams, the cascade, events, done.
  std::vector<PortUse> ports;

  uint64_t opcode = 0;     ///< The slot's bits with every field zero.
  uint64_t opcodeMask = 0; ///< The bits that lie in no field.

  int delaySlots() const { return control == Control::None ? 0 : kDelaySlots; }
  bool isNop() const { return mnemonic.starts_with("nop"); }
  bool isLock() const { return mnemonic.starts_with("acq") || mnemonic.starts_with("rel"); }
  /// The index of the first operand with this role, or -1.
  int find(Role role) const;
};

/// All forms, indexed by id.
std::span<const Form> forms();

/// The forms that have this mnemonic.
std::span<const Form *const> formsOf(std::string_view mnemonic);

/// Finds a form by its name, in which a class may be narrowed to a smaller class or to a register:
/// "mov p, r", "movxm lc, #i", "lda dj, [p], #i", "vmov x, bm". Returns null if there is none.
const Form *findForm(std::string_view pattern);

/// The same for a form that must exist. Throws InputError otherwise.
const Form &getForm(std::string_view pattern);

} // namespace deploy::xdna::isa
