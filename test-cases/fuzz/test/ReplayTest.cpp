// Runs each target on its seeds, and on the files in found/NAME/, each of which once broke it.
#include "support/File.h"
#include "test-cases/fuzz/Target.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace deploy::fuzz {
namespace {

namespace fs = std::filesystem;

TEST(Fuzz, SeedsAreAccepted) {
  for (const Target &target : allTargets()) {
    std::vector<Bytes> seeds = target.seeds();
    auto accepted = std::ranges::count_if(seeds, [&](auto &seed) { return target.accepts(seed); });
    // Core code has a seed for each form, also for those that the emulator refuses.
    if (target.name == "core-code")
      EXPECT_GT(accepted, std::ssize(seeds) / 2);
    else
      EXPECT_EQ(accepted, std::ssize(seeds)) << target.name;
  }
}

TEST(Fuzz, RepairMakesChecksumsRight) {
  struct Case {
    Target target;
    std::string_view marker;
    size_t distance; ///< From the marker to a byte that only a checksum guards.
  };
  for (auto [target, marker, distance] : {Case{cdoTarget(), "CDO", 4},
                                          {pdiTarget(), "IDPP", 0},
                                          {xclbinTarget(), "aie_image", 48},
                                          {npzTarget(), "), }", 4}}) {
    Bytes file = target.seeds().front();
    file.at(asText(file).find(marker) + distance) ^= 1;
    EXPECT_FALSE(target.accepts(file)) << target.name;
    target.repair(file);
    EXPECT_TRUE(target.accepts(file)) << target.name;
  }
}

TEST(Fuzz, WhatWasFoundIsRefusedOrAccepted) {
  std::vector<Target> targets = allTargets();
  for (const fs::directory_entry &folder : fs::directory_iterator("found")) {
    auto target = std::ranges::find(targets, folder.path().filename().string(), &Target::name);
    ASSERT_NE(target, targets.end()) << folder;
    for (const fs::directory_entry &file : fs::directory_iterator(folder))
      EXPECT_EQ(target->accepts(readFile(file)), file.path().extension() == ".accepted") << file;
  }
}

} // namespace
} // namespace deploy::fuzz
