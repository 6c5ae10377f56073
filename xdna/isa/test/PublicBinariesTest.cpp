// Checks the instruction table against the core programs that other compilers made.
#include "support/File.h"
#include "xdna/formats/CorePrograms.h"
#include "xdna/formats/Xclbin.h"
#include "xdna/isa/Assembly.h"
#include "xdna/isa/Encoding.h"
#include "xdna/isa/Timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <filesystem>

namespace deploy {
namespace {

using namespace xdna::isa;

void expectRoundTrip(const DecodedBundle &decoded, std::span<const uint8_t> original) {
  Bundle parsed;
  for (const Instruction &instruction : decoded.bundle.instructions)
    parsed.instructions.push_back(parseInstruction(toString(instruction)));
  std::vector<uint8_t> again;
  encode(parsed, *decoded.format, again);
  EXPECT_TRUE(std::ranges::equal(again, original.first(decoded.bytes()))) << toString(parsed);
}

/// The ports that the bundles so far have reserved, on a path with no jump taken.
class Scoreboard {
public:
  void issue(const Bundle &bundle) {
    for (const Instruction &instruction : bundle.instructions) {
      Reservation wanted = reservationOf(instruction);
      uint64_t shared = 0;
      for (const Instruction &other : bundle.instructions)
        shared |= portsThatChessShares(instruction, other);
      for (int cycle = 0; cycle < kPipelineCycles; ++cycle) {
        uint64_t ports = taken[cycle].conflicts(wanted[cycle]) & ~shared;
        EXPECT_EQ(ports, 0U) << portName(std::countr_zero(ports)) << ": " << toString(bundle);
        taken[cycle] |= wanted[cycle];
      }
    }
    std::shift_left(taken.begin(), taken.end(), 1);
    taken.back() = {};
  }

private:
  Reservation taken;
};

size_t checkProgram(std::span<const uint8_t> program) {
  Scoreboard scoreboard;
  int untilLeaving = -1;
  auto bundles = decodeReachable(program, std::array{0U});
  for (const auto &[address, decoded] : bundles) {
    if (!decoded) {
      ADD_FAILURE() << "no bundle at address " << address;
      continue;
    }
    expectRoundTrip(*decoded, program.subspan(address));
    if (untilLeaving-- == 0)
      scoreboard = {};
    scoreboard.issue(decoded->bundle);
    for (const Instruction &instruction : decoded->bundle.instructions)
      if (Control control = instruction.form->control;
          control != Control::None && control != Control::ConditionalJump)
        untilLeaving = kDelaySlots;
  }
  return bundles.size();
}

TEST(PublicBinaries, EveryReachableBundleRoundTripsAndFindsItsPortsFree) {
  const char *folder = std::getenv("XDNA_BINARIES");
  if (!folder)
    GTEST_SKIP() << "XDNA_BINARIES is not set";
  size_t bundles = 0;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().stem() != "design")
      continue;
    SCOPED_TRACE(entry.path().string());
    auto programs = corePrograms(xdna::readConfiguration(readFile(entry.path())));
    EXPECT_FALSE(programs.empty());
    for (const auto &[program, cores] : programs)
      bundles += checkProgram(program);
  }
  EXPECT_GT(bundles, 0U);
  std::cout << "checked " << bundles << " bundles\n";
}

} // namespace
} // namespace deploy
