// deploy-run --raw: any design and stream, on buffers from files.
#include "runtime/Drivers.h"
#include "runtime/Stopwatch.h"
#include "runtime/check/Check.h"
#include "runtime/cli/StatusLine.h"
#include "runtime/commands/Report.h"
#include "support/File.h"
#include "xdna/formats/Xclbin.h"

#include <algorithm>
#include <iostream>

namespace deploy::run {

using namespace runtime;

static std::unique_ptr<DeviceBuffer> makeBuffer(Driver &driver, const RawBuffer &argument) {
  constexpr size_t kMaxOutputBytes = size_t{1} << 32;
  if (argument.outputBytes > kMaxOutputBytes)
    throw InputError("--out asks for {} bytes; the limit is {}", *argument.outputBytes,
                     kMaxOutputBytes);
  Bytes contents = argument.outputBytes ? Bytes(*argument.outputBytes) : readFile(argument.file);
  std::unique_ptr<DeviceBuffer> buffer = driver.allocate(contents.size());
  std::ranges::copy(contents, buffer->bytes().begin());
  buffer->syncToDevice(0, contents.size());
  return buffer;
}

ExitStatus runRaw(const Options &options) {
  std::shared_ptr<Driver> driver = openDriver(options.device, options.deviceOptions);
  printDevice(driver->name);
  bool emulated = driver->name == kEmulatorName;
  Bytes configuration = readFile(options.rawDesign);
  // Parsed here so that a bad file is bad input on every device, and never reaches an NPU.
  xdna::readConfiguration(configuration);
  if (!emulated && !xdna::isXclbin(configuration))
    configuration = xdna::writeXclbin(configuration);
  std::unique_ptr<Design> design = driver->load(configuration, {readFile(options.rawStream)});

  std::vector<std::unique_ptr<DeviceBuffer>> buffers;
  std::vector<DeviceBuffer *> arguments;
  arguments.reserve(options.rawBuffers.size());
  for (const RawBuffer &argument : options.rawBuffers)
    arguments.push_back(buffers.emplace_back(makeBuffer(*driver, argument)).get());

  Stopwatch wall;
  double deviceUs = cli::whileShowing("running on " + driver->name, !options.quiet,
                                      [&] { return design->dispatch(0, arguments); });
  RunStatistics statistics = {
      .dispatches = 1, .deviceUs = deviceUs, .isEstimate = driver->estimatesTime};
  statistics.wallUs = wall.microseconds();

  for (size_t index = 0; index < buffers.size(); ++index) {
    if (std::optional<size_t> bytes = options.rawBuffers[index].outputBytes) {
      buffers[index]->syncFromDevice(0, *bytes);
      writeFile(options.rawBuffers[index].file, buffers[index]->bytes());
    }
  }
  if (!options.quiet)
    std::cout << describeRun(statistics) << "\n";
  writeJson(options, driver->name, statistics);
  return kSuccess;
}

} // namespace deploy::run
