// The rules that a manifest keeps, so that the runtime can trust its offsets and names.
#include "bundle/Manifest.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace deploy::bundle {
namespace {

constexpr uint64_t kMaxBufferBytes = uint64_t{1} << 36;

bool staysWithinBundle(std::string_view name) {
  auto isOrdinary = [](auto range) {
    std::string_view part(range.begin(), range.end());
    return !part.empty() && part != "." && part != ".." && part.find('\0') == part.npos;
  };
  return !name.empty() && std::ranges::all_of(std::views::split(name, '/'), isOrdinary);
}

bool fits(uint64_t offset, uint64_t bytes, const Buffer &buffer) {
  return offset <= buffer.bytes && bytes <= buffer.bytes - offset;
}

void validateFile(const Manifest &manifest, const std::string &name) {
  if (!staysWithinBundle(name))
    throw InputError("the file name {} points outside the bundle", quote(name));
  if (!manifest.sha256.contains(name))
    throw InputError("the file {} has no digest", quote(name));
}

void validateBuffer(const Manifest &manifest, BufferId id) {
  const Buffer &buffer = manifest.buffer(id);
  if (buffer.bytes > kMaxBufferBytes)
    throw InputError("the {} buffer has {} bytes; the limit is {}", bufferName(id), buffer.bytes,
                     kMaxBufferBytes);
  if (!buffer.file.empty())
    validateFile(manifest, buffer.file);
  if (!buffer.pieces.empty() &&
      (buffer.pieces.front() != 0 || !std::ranges::is_sorted(buffer.pieces) ||
       buffer.pieces.back() > buffer.bytes))
    throw InputError("the pieces of the {} buffer do not divide it", bufferName(id));
  for (const Fill &fill : buffer.fills)
    if (!fits(fill.offsetBytes, fill.bytes, buffer))
      throw InputError("a fill of {} bytes at {} lies outside the {} buffer", fill.bytes,
                       fill.offsetBytes, bufferName(id));
}

/// Walks a variant's steps in order, keeping the set of values that exist so far.
class VariantValidator {
public:
  explicit VariantValidator(const Manifest &manifest) : manifest(manifest) {}

  void validate(const Variant &variant) {
    for (const TensorInfo &input : variant.inputs)
      define(input);
    for (const Constant &constant : variant.constants) {
      validateFile(manifest, constant.file);
      define(constant.tensor);
    }
    for (const Binding &binding : variant.state)
      validate(binding);
    for (const Step &step : variant.steps)
      std::visit([this](const auto &kind) { validate(kind); }, step);
    for (const TensorInfo &output : variant.outputs) {
      auto alias = variant.aliases.find(output.name);
      use(alias == variant.aliases.end() ? output.name : alias->second);
    }
  }

private:
  void validate(const CpuStep &step) {
    validateFile(manifest, step.file);
    if (!step.dataFile.empty())
      validateFile(manifest, step.dataFile);
    for (const std::string &name : step.inputs)
      use(name);
    defined.insert(step.outputs.begin(), step.outputs.end());
  }

  void validate(const NpuStep &step) {
    validateFile(manifest, kXclbinFile);
    for (const Stream &stream : step.streams)
      validateFile(manifest, stream.file);
    for (const Binding &binding : step.inputs) {
      validate(binding);
      use(binding.tensor.name);
    }
    for (const RunTimeScalar &scalar : step.scalars) {
      use(scalar.name);
      for (const Patch &patch : scalar.patches)
        if (patch.offsetBytes % sizeof patch.base != 0 ||
            (patch.stream ? *patch.stream >= step.streams.size()
                          : !fits(patch.offsetBytes, sizeof patch.base,
                                  manifest.buffer(BufferId::Constants))))
          throw InputError("a patch for {} is no word of the step's streams or of the constants",
                           quote(scalar.name));
    }
    for (const Binding &binding : step.outputs) {
      validate(binding);
      define(binding.tensor);
    }
  }

  void validate(const Binding &binding) const {
    std::string name = quote(binding.tensor.name);
    if (binding.offsetBytes % elementBytes(binding.storage) != 0)
      throw InputError("the offset {} of {} is no multiple of its element size",
                       binding.offsetBytes, name);
    if (!fits(binding.offsetBytes, extentBytes(binding), manifest.buffer(binding.buffer)))
      throw InputError("{} lies outside the {} buffer", name, bufferName(binding.buffer));
  }

  void define(const TensorInfo &tensor) {
    if (elementCount(tensor.shape) * elementBytes(tensor.type) > kMaxBufferBytes)
      throw InputError("{} is too large: {}", quote(tensor.name), formatShape(tensor.shape));
    defined.insert(tensor.name);
  }

  void use(const std::string &name) const {
    if (!defined.contains(name))
      throw InputError("the value {} is used, but no earlier step gives it", quote(name));
  }

  const Manifest &manifest;
  std::set<std::string> defined;
};

void validateRange(const SizeRange &range, const Variant &variant) {
  constexpr int64_t kLargestSize = 1 << 20;
  auto size = variant.dims.find(range.name);
  auto agree = [&](const auto &axesByName, const std::vector<TensorInfo> &tensors) {
    return std::ranges::all_of(axesByName, [&](const auto &entry) {
      auto tensor = std::ranges::find(tensors, entry.first, &TensorInfo::name);
      return tensor != tensors.end() && !entry.second.empty() &&
             (!range.splits || entry.second.size() == 1) &&
             std::ranges::all_of(entry.second, [&](int64_t axis) {
               return axis >= 0 && axis < std::ssize(tensor->shape) &&
                      (tensor->shape[axis] == size->second || tensor->shape[axis] == kUnknownSize);
             });
    });
  };
  if (range.least < 1 || range.most > kLargestSize || range.inputAxes.empty() ||
      size == variant.dims.end() || size->second < 1 || !agree(range.inputAxes, variant.inputs) ||
      !agree(range.outputAxes, variant.outputs) ||
      (range.splits && range.outputAxes.size() != variant.outputs.size()))
    throw InputError("the range of {} does not suit the variants", quote(range.name));
}

void validateDecoding(const Manifest &manifest) {
  std::span steps =
      std::span(manifest.variants).first(manifest.variants.size() - manifest.decoding->hasEncoder);
  int64_t least = 1;
  for (const Variant &step : steps) {
    auto tokens = std::ranges::find(step.inputs, kTokensInput, &TensorInfo::name);
    if (tokens == step.inputs.end() || tokens->shape.size() != 2 || tokens->shape[1] < least ||
        tokens->shape[1] > (least == 1 ? 1 : manifest.decoding->context))
      throw InputError("a decoder's steps must take ever more tokens, from 1 up to its context");
    least = tokens->shape[1] + 1;
  }
  if (steps.empty() || steps.front().outputs.size() != 1 || manifest.decoding->context < 1 ||
      elementCount(steps.front().outputs.front().shape) == 0)
    throw InputError("a decoder needs a context, and a first step that gives logits");
}

} // namespace

std::string_view bufferName(BufferId id) {
  constexpr std::array kNames{"inputs", "outputs", "constants", "scratch", "state"};
  return kNames.at(static_cast<size_t>(id));
}

std::string_view deviceName(NodeDevice device) {
  constexpr std::array kNames{"npu", "cpu", "folded"};
  return kNames.at(static_cast<size_t>(device));
}

uint64_t extentBytes(const Binding &binding) {
  const Shape &shape = binding.tensor.shape;
  if (binding.strides.size() != shape.size())
    throw InputError("{} has {} strides for {} dimensions", quote(binding.tensor.name),
                     binding.strides.size(), shape.size());
  if (elementCount(shape) == 0)
    return 0;
  uint64_t last = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    auto stride = static_cast<uint64_t>(binding.strides[axis]);
    if (stride > kMaxBufferBytes / std::max<uint64_t>(shape[axis] - 1, 1))
      throw InputError("{} has the stride {}, which no buffer can hold", quote(binding.tensor.name),
                       binding.strides[axis]);
    last += stride * (shape[axis] - 1);
  }
  return (last + 1) * elementBytes(binding.storage);
}

double estimateUsOf(const Variant &variant) {
  double estimateUs = 0;
  for (const Step &step : variant.steps)
    if (const auto *npuStep = std::get_if<NpuStep>(&step))
      for (const Stream &stream : npuStep->streams)
        for (const Layer &layer : stream.layers)
          estimateUs += layer.estimateUs;
  return estimateUs;
}

void validate(const Manifest &manifest) {
  for (const std::string &name : std::views::keys(manifest.sha256))
    validateFile(manifest, name);
  for (size_t index = 0; index < kBufferCount; ++index)
    validateBuffer(manifest, static_cast<BufferId>(index));
  if (manifest.variants.empty())
    throw InputError("the manifest has no variant");
  for (const Variant &variant : manifest.variants)
    VariantValidator(manifest).validate(variant);
  for (const SizeRange &range : manifest.ranges)
    for (const Variant &variant : manifest.variants)
      validateRange(range, variant);
  if (std::ranges::count(manifest.ranges, true, &SizeRange::splits) > 1)
    throw InputError("more than one range splits");
  if (manifest.decoding)
    validateDecoding(manifest);
}

} // namespace deploy::bundle
