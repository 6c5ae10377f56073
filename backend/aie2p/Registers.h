// Registers as the allocator sees them: files, webs that await a register, and pressure.
#pragma once

#include "backend/aie2p/Signature.h"

#include <array>

namespace deploy::aie2p {

/// The groups within which registers compete. State is what is never allocated.
enum class File : uint8_t { Scalar, Pointer, Walk, Shift, Vector, Accumulator, Fifo, State };
constexpr int kFileCount = 8;

template <typename T>
struct PerFile : std::array<T, kFileCount> {
  T &operator[](File file) { return this->at(size_t(file)); }
  const T &operator[](File file) const { return this->at(size_t(file)); }
};

File fileOf(isa::RegisterId id);
llvm::StringRef fileName(File file);
/// How many registers of its widest common kind the file has: 12 x, 5 dm.
int fileSize(File file);

/// The register that consists of these units of another, if there is one.
std::optional<isa::RegisterId> subRegister(isa::RegisterId whole, int firstUnit, int unitCount);

/// Values that must share one register or its parts: a tuple and its parts, both sides of a tie,
/// all that a loop carries in one place. The units of a function's webs are numbered in a row.
struct Web {
  llvm::SmallVector<isa::RegisterId, 12> allowed;
  int firstUnit = 0;

  int unitCount() const { return int(isa::registers()[allowed.front()].units.size()); }
  File file() const { return fileOf(allowed.front()); }
};

/// Appends a web and numbers its units. Returns its index.
int addWeb(std::vector<Web> &webs, llvm::ArrayRef<isa::RegisterId> allowed);
int countUnits(llvm::ArrayRef<Web> webs);

/// A register within a web.
struct Place {
  int web = -1;
  int offset = 0; ///< In units.
  int unitCount = 0;

  bool operator==(const Place &) const = default;
};

/// The sets of physical units that webs are confined to. At no time may more units that are
/// confined to a set hold a value than its limit allows.
struct PressureSets {
  struct Set {
    File file;
    int limit = 0;
    bool isFixedRole = false; ///< Only a few registers of the file, such as r16 or r16-31.
  };

  /// Withholding registers from a file leaves room for the gaps that colouring cannot avoid.
  PressureSets(llvm::ArrayRef<Web> webs, const PerFile<int> &withheld);

  std::vector<Set> sets;
  std::vector<llvm::SmallVector<int, 4>> ofUnit;
};

} // namespace deploy::aie2p
