// The results that a process keeps.
#include "support/Memo.h"

#include <gtest/gtest.h>

TEST(MemoTest, KeepsValuesUntilItIsFull) {
  deploy::Memo<int> memo(2);
  EXPECT_EQ(memo.find("one"), nullptr);
  std::shared_ptr<const int> one = memo.add("one", 1);
  memo.add("two", 2);
  EXPECT_EQ(memo.find("one"), one);

  memo.add("three", 3);
  EXPECT_EQ(memo.find("one"), nullptr);
  EXPECT_EQ(*one, 1);
  EXPECT_EQ(*memo.find("three"), 3);
}
