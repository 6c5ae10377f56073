// The configuration data object (CDO): the register writes that set up the array for a design.
#pragma once

#include "xdna/formats/Operations.h"

#include <span>
#include <variant>

namespace deploy::xdna {

using CdoCommand = std::variant<Write, MaskWrite, BlockWrite>;

struct Cdo {
  std::vector<CdoCommand> commands;

  /// Appends a Write, or a MaskWrite if the write has a mask.
  void add(const RegisterWrite &write) { appendWrite(commands, write); }
  void add(std::span<const RegisterWrite> writes) {
    for (const RegisterWrite &write : writes)
      add(write);
  }
  bool operator==(const Cdo &) const = default;
};

std::vector<uint8_t> writeCdo(const Cdo &cdo);

/// Drops the no-ops. Throws InputError on anything malformed or unknown.
Cdo readCdo(std::span<const uint8_t> bytes);

} // namespace deploy::xdna
