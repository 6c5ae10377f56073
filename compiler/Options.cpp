// The compiler's options as text.

#include "compiler/Options.h"

#include "compiler/State.h"
#include "runtime/check/ManifestOptions.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"

namespace deploy {
namespace {

using llvm::StringRef;
using Sizes = std::vector<int64_t>;

/// In the order of Precision.
constexpr std::array kPrecisionNames = {"default", "high", "fast"};

/// Nothing unless all are whole numbers of 0 or more.
std::optional<Sizes> toSizes(StringRef text, const char *separators) {
  Sizes sizes;
  for (bool more = true; more;) {
    size_t end = text.find_first_of(separators);
    if (text.take_front(end).trim().getAsInteger(10, sizes.emplace_back()) || sizes.back() < 0)
      return std::nullopt;
    more = end != StringRef::npos;
    text = text.substr(end + 1);
  }
  return sizes;
}

[[noreturn]] void refuse(std::string_view flag, std::string_view example, StringRef argument) {
  throw InputError("{} takes a name and sizes, as in {} {}, not {}", flag, flag, example,
                   quote(argument));
}

template <typename Value>
void add(std::string_view flag, StringRef name, const Value &value,
         std::map<std::string, Value> &values) {
  if (values.emplace(name, value).first->second != value)
    throw InputError("{} is given twice for {}, with different {}", flag, quote(name),
                     flag == "--pin" ? "values" : "sizes");
}

/// `name=1x3` or `name=32,128` for each entry, as on the command line.
template <typename Number>
std::vector<std::string> toArguments(const std::map<std::string, std::vector<Number>> &lists,
                                     StringRef separator) {
  auto print = [](Number number) { return std::format("{}", number); };
  std::vector<std::string> arguments;
  arguments.reserve(lists.size());
  for (const auto &[name, values] : lists)
    arguments.push_back(name + "=" + llvm::join(llvm::map_range(values, print), separator));
  return arguments;
}

} // namespace

// A name may itself hold an equals sign.
void parseDim(std::string_view argument, CompileOptions &options) {
  auto [name, rest] = StringRef(argument).rsplit('=');
  if (auto [least, most] = rest.split(".."); least != rest) {
    std::optional<Sizes> ends = toSizes((least + " " + most).str(), " ");
    if (name.empty() || !ends || ends->size() != 2)
      refuse("--dim", "length=1..512", argument);
    return add("--dim", name, std::pair(ends->front(), ends->back()), options.ranges);
  }
  std::optional<Sizes> sizes = toSizes(rest, name.contains(',') ? "xX," : ",");
  if (name.empty() || !sizes)
    refuse("--dim", "batch=1", argument);
  add("--dim", name, *sizes, options.dims);
}

void parseShape(std::string_view argument, CompileOptions &options) {
  auto [name, rest] = StringRef(argument).rsplit('=');
  std::optional<Sizes> sizes = toSizes(rest, "xX,");
  if (name.empty() || !sizes)
    refuse("--shape", "input=1x3x224x224", argument);
  add("--shape", name, *sizes, options.shapes);
}

void parsePin(std::string_view argument, CompileOptions &options) {
  auto [name, rest] = StringRef(argument).rsplit('=');
  std::vector<double> values;
  for (StringRef text : llvm::split(rest, ',')) {
    bool isTrue = text.trim().equals_insensitive("true");
    values.push_back(isTrue);
    if (name.empty() || !(isTrue || text.trim().equals_insensitive("false") ||
                          !text.trim().getAsDouble(values.back())))
      throw InputError("--pin takes an input and its values, as in --pin rate=16000, not {}",
                       quote(argument));
  }
  add("--pin", name, values, options.pins);
}

std::optional<Precision> precisionNamed(std::string_view name) {
  const auto *found = llvm::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end())
    return std::nullopt;
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

void parsePrecision(std::string_view argument, CompileOptions &options) {
  if (std::optional<Precision> named = precisionNamed(argument))
    options.precision = *named;
  else if (StringRef node = argument; node.consume_back("=high"))
    options.precise.push_back(node.str());
  else
    throw InputError("--precision takes fast, default, high, auto, or NODE=high for a node or an "
                     "op type, not {}",
                     quote(argument));
}

bool fixesSizes(const CompileOptions &options) {
  return !options.dims.empty() || !options.ranges.empty() || !options.shapes.empty() ||
         !options.freeze.empty() || !options.samples.empty();
}

std::map<std::string, bundle::OptionValue> describe(const CompileOptions &options) {
  std::vector<std::string> dims = toArguments(options.dims, ",");
  for (const auto &[name, ends] : options.ranges)
    dims.push_back(std::format("{}={}..{}", name, ends.first, ends.second));
  std::map<std::string, bundle::OptionValue> described = {
      {"dims", dims},
      {"shapes", toArguments(options.shapes, "x")},
      {"precision", kPrecisionNames.at(static_cast<size_t>(options.precision))},
      {"precise", options.precise},
      {"cpu", options.cpu},
      {"state", describeState(options.state)},
      {"npu_only", options.npuOnly},
      {"costs", options.costs},
      {"conservative", options.conservative}};
  if (!options.pins.empty())
    described["pins"] = toArguments(options.pins, ",");
  return described;
}

runtime::Tensor makePinned(const bundle::TensorInfo &input, const std::vector<double> &values) {
  size_t count = bundle::elementCount(input.shape);
  if (values.size() != 1 && values.size() != count)
    throw InputError("--pin gives {} values for {}, which has {} elements", values.size(),
                     quote(input.name), count);
  try {
    return runtime::Tensor::of(input.shape,
                               values.size() == count ? values : std::vector(count, values[0]))
        .convert(input.type);
  } catch (const InputError &error) {
    throw InputError("--pin {}: {}", quote(input.name), error.what());
  }
}

void recordPinnedInputs(bundle::Manifest &manifest, const runtime::TensorMap &pinned) {
  std::map<std::string, Sizes> types;
  for (const auto &[name, tensor] : pinned) {
    types[name] = {static_cast<int64_t>(tensor.type())};
    llvm::append_range(types[name], tensor.shape());
  }
  if (!types.empty())
    manifest.options["pinned_types"] = toArguments(types, ",");
}

runtime::TensorMap pinnedInputsOf(const bundle::Manifest &manifest) {
  constexpr size_t kMostElements = size_t{1} << 30;
  CompileOptions recorded;
  for (const std::string &argument : runtime::optionOf(manifest, "pins"))
    parsePin(argument, recorded);
  for (const std::string &argument : runtime::optionOf(manifest, "pinned_types"))
    parseShape(argument, recorded);
  runtime::TensorMap pinned;
  for (const auto &[name, numbers] : recorded.shapes) {
    auto type = bundle::typeFromOnnx(static_cast<int32_t>(numbers.front()));
    bundle::Shape shape(numbers.begin() + 1, numbers.end());
    if (!type || bundle::elementCount(shape) > kMostElements)
      throw InputError("the bundle is damaged: its pinned input {} has no type", quote(name));
    pinned[name] = makePinned({name, *type, shape}, recorded.pins[name]);
  }
  return pinned;
}

} // namespace deploy
