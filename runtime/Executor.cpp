// Runs a variant's steps: CPU segments in ONNX Runtime, NPU segments through a driver.
#include "runtime/Executor.h"

#include "runtime/Convert.h"
#include "runtime/Drivers.h"
#include "runtime/Stopwatch.h"
#include "runtime/check/ManifestOptions.h"
#include "support/Interrupt.h"
#include "support/Suggest.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

namespace deploy::runtime {
namespace {

using namespace bundle;

template <typename Kind>
std::vector<const Kind *> stepsOfKind(const Manifest &manifest) {
  std::vector<const Kind *> steps;
  for (const Variant &variant : manifest.variants)
    for (const Step &step : variant.steps)
      if (const auto *kind = std::get_if<Kind>(&step))
        steps.push_back(kind);
  return steps;
}

const Tensor &valueNamed(const TensorMap &values, const std::string &name) {
  auto value = values.find(name);
  if (value == values.end())
    throw InputError("the bundle is damaged: no step gave the value {}", quote(name));
  return value->second;
}

bool holdsNan(const Tensor &tensor) {
  constexpr int32_t kMagnitude = 0x7FFFFFFF, kInfinity = 0x7F800000;
  const Tensor floats = tensor.convert(ElementType::Float32);
  // With no early exit, this becomes vector code.
  int32_t largest = 0;
  for (float value : floats.values<float>())
    largest = std::max(largest, std::bit_cast<int32_t>(value) & kMagnitude);
  return largest > kInfinity;
}

void checkIndices(const Binding &binding, const Tensor &tensor) {
  const Tensor integers = tensor.convert(ElementType::Int64);
  size_t place = 0;
  for (int64_t index : integers.values<int64_t>())
    if (int64_t size = binding.indexLimits[place++ % binding.indexLimits.size()];
        index >= size || (index < 0 && index + size < 0))
      throw InputError("{} has the index {} for an axis of size {}", quote(binding.tensor.name),
                       index, size);
}

std::string describeLayer(const Layer &layer) {
  return std::format("layer {} (ONNX nodes {})", quote(layer.name),
                     joinWithCommas(layer.nodes, quote));
}

/// A layer's operations end where it is known to be over, so they also start the next one.
std::string describeLayerAt(const Stream &stream, size_t operation) {
  auto layer = std::ranges::find_if(stream.layers, [&](const Layer &candidate) {
    return operation >= candidate.firstOperation &&
           operation - candidate.firstOperation < candidate.operationCount;
  });
  if (layer == stream.layers.end())
    return "";
  if (layer + 1 == stream.layers.end())
    return std::format("in {}: ", describeLayer(*layer));
  return std::format("in {} or at the start of {}: ", describeLayer(layer[0]),
                     describeLayer(layer[1]));
}

} // namespace

void checkInputNames(const std::vector<TensorInfo> &wanted, const TensorMap &inputs) {
  auto names = [&] { return joinWithCommas(wanted, [](auto &info) { return quote(info.name); }); };
  for (const auto &[name, tensor] : inputs)
    if (std::ranges::find(wanted, name, &TensorInfo::name) == wanted.end())
      throw InputError("the model has no input {}; its inputs are {}{}", quote(name), names(),
                       didYouMean(name, wanted, &TensorInfo::name));
  for (const TensorInfo &info : wanted)
    if (!inputs.contains(info.name))
      throw InputError("the input {} is missing; the model's inputs are {}", quote(info.name),
                       names());
}

const Variant &selectVariant(const Manifest &manifest, const TensorMap &inputs) {
  for (const std::string &pin : optionOf(manifest, "pins"))
    if (inputs.contains(pin.substr(0, pin.rfind('='))))
      throw InputError("the bundle was compiled with --pin {}, so it no longer has that input",
                       printable(pin));
  checkInputNames(manifest.variants.front().inputs, inputs);
  auto givenShape = [&](const TensorInfo &info) { return valueNamed(inputs, info.name).shape(); };
  auto fits = [&](const TensorInfo &info) { return givenShape(info) == info.shape; };
  for (const Variant &variant : manifest.variants)
    if (std::ranges::all_of(variant.inputs, fits))
      return variant;

  if (manifest.variants.size() == 1) {
    const TensorInfo &info = *std::ranges::find_if_not(manifest.variants.front().inputs, fits);
    throw InputError("the input {} has the shape {}, and the bundle was compiled for {}",
                     quote(info.name), formatShape(givenShape(info)), formatShape(info.shape));
  }
  auto describe = [](const Variant &variant, auto shapeOf) {
    return joinWithCommas(variant.inputs, [&](const TensorInfo &info) {
      return quote(info.name) + " " + formatShape(std::invoke(shapeOf, info));
    });
  };
  std::string choices;
  for (const Variant &variant : manifest.variants)
    choices += "\n  " + describe(variant, &TensorInfo::shape);
  throw InputError("the inputs are {}, and the bundle was compiled for these shapes:{}",
                   describe(manifest.variants.front(), givenShape), choices);
}

Executor::Executor(const Bundle &bundle, std::shared_ptr<Residence> residence)
    : residence(std::move(residence)) {
  loadConstants(bundle);
  loadCpuSteps(bundle);
  loadNpuSteps(bundle);
}

void Executor::loadConstants(const Bundle &bundle) {
  for (const Variant &variant : bundle.manifest().variants)
    for (const Constant &constant : variant.constants)
      if (!constants.contains(constant.file))
        constants[constant.file] = bundle.read(constant.file);
}

OnnxSession openCpuStep(const CpuStep &step, std::span<const uint8_t> model,
                        std::span<const uint8_t> data, const std::filesystem::path &folder) {
  // With no folder, ONNX Runtime would look for any further file in the current one.
  return {model,
          {.hasExactProducts = step.hasExactProducts,
           .dataFile = folder.empty() ? step.dataFile : "",
           .data = data,
           .dataFolder = folder.empty() ? "/dev/null" : folder}};
}

void Executor::loadCpuSteps(const Bundle &bundle) {
  std::map<std::string, Bytes> dataFiles = {{"", {}}};
  for (const CpuStep *step : stepsOfKind<CpuStep>(bundle.manifest())) {
    if (!dataFiles.contains(step->dataFile)) {
      // A file on disk is read only to check its digest.
      Bytes data = bundle.read(step->dataFile);
      dataFiles[step->dataFile] = bundle.folder().empty() ? std::move(data) : Bytes();
    }
    if (!cpuSessions.contains(step->file))
      cpuSessions.emplace(step->file, openCpuStep(*step, bundle.read(step->file),
                                                  dataFiles[step->dataFile], bundle.folder()));
  }
}

void Executor::loadNpuSteps(const Bundle &bundle) {
  std::vector<const NpuStep *> steps = stepsOfKind<NpuStep>(bundle.manifest());
  if (steps.empty())
    return;
  std::vector<Bytes> streams;
  for (const NpuStep *step : steps)
    for (const Stream &stream : step->streams)
      if (streamIndices.try_emplace(stream.file, streams.size()).second)
        streams.push_back(bundle.read(stream.file));
  for (const NpuStep *step : steps)
    for (const RunTimeScalar &scalar : step->scalars)
      for (const Patch &word : scalar.patches)
        if (word.stream && word.offsetBytes / sizeof word.base >=
                               streams[streamIndices.at(step->streams[*word.stream].file)].size() /
                                   sizeof word.base)
          throw InputError("{}: the bundle is damaged: a patch for {} lies outside its stream",
                           bundle.name(), quote(scalar.name));
  tenant = std::make_unique<Residence::Tenant>(*residence, bundle, std::move(streams));
  tenant->enter();
}

void Executor::resetState() {
  if (tenant)
    tenant->resetState();
}

void Executor::clearRows(const Binding &state, int64_t first, int64_t end) {
  const Shape &shape = state.tensor.shape;
  if (shape.size() != 3 || end > shape[1] || !tenant)
    throw InputError("the bundle is damaged: {} is no cache of its context",
                     quote(state.tensor.name));
  Binding rows = state;
  rows.tensor.shape = {1, end - first, shape[2]};
  const Tensor zeros(state.storage, rows.tensor.shape);
  for (int64_t matrix = 0; matrix < shape[0]; ++matrix) {
    rows.offsetBytes = state.offsetBytes + (matrix * state.strides[0] + first * state.strides[1]) *
                                               elementBytes(state.storage);
    write(rows, zeros);
  }
}

TensorMap Executor::initialValues(const Variant &variant, const TensorMap &inputs) const {
  TensorMap values;
  for (const TensorInfo &info : variant.inputs) {
    try {
      values[info.name] = valueNamed(inputs, info.name).convert(info.type);
    } catch (const InputError &error) {
      throw InputError("the input {}: {}", quote(info.name), error.what());
    }
  }
  for (const auto &[info, file] : variant.constants)
    values[info.name] = Tensor(info.type, info.shape, std::as_bytes(std::span(constants.at(file))));
  return values;
}

RunResult Executor::run(const Variant &variant, const TensorMap &inputs) {
  Stopwatch wall;
  RunResult result;
  result.statistics.isEstimate = residence->driver->estimatesTime;
  TensorMap values = initialValues(variant, inputs);
  for (const Step &step : variant.steps)
    runStep(step, values, result.statistics);
  for (const TensorInfo &info : variant.outputs) {
    auto alias = variant.aliases.find(info.name);
    const std::string &source = alias == variant.aliases.end() ? info.name : alias->second;
    Tensor output = valueNamed(values, source).convert(info.type);
    // The caller may change an output, and that must change no input or other output.
    bool isShared = source != info.name || inputs.contains(source);
    result.outputs[info.name] = isShared ? output.toHost() : output;
  }
  result.statistics.wallUs = wall.microseconds();
  return result;
}

void Executor::runStep(const Step &step, TensorMap &values, RunStatistics &statistics) {
  throwIfInterrupted();
  if (const auto *npuStep = std::get_if<NpuStep>(&step))
    return runOnNpu(*npuStep, values, statistics);
  Stopwatch stopwatch;
  for (auto &[name, tensor] : cpuSessions.at(std::get<CpuStep>(step).file).run(values))
    values[name] = std::move(tensor);
  statistics.cpuUs += stopwatch.microseconds();
}

void Executor::runOnNpu(const NpuStep &step, TensorMap &values, RunStatistics &statistics) {
  Stopwatch writing;
  tenant->enter();
  for (const RunTimeScalar &scalar : step.scalars)
    patch(step, scalar, valueNamed(values, scalar.name));
  for (const Binding &binding : step.inputs)
    write(binding, valueNamed(values, binding.tensor.name));
  statistics.hostUs += writing.microseconds();

  for (const Stream &stream : step.streams) {
    throwIfInterrupted();
    statistics.deviceUs += dispatch(stream);
    ++statistics.dispatches;
  }

  Stopwatch reading;
  for (const Binding &binding : step.outputs)
    values[binding.tensor.name] = read(binding);
  statistics.hostUs += reading.microseconds();
}

void Executor::patch(const NpuStep &step, const RunTimeScalar &scalar, const Tensor &tensor) {
  const Tensor integers = tensor.convert(ElementType::Int64);
  if (integers.size() != 1)
    throw InputError("{} has {} elements, and must have one", quote(scalar.name), integers.size());
  int64_t value = integers.values<int64_t>()[0];
  if (value < scalar.least || value > scalar.most)
    throw InputError("{} is {}, and the bundle was compiled for {} to {}", quote(scalar.name),
                     value, scalar.least, scalar.most);
  std::pair key(step.streams.empty() ? "" : step.streams.front().file, scalar.name);
  if (auto last = patched.extract(key); last && last.mapped() == value)
    return void(patched.insert(std::move(last)));
  for (const auto &[stream, offset, base, scale] : scalar.patches) {
    uint32_t word = base + scale * uint32_t(value);
    if (stream) {
      residence->context().rewrite(streamIndices.at(step.streams[*stream].file), offset, word);
    } else {
      std::memcpy(&buffer(BufferId::Constants).bytes()[offset], &word, sizeof word);
      buffer(BufferId::Constants).syncToDevice(offset, sizeof word);
    }
  }
  patched[key] = value;
}

double Executor::dispatch(const Stream &stream) {
  std::array<DeviceBuffer *, kBufferCount> arguments{};
  std::ranges::transform(residence->buffers(), arguments.begin(),
                         [](auto &owner) { return owner.get(); });
  try {
    return residence->context().dispatch(streamIndices.at(stream.file), arguments);
  } catch (const DispatchError &error) {
    throw DispatchError(
        std::format("{}: {}{}", residence->driver->name,
                    error.operation ? describeLayerAt(stream, *error.operation) : "", error.what()),
        error.operation, error.hung);
  } catch (const DeviceError &error) {
    throw DeviceError("{}: {}", residence->driver->name, error.what());
  }
}

void Executor::write(const Binding &binding, const Tensor &tensor) {
  const TensorInfo &info = binding.tensor;
  if (tensor.shape() != info.shape)
    throw InputError("{} has the shape {} in this run, and was compiled as {}", quote(info.name),
                     formatShape(tensor.shape()), formatShape(info.shape));
  if (binding.refusesNan && holdsNan(tensor))
    throw InputError("{} holds NaN, which the NPU's matrix products would turn into numbers",
                     quote(info.name));
  if (!binding.indexLimits.empty())
    checkIndices(binding, tensor);
  DeviceBuffer &target = buffer(binding.buffer);
  size_t extent = extentBytes(binding);
  // The device may have written between the elements, and a stale cache line would undo that.
  if (binding.buffer != BufferId::Inputs)
    target.syncFromDevice(binding.offsetBytes, extent);
  try {
    convertElements(info.shape, tensor.bytes().data(), {tensor.type(), denseStrides(info.shape)},
                    target.bytes().data() + binding.offsetBytes,
                    {binding.storage, binding.strides});
  } catch (const InputError &error) {
    throw InputError("the NPU keeps {} as {}, and {}", quote(info.name), typeName(binding.storage),
                     error.what());
  }
  target.syncToDevice(binding.offsetBytes, extent);
}

Tensor Executor::read(const Binding &binding) {
  const TensorInfo &info = binding.tensor;
  DeviceBuffer &source = buffer(binding.buffer);
  source.syncFromDevice(binding.offsetBytes, extentBytes(binding));
  Tensor tensor(info.type, info.shape);
  convertElements(info.shape, source.bytes().data() + binding.offsetBytes,
                  {binding.storage, binding.strides}, tensor.bytes().data(),
                  {info.type, denseStrides(info.shape)});
  return tensor;
}

} // namespace deploy::runtime
