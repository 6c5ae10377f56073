// The registers of an AIE2P core, the storage that they share, and the classes that operands take.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deploy::xdna::isa {

/// A unit is a register that has no parts: r3, wl0, el0, bmll0, crrnd. Two registers overlap
/// exactly if they share a unit. Units come first among the registers, so a unit's id is also the
/// id of the register that consists of it alone.
using UnitId = uint16_t;
using RegisterId = uint16_t;
inline constexpr int kUnitCount = 207;
using UnitSet = std::bitset<kUnitCount>;

/// Registers come in numbered families:
///
///   units     r p m dn dj dc s   wl wh   el eh   ql qh   bmll bmlh bmhl bmhh   lfl lfh
///   l   = r, r (written r1:r0)   d  = m, dn, dj, dc         ds  = dN, dN+4 (written dN)
///   x   = wl, wh                 y  = x, x                  e   = el, eh
///   ex  = x, e                   ey = ex, ex                q   = ql, qh
///   qx  = x, q                   qy = qx, qx                qex = x, e, q      qey = qex, qex
///   cml = bmll, bmlh             cmh = bmhl, bmhh           dm  = cml, cmh     lf  = lfl, lfh
///
/// Every other register is a family of its own with index 0, named in lower case: sp, lr, ls, le,
/// lc, core_id, sfl, sfh, sf (= sfl, sfh), lfe, crrnd, crsat, srcarry, vaddsign0 and so on.
struct Register {
  RegisterId id = 0;
  std::string name;     ///< Family and index: "x3", "l8", "ds1", "lr".
  std::string spelling; ///< In assembly: "x3", "r17:r16", "d1", "lr".
  std::string family;
  int index = 0;
  int bits = 0;
  std::vector<RegisterId> parts; ///< As listed above; empty for a unit.
  std::vector<UnitId> units;     ///< The parts' units, in that order.
  UnitSet unitSet;

  bool overlaps(const Register &other) const { return (unitSet & other.unitSet).any(); }
};

/// The registers that an operand may name, and how an instruction encodes them. There is a class
/// for each family and for each single register, with the same name, and there are these:
///
///   w = wl, wh     bm = the quarters of dm0-4     bm4 = those of dm0-3     cm = cml, cmh
///   rh = r16-31    pf = p0, p1    rf = r24, r25   dcl = dc0-3    dch = dc4-7
///   fifo = lfl, lfh, lfe, sfl, sfh                cr = the control registers that movx writes
///
/// The unions that moves, loads and stores take are in table/Registers.isa.
struct RegisterClass {
  std::string name;
  std::vector<RegisterId> members;
  std::vector<int16_t> codeOf; ///< By register id; -1 for a register outside the class.
  std::vector<int16_t> byCode; ///< The inverse; -1 for a code that names no register.

  bool contains(RegisterId id) const { return codeOf[id] >= 0; }
  bool contains(const RegisterClass &other) const;
};

/// All registers, indexed by id.
std::span<const Register> registers();

/// Takes a name or a spelling; "d1" is the 2-D register. Returns null if there is none.
const Register *findRegister(std::string_view name);
const RegisterClass *findRegisterClass(std::string_view name);

/// The same for names that must exist. They throw InputError otherwise.
const Register &getRegister(std::string_view name);
const RegisterClass &getRegisterClass(std::string_view name);

} // namespace deploy::xdna::isa
