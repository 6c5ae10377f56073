// Finds the files of a test folder.
#include "runtime/commands/TestCase.h"

#include "support/Error.h"

namespace deploy::run {

namespace fs = std::filesystem;

/// PREFIX0SUFFIX, PREFIX1SUFFIX and so on, as far as they exist.
static std::vector<fs::path> numbered(const fs::path &folder, std::string_view prefix,
                                      std::string_view suffix) {
  std::vector<fs::path> paths;
  while (true) {
    fs::path path = folder / std::format("{}{}{}", prefix, paths.size(), suffix);
    if (!fs::exists(path))
      return paths;
    paths.push_back(path);
  }
}

std::vector<TestCase> findTestCases(const fs::path &folder) {
  if (!fs::is_directory(folder))
    throw InputError("no such folder");
  if (fs::exists(folder / "network.onnx"))
    return {{true, folder / "network.onnx", {folder / "inputs.npz"}, {folder / "outputs.npz"}}};
  std::vector<TestCase> cases;
  for (const fs::path &set : numbered(folder, "test_data_set_", ""))
    cases.push_back({false, folder / "model.onnx", numbered(set, "input_", ".pb"),
                     numbered(set, "output_", ".pb")});
  if (cases.empty())
    throw InputError("a test folder holds network.onnx, inputs.npz and outputs.npz, or else "
                     "model.onnx and test_data_set_0/");
  return cases;
}

} // namespace deploy::run
