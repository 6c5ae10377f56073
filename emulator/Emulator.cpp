// The life of an array: configured, run, left to itself between dispatches, and reset after a
// fault.
#include "emulator/Emulator.h"

#include "emulator/array/CommandProcessor.h"
#include "xdna/formats/Xclbin.h"

namespace deploy::emulator {
namespace {

void checkBuffersExist(const xdna::InstructionStream &stream, size_t buffers) {
  for (const xdna::StreamOperation &operation : stream.operations)
    if (const auto *patch = std::get_if<xdna::AddressPatch>(&operation);
        patch && patch->buffer >= buffers)
      throw InputError("the instruction stream uses buffer {} (counting from 0), but only {} given",
                       patch->buffer, buffers == 1 ? "1 was" : std::format("{} were", buffers));
}

} // namespace

struct Emulator::State {
  explicit State(const Options &options)
      : options(options), context(options.costs, options.jitterSeed) {}

  void configure() {
    healthy = false;
    array.reset();
    context.operation.reset();
    context.arrivedTokens = 0;
    context.dram.detach();
    array = std::make_unique<Array>(context);
    for (const xdna::CdoCommand &command : configuration.commands)
      std::visit([&](const auto &write) { array->apply(write); }, command);
    waitForLaunch();
    healthy = true;
  }

  /// The array does not stop between dispatches: cores and DMA run on until they wait for
  /// something.
  void waitForLaunch() {
    const auto cycles =
        static_cast<Cycle>(context.costs.toCycles(context.costs.launchMicroseconds));
    context.scheduler.runUntil(context.scheduler.now() + context.jitter.upTo(cycles));
  }

  Options options;
  Context context;
  xdna::Cdo configuration;
  std::unique_ptr<Array> array;
  /// The array is configured, and nothing has failed since.
  bool healthy = false;
};

Emulator::Emulator(Options options) : state(std::make_unique<State>(options)) {}
Emulator::Emulator(Emulator &&) noexcept = default;
Emulator &Emulator::operator=(Emulator &&) noexcept = default;
Emulator::~Emulator() = default;

void Emulator::load(std::span<const uint8_t> design) {
  state->configuration = xdna::readConfiguration(design);
  state->configure();
}

void Emulator::reconfigure() { state->configure(); }

RunResult Emulator::run(std::span<const uint8_t> stream,
                        std::span<const std::span<uint8_t>> buffers) {
  const xdna::InstructionStream operations = xdna::readInstructionStream(stream);
  checkBuffersExist(operations, buffers.size());
  if (!state->healthy)
    state->configure();

  state->healthy = false;
  state->context.dram.attach(buffers);
  RunResult result = CommandProcessor(state->context, state->array, state->options).run(operations);
  state->context.dram.detach();
  state->waitForLaunch();
  state->healthy = true;
  return result;
}

std::set<std::string> Emulator::executedForms() const {
  std::set<std::string> forms;
  if (state->array)
    for (const Tile &tile : state->array->tiles)
      if (tile.core)
        forms.merge(tile.core->core.executedForms());
  return forms;
}

} // namespace deploy::emulator
