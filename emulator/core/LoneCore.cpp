// One core with only its own memory and no array around it, for testing and timing kernels.
#include "emulator/core/LoneCore.h"

#include "support/Error.h"

namespace deploy::emulator {
namespace {

void checkRange(uint32_t address, size_t bytes) {
  if (address + bytes > DataMemory::kBytes)
    throw InputError("{} bytes at {:#x} lie outside the data memory", bytes, address);
}

} // namespace

LoneCore::LoneCore(std::span<const uint8_t> program, PortCheck ports)
    : cache(ports), core("core", {.own = ownMemory.get()}, cache) {
  if (program.size() > Core::kProgramBytes)
    throw InputError("the program has {} bytes; a core holds {}", program.size(),
                     Core::kProgramBytes);
  core.writeProgram(0, program);
}

void LoneCore::writeBytes(uint32_t address, std::span<const std::byte> bytes) {
  checkRange(address, bytes.size());
  ownMemory->write(address, {reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size()});
}

void LoneCore::readBytes(uint32_t address, std::span<std::byte> bytes) const {
  checkRange(address, bytes.size());
  if (const auto undefined = ownMemory->firstUndefined(address, bytes.size()))
    throw DeviceError("the byte at {:#x} was never written, or depends on memory that was not",
                      *undefined);
  ownMemory->read(address, {reinterpret_cast<uint8_t *>(bytes.data()), bytes.size()});
}

Cycle LoneCore::run(Cycle limit) {
  core.reset();
  const Cycle start = core.now();
  for (;;) {
    const CoreRequest request = core.run(start + limit);
    if (request.kind == CoreRequest::Kind::Done)
      return core.now() - start;
    if (request.kind == CoreRequest::Kind::TimeLimit)
      throw DeviceError("core, program address {:#x}: still running after {} cycles",
                        request.programAddress, limit);
    core.complete(core.now(), onRequest(request));
  }
}

} // namespace deploy::emulator
