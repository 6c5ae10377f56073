// Pairs of an input and an output that stay on the device between runs, such as a key-value cache.

#include "compiler/State.h"

#include "midend/Passes.h"
#include "support/Error.h"
#include "support/Suggest.h"

using namespace deploy;
using namespace deploy::bundle;

namespace {

std::string_view nameOf(const std::string &name) { return name; }
std::string_view nameOf(const TensorInfo &tensor) { return tensor.name; }
std::string_view nameOf(const Binding &binding) { return binding.tensor.name; }

template <typename Named>
std::optional<size_t> indexOf(const std::vector<Named> &list, const std::string &name) {
  auto found = llvm::find_if(list, [&](const Named &entry) { return nameOf(entry) == name; });
  return found == list.end() ? std::nullopt : std::optional<size_t>(found - list.begin());
}

template <typename Named>
void remove(std::vector<Named> &list, const std::string &name) {
  std::erase_if(list, [&](const Named &entry) { return nameOf(entry) == name; });
}

const TensorInfo &find(const std::vector<TensorInfo> &tensors, std::string_view kind,
                       const std::string &name) {
  if (std::optional<size_t> index = indexOf(tensors, name))
    return tensors[*index];
  throw InputError("--state names the {0} {1}, but the model's {0}s are {2}{3}", kind, quote(name),
                   joinWithCommas(tensors, [](const TensorInfo &info) { return quote(info.name); }),
                   didYouMean(name, tensors, &TensorInfo::name));
}

void checkTypes(const std::vector<Variant> &variants, const std::string &input,
                const std::string &output) {
  const TensorInfo &first = find(variants.front().inputs, "input", input);
  for (const Variant &variant : variants)
    for (const TensorInfo &other :
         {find(variant.inputs, "input", input), find(variant.outputs, "output", output)})
      if (other.shape != first.shape || other.type != first.type)
        throw InputError("state keeps one type and shape, but {} is {} {} and {} is {} {}",
                         quote(input), typeName(first.type), formatShape(first.shape),
                         quote(other.name), typeName(other.type), formatShape(other.shape));
}

size_t countReaders(const Variant &variant, const std::string &name) {
  size_t steps = llvm::count_if(variant.steps, [&](const Step &step) {
    return std::visit([&](const auto &kind) { return indexOf(kind.inputs, name).has_value(); },
                      step);
  });
  return steps + llvm::count(llvm::make_second_range(variant.aliases), name);
}

} // namespace

void deploy::markState(mlir::ModuleOp module, const std::vector<Variant> &variants,
                       const StatePairs &pairs) {
  for (auto [number, pair] : llvm::enumerate(pairs)) {
    const auto &[input, output] = pair;
    checkTypes(variants, input, output);
    auto attribute = mlir::Builder(module).getI64IntegerAttr(int64_t(number));
    auto function = module.getOps<mlir::func::FuncOp>().begin();
    for (const Variant &variant : variants) {
      bool isMarked = false;
      for (const Step &step : variant.steps) {
        const auto *npu = std::get_if<NpuStep>(&step);
        if (!npu)
          continue;
        mlir::func::FuncOp segment = *function++;
        std::optional<size_t> argument = indexOf(npu->inputs, input);
        std::optional<size_t> result = indexOf(npu->outputs, output);
        if (!argument || !result || segment.getResultAttr(*result, array::kStateAttribute))
          continue;
        segment.setArgAttr(*argument, array::kStateAttribute, attribute);
        segment.setResultAttr(*result, array::kStateAttribute, attribute);
        isMarked = true;
      }
      if (!isMarked || countReaders(variant, input) != 1 || countReaders(variant, output) != 0)
        throw InputError("{} and {} cannot stay on the device: one NPU segment must read the first "
                         "and compute the second, and nothing else may use either",
                         quote(input), quote(output));
    }
  }
}

void deploy::markDecoderState(mlir::ModuleOp module, const std::vector<Variant> &variants,
                              const StatePairs &pairs) {
  auto function = module.getOps<mlir::func::FuncOp>().begin();
  for (const Variant &variant : variants) {
    for (const Step &step : variant.steps) {
      const auto *cpu = std::get_if<CpuStep>(&step);
      mlir::func::FuncOp segment = cpu ? nullptr : *function++;
      for (auto [number, pair] : llvm::enumerate(pairs)) {
        auto [argument, result] = std::visit(
            [&](const auto &kind) {
              return std::pair(indexOf(kind.inputs, pair.first),
                               indexOf(kind.outputs, pair.second));
            },
            step);
        if (cpu && (argument || result))
          throw InputError("--context keeps {} on the NPU, but a node that uses it runs on the CPU",
                           quote(pair.first));
        auto attribute = mlir::Builder(module).getI64IntegerAttr(int64_t(number));
        if (argument)
          segment.setArgAttr(*argument, array::kStateAttribute, attribute);
        if (result)
          segment.setResultAttr(*result, array::kStateAttribute, attribute);
      }
    }
  }
}

void deploy::hideState(std::vector<Variant> &variants, const StatePairs &pairs) {
  for (Variant &variant : variants) {
    for (const auto &[input, output] : pairs) {
      remove(variant.inputs, input);
      remove(variant.outputs, output);
      for (Step &step : variant.steps) {
        auto *npu = std::get_if<NpuStep>(&step);
        if (!npu)
          continue;
        if (std::optional<size_t> index = indexOf(npu->inputs, input))
          variant.state.push_back(npu->inputs[*index]);
        remove(npu->inputs, input);
        remove(npu->outputs, output);
      }
    }
  }
}

std::vector<std::string> deploy::describeState(const StatePairs &pairs) {
  std::vector<std::string> arguments;
  for (const auto &[input, output] : pairs)
    arguments.push_back(std::format("{}={}", input, output));
  return arguments;
}
