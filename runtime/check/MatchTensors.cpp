// Decides which of a file's arrays is meant for each input or output of a model.
#include "runtime/check/TensorFiles.h"
#include "support/Error.h"
#include "support/Suggest.h"

#include <algorithm>
#include <cctype>

namespace deploy::runtime {
namespace {

using bundle::TensorInfo;

std::string listNames(const auto &items) {
  return items.empty() ? "none"
                       : joinWithCommas(items, [](const auto &item) { return quote(item.name); });
}

/// For the first array that seems to have a mistyped name.
std::string suggestName(std::span<const NamedTensor> arrays, std::span<const TensorInfo> wanted) {
  for (const NamedTensor &array : arrays)
    if (auto name = nearestName(array.name, wanted, &TensorInfo::name);
        name && std::ranges::count(arrays, *name, &NamedTensor::name) == 0)
      return std::format("; did you mean {} by {}?", quote(*name), quote(array.name));
  return "";
}

/// Spare arrays, such as weights after the inputs, leave no doubt if they could not be wanted.
bool spareArrayFits(std::span<const NamedTensor> arrays, std::span<const TensorInfo> wanted) {
  return std::ranges::any_of(arrays.subspan(wanted.size()), [&](const NamedTensor &spare) {
    return std::ranges::count(wanted, spare.tensor.shape(), &TensorInfo::shape) != 0;
  });
}

/// What is left of a name without its case and its punctuation, which a file's name may not hold.
std::string spelling(std::string_view name) {
  constexpr unsigned char kFirstBeyondAscii = 0x80;
  std::string letters;
  for (unsigned char letter : name)
    if (std::isalnum(letter) || letter >= kFirstBeyondAscii)
      letters.push_back(static_cast<char>(std::tolower(letter)));
  return letters;
}

/// The array of that name, or else the only one that is spelt as nothing else but it is.
const NamedTensor *arrayNamed(const std::string &name, std::span<const NamedTensor> arrays,
                              std::span<const TensorInfo> wanted) {
  if (auto array = std::ranges::find(arrays, name, &NamedTensor::name); array != arrays.end())
    return &*array;
  auto isAlike = [letters = spelling(name)](const auto &item) {
    return spelling(item.name) == letters;
  };
  if (std::ranges::count_if(arrays, isAlike) != 1 || std::ranges::count_if(wanted, isAlike) != 1)
    return nullptr;
  return &*std::ranges::find_if(arrays, isAlike);
}

struct Match {
  /// One for each wanted tensor.
  std::vector<const NamedTensor *> arrays;
  bool byPosition = false;
};

Match match(std::span<const NamedTensor> arrays, std::span<const TensorInfo> wanted,
            std::string_view role, Matching matching) {
  auto refuse = [&](const std::string &cause) {
    return InputError("{}. The arrays are {}; the model's {}s are {}{}", cause, listNames(arrays),
                      role, listNames(wanted), suggestName(arrays, wanted));
  };
  bool strict = matching == Matching::Strict, namesForbidPosition = false;
  std::vector<const NamedTensor *> named;
  const TensorInfo *missing = nullptr;
  for (const TensorInfo &info : wanted) {
    const NamedTensor *array = arrayNamed(info.name, arrays, wanted);
    if (!array)
      missing = missing ? missing : &info;
    else if (strict && std::ranges::count(arrays, info.name, &NamedTensor::name) > 1)
      throw refuse(std::format("two arrays are named {}", quote(info.name)));
    else if (array->name == info.name || std::cmp_not_equal(array - arrays.data(), named.size()))
      namesForbidPosition = true;
    named.push_back(array);
  }
  if (!missing)
    return {named};

  if ((strict && namesForbidPosition) || arrays.size() < wanted.size())
    throw refuse(std::format("there is no array for the {} {}", role, quote(missing->name)));
  if (strict && spareArrayFits(arrays, wanted))
    throw refuse(
        std::format("no array is named after an {}, and more than one could be meant", role));
  for (size_t index = 0; index < wanted.size(); ++index)
    named[index] = &arrays[index];
  return {named, /*byPosition=*/true};
}

} // namespace

TensorMap matchTensors(std::span<const NamedTensor> arrays, std::span<const TensorInfo> wanted,
                       std::string_view role, Matching matching) {
  Match found = match(arrays, wanted, role, matching);
  TensorMap matched;
  for (size_t index = 0; index < wanted.size(); ++index)
    matched[wanted[index].name] = found.arrays[index]->tensor;
  return matched;
}

std::string describeMatch(std::span<const NamedTensor> arrays, std::span<const TensorInfo> wanted,
                          std::string_view role, Matching matching) {
  Match found = match(arrays, wanted, role, matching);
  std::vector<std::string> pairs;
  for (size_t index = 0; index < wanted.size(); ++index)
    if (const std::string &name = found.arrays[index]->name; name != wanted[index].name)
      pairs.push_back(std::format("{} as {}", quote(name), quote(wanted[index].name)));
  if (pairs.empty())
    return "";
  return std::format("{}s matched by {}: {}", role, found.byPosition ? "position" : "spelling",
                     joinWithCommas(pairs, std::identity()));
}

} // namespace deploy::runtime
