// What the tests of other people's binaries share: where those lie, and the record of their uses.
//
// They are read from $XDNA_BINARIES/<case>/<file>; docs/emulator.md says where each is published.
// What each run exercises must be what evidence/PublicUses.tsv says. DEPLOY_UPDATE=1 writes it
// there.
#pragma once

#include "emulator/evidence/PublicUses.h"
#include "support/File.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace deploy::emulator {

class PublicCase : public testing::Test {
protected:
  void SetUp() override {
    const char *root = std::getenv("XDNA_BINARIES");
    if (!root || !*root)
      GTEST_SKIP() << "XDNA_BINARIES is not set, so the public binaries are skipped";
    folder = root;
  }

  /// Only a run that gave the right answer counts.
  void TearDown() override {
    if (uses.empty() || HasFailure())
      return;
    const auto file = std::filesystem::path(DEPLOY_SOURCE_DIR) / "emulator/evidence/PublicUses.tsv";
    const std::string recorded(asText(readFile(file)));
    UseTable table = parseUseTable(recorded);
    for (auto &[use, cases] : table)
      cases.erase(caseName);
    for (const std::string &use : uses)
      table[use].insert(caseName);
    if (std::getenv("DEPLOY_UPDATE"))
      writeFile(file, asBytes(toText(table)));
    else
      EXPECT_EQ(toText(table), recorded) << "run this test with DEPLOY_UPDATE=1";
  }

  std::vector<float> uniform(size_t count, float least, float most) {
    std::vector<float> values(count);
    std::ranges::generate(values,
                          [&] { return std::uniform_real_distribution(least, most)(random); });
    return values;
  }

  std::filesystem::path folder;
  std::mt19937 random{1};
  std::string caseName;
  Uses uses;
};

} // namespace deploy::emulator
