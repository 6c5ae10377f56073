// An application of the installed runtime. usage: application BUNDLE
// It reads each input from NAME.bin, and writes each output likewise.
#include "runtime/Session.h"

#include <fstream>
#include <iostream>

using namespace deploy::runtime;

int main(int argc, char **argv) try {
  Session session(argc > 1 ? argv[1] : "model.npu");
  TensorMap inputs;
  for (const TensorInfo &input : session.inputs()) {
    std::span bytes = (inputs[input.name] = Tensor(input.type, input.shape)).bytes();
    if (!std::ifstream(input.name + ".bin")
             .read(reinterpret_cast<char *>(bytes.data()), std::ssize(bytes)))
      throw deploy::InputError("cannot read {}.bin", input.name);
  }
  RunResult result = session.run(inputs);
  for (const auto &[name, output] : result.outputs)
    std::ofstream(name + ".bin")
        .write(reinterpret_cast<const char *>(output.bytes().data()), std::ssize(output.bytes()));
  std::cout << "device: " << session.device().name() << "\n";
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
