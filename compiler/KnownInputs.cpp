// The inputs whose values the compiler is given.

#include "compiler/KnownInputs.h"

#include "compiler/Options.h"
#include "frontend/Protos.h"
#include "runtime/check/TensorFiles.h"
#include "support/Text.h"

namespace deploy {

frontend::Tensor toFrontend(const runtime::Tensor &tensor) {
  return {static_cast<frontend::DataType>(tensor.type()),
          tensor.shape(),
          {reinterpret_cast<const char *>(tensor.bytes().data()), tensor.bytes().size()},
          std::make_shared<runtime::Tensor>(tensor)};
}

std::optional<std::vector<bundle::TensorInfo>> inputsOf(const frontend::Model &model) {
  std::vector<bundle::TensorInfo> inputs;
  for (const onnx::ValueInfoProto &input : model.proto.graph().input()) {
    auto type = bundle::typeFromOnnx(input.type().tensor_type().elem_type());
    if (!type)
      return std::nullopt;
    inputs.push_back({input.name(), *type});
  }
  return inputs;
}

static bundle::Shape shapeOfPinned(const onnx::ValueInfoProto &input,
                                   const CompileOptions &options) {
  if (auto given = options.shapes.find(input.name()); given != options.shapes.end())
    return given->second;
  if (std::optional<frontend::Shape> stated = frontend::staticShapeOf(input.type()))
    return *stated;
  int64_t count = std::ssize(options.pins.at(input.name()));
  int rank = input.type().tensor_type().shape().dim_size();
  if (rank > 1)
    throw InputError("--pin needs the shape of {}; give it with --shape", quote(input.name()));
  return rank == 0 && count == 1 ? bundle::Shape() : bundle::Shape{count};
}

KnownInputs KnownInputs::read(const frontend::Model &model, const CompileOptions &options) {
  KnownInputs known;
  std::optional<std::vector<bundle::TensorInfo>> inputs = inputsOf(model);
  // The frontend refuses such a model, and says why.
  if (!inputs)
    return known;
  for (const auto &[name, values] : options.pins) {
    auto found = std::ranges::find(*inputs, name, &bundle::TensorInfo::name);
    if (found == inputs->end())
      throw InputError("--pin names {}, but the model has no such input; it has {}", quote(name),
                       joinWithCommas(*inputs, [](const auto &one) { return quote(one.name); }));
    bundle::Shape shape =
        shapeOfPinned(model.proto.graph().input(int(found - inputs->begin())), options);
    frontend::checkedElementCount(shape, "input " + quote(name));
    known.pinned[name] = makePinned({name, found->type, shape}, values);
  }
  if (options.freeze.empty())
    return known;
  std::vector<runtime::NamedTensor> named = runtime::readTensorFiles(options.freeze);
  if (named.size() < inputs->size())
    std::erase_if(*inputs, [&](const auto &input) { return known.pinned.contains(input.name); });
  runtime::TensorMap arrays = matchTensors(named, *inputs, "input", runtime::Matching::Lenient);
  known.match = describeMatch(named, *inputs, "input", runtime::Matching::Lenient);
  for (const bundle::TensorInfo &input : *inputs)
    known.samples[input.name] = arrays.at(input.name).convert(input.type);
  return known;
}

frontend::ImportOptions KnownInputs::forImport(const CompileOptions &options) const {
  frontend::ImportOptions result = {options.dims, options.shapes, {}, options.cpu, options.npuOnly};
  for (const auto &[name, tensor] : samples)
    result.samples[name] = toFrontend(tensor);
  for (const auto &[name, tensor] : pinned)
    result.pins[name] = toFrontend(tensor);
  return result;
}

} // namespace deploy
