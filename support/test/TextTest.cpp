// Names made safe for a terminal.
#include "support/Text.h"

#include <gtest/gtest.h>

namespace deploy {
namespace {

TEST(Printable, KeepsLettersOfAnyScript) {
  EXPECT_EQ(printable("gpu_0/entrée:入力 𝑥"), "gpu_0/entrée:入力 𝑥");
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\x1B[2J\r\n\x7F"), R"(\x1b[2J\x0d\x0a\x7f)");
  EXPECT_EQ(printable("\xC2\x9B"), R"(\x9b)");
  EXPECT_EQ(printable(std::string{'\xE2', '\x80', '\xAE'}), "\\u202e");
}

TEST(Printable, EscapesWhatIsNotUtf8) {
  EXPECT_EQ(printable("\x9B"), R"(\x9b)");
  EXPECT_EQ(printable("\xE5\x85"), R"(\xe5\x85)");
  EXPECT_EQ(printable("\xC0\x9B"), R"(\xc0\x9b)");
  EXPECT_EQ(printable("\xED\xA0\x80"), R"(\xed\xa0\x80)");
  EXPECT_EQ(printable("\xF4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");
}

} // namespace
} // namespace deploy
