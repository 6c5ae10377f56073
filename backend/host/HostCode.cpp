// Generates Model.h and Model.cpp from the manifest. The rest of host/ is copied from files/.
#include "backend/host/HostCode.h"

#include "backend/host/CppText.h"
#include "support/Text.h"

#include <algorithm>

namespace deploy::backend {
namespace {

using namespace bundle;
using Substitutions = std::map<std::string, std::string>;

const std::map<std::string_view, std::string_view> &templates() {
  static const std::map<std::string_view, std::string_view> files = {
#include "backend/host/Files.inc"
  };
  return files;
}

/// Replaces each @KEY@. What is put in is not searched again, since it holds the model's names.
std::string expand(std::string_view text, const Substitutions &values) {
  std::string result;
  for (size_t at; (at = text.find('@')) != text.npos;) {
    size_t end = text.find('@', at + 1);
    result += text.substr(0, at);
    result += values.at(std::string(text.substr(at + 1, end - at - 1)));
    text.remove_prefix(end + 1);
  }
  return result += text;
}

/// The type of an element in memory or in a file.
std::string storedType(ElementType type) {
  switch (type) {
  case ElementType::Float32:
    return "float";
  case ElementType::Float64:
    return "double";
  case ElementType::Float16:
    return "Float16";
  case ElementType::BFloat16:
    return "BFloat16";
  case ElementType::Bool:
    return "std::uint8_t";
  default:
    return std::format("std::{}_t", typeName(type));
  }
}

/// The type of an element as the user sees it.
std::string hostType(ElementType type) {
  return isFloat(type) && type != ElementType::Float64 ? "float" : storedType(type);
}

std::string braced(std::span<const int64_t> numbers) {
  return "{" + joinWithCommas(numbers, [](int64_t number) { return std::to_string(number); }) + "}";
}

/// The fields of `Inputs` or `Outputs`.
class Fields {
public:
  explicit Fields(const std::vector<TensorInfo> &tensors) : tensors(tensors) {
    Identifiers identifiers;
    for (const TensorInfo &tensor : tensors)
      names.try_emplace(tensor.name, identifiers.claim(tensor.name));
  }

  const std::string &operator[](const std::string &tensor) const { return names.at(tensor); }

  /// Inputs start as zeros of their shape.
  std::string declare(bool withShapes) const {
    std::string members, visits;
    std::set<std::string> seen;
    for (const auto &[name, type, shape] : tensors) {
      if (!seen.insert(name).second)
        continue;
      members += std::format("    Tensor<{}> {}{}; // {} {}\n", hostType(type), names.at(name),
                             withShapes ? "{Shape" + braced(shape) + "}" : "", typeName(type),
                             formatShape(shape));
      visits += std::format("      visit({}, this->{});\n", stringLiteral(name), names.at(name));
    }
    return std::format("{}\n    /// Calls `visit` with each tensor's name in the model, and the "
                       "tensor.\n    template <typename Visitor>\n"
                       "    void forEach([[maybe_unused]] Visitor visit) {{\n{}    }}",
                       members, visits);
  }

private:
  const std::vector<TensorInfo> &tensors;
  std::map<std::string, std::string> names;
};

std::string bufferArgument(BufferId id) {
  std::string name(bufferName(id));
  name.front() = static_cast<char>(std::toupper(name.front()));
  return "Npu::" + name;
}

std::string placeOf(const Binding &binding) {
  return std::format("{{{}, {}, {}}}", bufferArgument(binding.buffer), binding.offsetBytes,
                     braced(binding.strides));
}

/// The bodies of the constructor and of `run`, for a model that needs only XRT.
class XrtCode {
public:
  XrtCode(const Manifest &manifest, const Fields &inputs, const Fields &outputs)
      : inputs(inputs), outputs(outputs) {
    for (size_t index = 0; index < kBufferCount; ++index)
      addBuffer(BufferId(index), manifest.buffers[index]);
    for (const Variant &variant : manifest.variants)
      addVariant(variant);
  }

  std::string setUp, run;

private:
  void addBuffer(BufferId id, const Buffer &buffer) {
    setUp += std::format("  npu->allocate({}, {}{});\n", bufferArgument(id), buffer.bytes,
                         buffer.file.empty() ? "" : ", " + stringLiteral(buffer.file));
    for (const Fill &fill : buffer.fills)
      setUp += std::format("  npu->fill({}, {}, {}, {:#x});\n", bufferArgument(id),
                           fill.offsetBytes, fill.bytes, fill.pattern);
  }

  void addVariant(const Variant &variant) {
    values.clear();
    locals = {};
    std::string condition;
    for (const TensorInfo &input : variant.inputs) {
      values[input.name] = "inputs." + inputs[input.name];
      condition += std::format("{}{}.has({})", condition.empty() ? "" : " &&\n      ",
                               values[input.name], braced(input.shape));
    }
    run += std::format("  if ({}) {{\n", condition.empty() ? "true" : condition);
    for (const auto &[tensor, file] : variant.constants)
      run += std::format("    auto {} = npu->constant<{}, {}>({}, {});\n", define(tensor.name),
                         hostType(tensor.type), storedType(tensor.type), braced(tensor.shape),
                         stringLiteral(file));
    for (const Step &step : variant.steps)
      addStep(std::get<NpuStep>(step));
    run += "    Outputs outputs;\n";
    for (const TensorInfo &output : variant.outputs) {
      auto alias = variant.aliases.find(output.name);
      run += std::format("    outputs.{}.assign({});\n", outputs[output.name],
                         values.at(alias == variant.aliases.end() ? output.name : alias->second));
    }
    run += "    return outputs;\n  }\n";
  }

  void addStep(const NpuStep &step) {
    for (const Binding &input : step.inputs)
      run += std::format("    npu->write<{}>({}, {});\n", storedType(input.storage),
                         values.at(input.tensor.name), placeOf(input));
    for (const Stream &stream : step.streams) {
      if (streams.insert(stream.file).second)
        setUp += std::format("  npu->loadStream({});\n", stringLiteral(stream.file));
      run += std::format("    npu->dispatch({});\n", stringLiteral(stream.file));
    }
    for (const Binding &output : step.outputs)
      run += std::format("    auto {} = npu->read<{}, {}>({}, {});\n", define(output.tensor.name),
                         hostType(output.tensor.type), storedType(output.storage),
                         braced(output.tensor.shape), placeOf(output));
  }

  /// The prefix keeps a local variable from hiding one of the fixed names.
  const std::string &define(const std::string &value) {
    return values[value] = locals.claim("value " + value);
  }

  const Fields &inputs, &outputs;
  std::set<std::string> streams;
  /// The expression for each value of the current variant.
  std::map<std::string, std::string> values;
  Identifiers locals;
};

bool needsOnlyXrt(const Manifest &manifest) {
  return std::ranges::all_of(manifest.variants, [](const Variant &variant) {
    auto onNpu = [](const Step &step) {
      const auto *npu = std::get_if<NpuStep>(&step);
      return npu && npu->scalars.empty();
    };
    return !variant.steps.empty() && std::ranges::all_of(variant.steps, onNpu);
  });
}

} // namespace

void addHostCode(const Manifest &manifest, Files &files) {
  const Variant &first = manifest.variants.at(0);
  Fields inputs(first.inputs), outputs(first.outputs);
  Substitutions values = {{"NAMESPACE", Identifiers().claim(manifest.name + " npu")},
                          {"INPUTS", inputs.declare(true)},
                          {"OUTPUTS", outputs.declare(false)}};
  std::string_view kind = "runtime/";
  if (needsOnlyXrt(manifest)) {
    kind = "xrt/";
    XrtCode code(manifest, inputs, outputs);
    values["SET_UP"] = code.setUp;
    values["RUN"] = code.run;
  }
  for (const auto &[path, text] : templates()) {
    std::string_view name = path;
    if (name.starts_with(kind))
      name.remove_prefix(kind.size());
    if (name.find('/') != name.npos)
      continue;
    if (name.ends_with(".in"))
      name.remove_suffix(3);
    std::string contents = expand(text, values);
    files["host/" + std::string(name)].assign(contents.begin(), contents.end());
  }
}

} // namespace deploy::backend
