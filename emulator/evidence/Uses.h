// What a binary asks of the hardware, in words that are the same for our binaries and for others'.
#pragma once

#include "xdna/formats/Cdo.h"
#include "xdna/formats/InstructionStream.h"

#include <set>
#include <string>

namespace deploy::emulator {

/// Names such as "instruction: vlda x, [p], #i" and "stream: write to shim queue". Those of
/// RunResult::features are uses too.
using Uses = std::set<std::string>;

/// Each kind of operation, with the kind of register that it reaches.
Uses operationsOf(const xdna::Cdo &configuration);
Uses operationsOf(const xdna::InstructionStream &stream);

/// Every instruction form in the programs that these load, whether or not it runs. A program must
/// be one block write with nothing but bundles in it, as ours are. Throws InputError otherwise.
Uses instructionsOf(const xdna::Cdo &configuration);
Uses instructionsOf(const xdna::InstructionStream &stream);

/// The use that stands for an instruction form.
std::string instructionUse(std::string_view formName);

} // namespace deploy::emulator
