// The forms of deploy-run. Each returns the exit status, or throws InputError or DeviceError.
#pragma once

#include "runtime/Session.h"
#include "runtime/check/Compare.h"

namespace deploy::run {

namespace fs = std::filesystem;

/// A buffer of --raw: a file to read, or a number of bytes to write to a file.
struct RawBuffer {
  fs::path file;
  std::optional<size_t> outputBytes;
};

struct Options {
  std::string device;
  runtime::DeviceOptions deviceOptions;
  fs::path json;
  runtime::Tolerance tolerance;
  bool toleranceGiven = false;
  bool quiet = false;

  fs::path bundle;
  std::vector<fs::path> inputs;
  std::vector<fs::path> expected;
  fs::path outputs;
  uint64_t seed = 0;
  /// How many runs to time once the device is warm.
  std::optional<int> repeat;
  bool againstEmulator = false;
  bool profile = false;
  fs::path trace;

  std::vector<fs::path> testFolders;
  /// Passed on to deploy-compile.
  std::vector<std::string> compilerFlags;

  fs::path rawDesign;
  fs::path rawStream;
  std::vector<RawBuffer> rawBuffers;
};

ExitStatus runBundle(const Options &options);
ExitStatus runTestFolders(const Options &options);
ExitStatus runRaw(const Options &options);
ExitStatus runDoctor();

/// Prints where the emulator's estimate of each dispatch goes, and writes the trace if there is
/// one.
void profileBundle(const Options &options);

/// Runs the bundle step by step on the chosen device and on the emulator, prints where they first
/// differ, and returns whether they gave the same bits.
bool agreesWithEmulator(const Options &options, const runtime::TensorMap &inputs);

} // namespace deploy::run
