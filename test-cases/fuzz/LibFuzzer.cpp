// libFuzzer's entry points. The program fuzz-NAME runs the target NAME, and with the argument
// --write-seeds=FOLDER first puts that target's seeds there.
#include "support/Error.h"
#include "support/File.h"
#include "test-cases/fuzz/Target.h"

#include <algorithm>

using namespace deploy;

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

/// One mutation in this many keeps its wrong checksums.
constexpr unsigned kUnrepairedShare = 16;

static fuzz::Target target;

static fuzz::Target targetOf(const std::filesystem::path &program) {
  for (const fuzz::Target &candidate : fuzz::allTargets())
    if (program.filename() == std::format("fuzz-{}", candidate.name))
      return candidate;
  throw InputError("{} is named after no target", program.string());
}

// libFuzzer passes over arguments that start with two dashes.
extern "C" int LLVMFuzzerInitialize(const int *argc, char ***argv) {
  constexpr std::string_view kWriteSeeds = "--write-seeds=";
  target = targetOf(**argv);
  fuzz::emulatedShare = 32;
  for (std::string_view argument : std::span(*argv, *argc))
    if (argument.starts_with(kWriteSeeds))
      for (int index = 0; const fuzz::Bytes &seed : target.seeds())
        writeFile(std::format("{}/seed-{}", argument.substr(kWriteSeeds.size()), index++), seed);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  size = LLVMFuzzerMutate(data, size, maxSize);
  if (seed % kUnrepairedShare != 0)
    target.repair({data, size});
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  target.accepts({data, size});
  return 0;
}
