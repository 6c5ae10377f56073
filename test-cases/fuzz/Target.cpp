// What the targets share.
#include "test-cases/fuzz/Target.h"

#include "support/Error.h"
#include "support/File.h"

namespace deploy::fuzz {

bool Target::accepts(std::span<const uint8_t> file) const try {
  parse(file);
  return true;
} catch (const Error &) {
  return false;
}

std::vector<Target> allTargets() {
  return {xclbinTarget(),   pdiTarget(), cdoTarget(),     streamTarget(),
          coreCodeTarget(), npzTarget(), manifestTarget()};
}

void require(bool holds, const char *property) {
  if (!holds)
    throw std::logic_error(std::format("it does not hold that {}", property));
}

Bytes releasedFile(std::string_view name) {
  return readFile(std::filesystem::path(RELEASED_FOLDER) / name);
}

} // namespace deploy::fuzz
