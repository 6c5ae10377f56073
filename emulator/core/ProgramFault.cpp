// How the parts of a core report what a program must not do.
#include "emulator/core/ProgramFault.h"

namespace deploy::emulator {

void throwProgramFault(std::optional<uint32_t> address, std::string_view format,
                       std::format_args arguments) {
  throw ProgramFault{std::vformat(format, arguments), address};
}

} // namespace deploy::emulator
