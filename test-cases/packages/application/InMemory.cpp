// An application of the installed compiler. It compiles the model on its standard input, runs it on
// ones and prints its outputs, and touches no file.
#include "compiler/Compile.h"
#include "runtime/Session.h"

#include <iostream>
#include <iterator>

using namespace deploy;
using namespace deploy::runtime;

int main() try {
  std::string model(std::istreambuf_iterator<char>(std::cin), {});
  Session session(compile({.path = "model", .bytes = model}));
  TensorMap inputs;
  for (const TensorInfo &input : session.inputs())
    inputs[input.name] =
        Tensor::of(input.shape, std::vector<float>(bundle::elementCount(input.shape), 1));
  RunResult result = session.run(inputs);
  for (const auto &[name, output] : result.outputs)
    for (float value : output.values<float>())
      std::cout << value << "\n";
} catch (const Error &error) {
  std::cerr << error.what() << "\n";
  return error.exitStatus();
}
