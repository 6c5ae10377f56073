// The instruction stream (a "transaction") that the command processor runs for each dispatch.
#pragma once

#include "xdna/array/Costs.h"
#include "xdna/formats/Operations.h"

#include <span>
#include <string>
#include <variant>

namespace deploy::xdna {

using StreamOperation =
    std::variant<Write, MaskWrite, BlockWrite, MaskPoll, WaitToken, AddressPatch, LoadPdi>;

struct InstructionStream {
  std::vector<StreamOperation> operations;
  int columns = kColumns;

  /// Appends a Write, or a MaskWrite if the write has a mask.
  void add(const RegisterWrite &write) { appendWrite(operations, write); }
  bool operator==(const InstructionStream &) const = default;
};

std::vector<uint8_t> writeInstructionStream(const InstructionStream &stream);

/// Throws InputError on anything malformed or unknown, and on a stream for another chip.
InstructionStream readInstructionStream(std::span<const uint8_t> bytes);

/// One line, with registers named and descriptors and tasks decoded.
std::string toString(const StreamOperation &operation);

/// One numbered line for each operation.
std::string toString(const InstructionStream &stream);

/// What an operation takes of the command processor's time, if it has nothing to wait for.
double microsecondsOf(const StreamOperation &operation, const Costs &costs);

} // namespace deploy::xdna
