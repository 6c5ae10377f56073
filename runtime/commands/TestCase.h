// The layouts of Deeploy's and ONNX's test folders.
#pragma once

#include <filesystem>
#include <vector>

namespace deploy::run {

struct TestCase {
  bool isDeeploy = false;
  std::filesystem::path model;
  std::vector<std::filesystem::path> inputs;
  std::vector<std::filesystem::path> outputs;
};

/// One case for a Deeploy folder (network.onnx, inputs.npz, outputs.npz), and one for each data set
/// of an ONNX folder (model.onnx, test_data_set_N/input_N.pb and output_N.pb). Throws InputError.
std::vector<TestCase> findTestCases(const std::filesystem::path &folder);

} // namespace deploy::run
