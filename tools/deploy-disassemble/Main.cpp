// deploy-disassemble: lists the core programs of an xclbin or a PDI.
#include "support/Error.h"
#include "support/File.h"
#include "support/Text.h"
#include "xdna/formats/CorePrograms.h"
#include "xdna/formats/Xclbin.h"
#include "xdna/isa/Assembly.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <iostream>

using namespace deploy;

static void listDesign(std::span<const uint8_t> design, const std::vector<int> &core) {
  bool listedAny = false;
  for (const auto &[program, tiles] : corePrograms(xdna::readConfiguration(design))) {
    if (!core.empty() && std::ranges::count(tiles, xdna::TileId{core[0], core[1]}) == 0)
      continue;
    std::string names = joinWithCommas(
        tiles, [](xdna::TileId tile) { return std::format("({},{})", tile.column, tile.row); });
    std::cout << std::format("{}// {} bytes in {}\n", listedAny ? "\n" : "", program.size(), names)
              << xdna::isa::disassemble(program);
    listedAny = true;
  }
  if (!listedAny)
    throw InputError("the design loads no program into {}", core.empty() ? "a core" : "that core");
}

int main(int argc, char **argv) try {
  CLI::App app("Lists the machine code that an xclbin or a PDI loads into the cores.");
  std::string file;
  std::vector<int> core;
  bool raw = false;
  app.add_option("FILE", file, "The design")->required();
  auto *coreOption = app.add_option("--core", core, "Only the program of this core")
                         ->type_name("COLUMN,ROW")
                         ->delimiter(',')
                         ->expected(2);
  app.add_flag("--raw", raw, "FILE holds nothing but machine code")->excludes(coreOption);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? kSuccess : kBadInput;
  }

  std::vector<uint8_t> bytes = readFile(file);
  if (raw)
    std::cout << xdna::isa::disassemble(bytes);
  else
    listDesign(bytes, core);
  return kSuccess;
} catch (const std::exception &error) {
  std::cerr << "deploy-disassemble: " << error.what() << '\n';
  return kBadInput;
}
