// An application of the installed runtime. usage: generate BUNDLE
// It reads a prompt's tokens, and prints the five that a decoder puts after them.
#include "runtime/Generator.h"

#include <iostream>

int main(int argc, char **argv) try {
  deploy::runtime::Generator generator(argc > 1 ? argv[1] : "model.npu");
  const std::vector<int64_t> prompt(std::istream_iterator<int64_t>(std::cin), {});
  deploy::runtime::GenerateOptions options;
  options.maxTokens = 5;
  for (int64_t token : generator.generate(prompt, options))
    std::cout << token << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
