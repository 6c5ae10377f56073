// deploy-run BUNDLE --against emulator: the first place where silicon and emulator part.
#include "runtime/Drivers.h"
#include "runtime/Executor.h"
#include "runtime/commands/Commands.h"
#include "support/Text.h"

#include <algorithm>
#include <iostream>
#include <utility>

namespace deploy::run {
namespace {

using namespace runtime;

struct Difference {
  size_t first = 0;
  size_t count = 0;
};

/// Compares the bits of equally many elements.
Difference findDifference(std::span<const std::byte> left, std::span<const std::byte> right,
                          size_t elementBytes) {
  Difference difference;
  for (size_t offset = 0; offset < left.size(); offset += elementBytes)
    if (!std::ranges::equal(left.subspan(offset, elementBytes),
                            right.subspan(offset, elementBytes)) &&
        difference.count++ == 0)
      difference.first = offset / elementBytes;
  return difference;
}

std::string formatIndex(size_t flat, const Shape &shape) {
  return joinWithCommas(bundle::denseStrides(shape), [&](size_t stride) {
    return std::to_string(std::exchange(flat, flat % stride) / stride);
  });
}

bool sameTensor(const std::string &name, const Tensor &actual, const Tensor &emulated) {
  auto [first, count] =
      findDifference(actual.bytes(), emulated.bytes(), bundle::elementBytes(actual.type()));
  if (count == 0)
    return true;
  auto valueOf = [first](const Tensor &tensor) {
    return tensor.convert(ElementType::Float64).values<double>()[first];
  };
  std::cout << std::format(
      "  {}: {} of {} elements differ, relative L2 {:.3g}; the first, [{}], is "
      "{:g}, and {:g} on the emulator\n",
      quote(name), count, actual.size(), compare(name, actual, emulated).relativeL2,
      formatIndex(first, actual.shape()), valueOf(actual), valueOf(emulated));
  return false;
}

/// The tensors between layers lie in these buffers, so they hint at the layer that went wrong.
void printBufferDifferences(const Executor &actual, const Executor &emulated) {
  for (size_t index = 0; index < bundle::kBufferCount; ++index) {
    DeviceBuffer &buffer = *actual.deviceBuffers()[index];
    buffer.syncFromDevice(0, buffer.bytes().size());
    auto [first, count] = findDifference(
        std::as_bytes(buffer.bytes()), std::as_bytes(emulated.deviceBuffers()[index]->bytes()), 1);
    if (count != 0)
      std::cout << std::format("  the {} buffer: {} bytes differ, from offset {:#x}\n",
                               bundle::bufferName(bundle::BufferId(index)), count, first);
  }
}

} // namespace

bool agreesWithEmulator(const Options &options, const TensorMap &inputs) {
  bundle::Bundle bundle(options.bundle);
  std::shared_ptr<Driver> driver = openDriver(options.device, options.deviceOptions);
  Executor actual(bundle, driver), emulated(bundle, openEmulator({}));
  const bundle::Variant &variant = selectVariant(bundle.manifest(), inputs);
  TensorMap values = actual.initialValues(variant, inputs);
  RunStatistics actualTimes, emulatedTimes;

  std::cout << driver->name << " against the emulator:\n";
  for (size_t index = 0; index < variant.steps.size(); ++index) {
    const bundle::Step &step = variant.steps[index];
    TensorMap emulatedValues = values;
    actual.runStep(step, values, actualTimes);
    const auto *npuStep = std::get_if<bundle::NpuStep>(&step);
    if (!npuStep)
      continue;
    emulated.runStep(step, emulatedValues, emulatedTimes);
    bool same = true;
    for (const bundle::Binding &output : npuStep->outputs) {
      const std::string &name = output.tensor.name;
      same &= sameTensor(name, values.at(name), emulatedValues.at(name));
    }
    if (!same) {
      printBufferDifferences(actual, emulated);
      std::cout << std::format("  they part in step {} of {}\n", index + 1, variant.steps.size());
      return false;
    }
  }
  std::cout << std::format("  every dispatch gives the same bits; {:.3f} ms on {}, and the "
                           "emulator estimates {:.3f} ms\n",
                           actualTimes.deviceUs / 1000, driver->name,
                           emulatedTimes.deviceUs / 1000);
  return true;
}

} // namespace deploy::run
