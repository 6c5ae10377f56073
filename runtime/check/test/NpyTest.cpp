// Damaged .npy files. test-cases/test_files.py reads the ones that NumPy writes.
#include "runtime/check/Npy.h"
#include "support/Error.h"

#include <gmock/gmock.h>

namespace deploy::runtime {
namespace {

const std::vector<uint8_t> &sample() {
  static const auto bytes = formatNpy(Tensor::of({2, 3}, std::vector<int32_t>{1, 2, 3, 4, 5, 6}));
  return bytes;
}

TEST(NpyTest, MakesTheRoundTrip) {
  const Tensor tensor = parseNpy(sample());
  EXPECT_THAT(tensor.shape(), testing::ElementsAre(2, 3));
  EXPECT_THAT(tensor.values<int32_t>(), testing::ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(NpyTest, RefusesEveryTruncation) {
  for (size_t size = 0; size < sample().size(); ++size)
    EXPECT_THROW(parseNpy(std::span(sample()).first(size)), InputError) << size;
}

TEST(NpyTest, ReadsOrRefusesEveryChangedByte) {
  for (size_t index = 0; index < sample().size(); ++index) {
    for (char byte : std::string_view("\xFF-9(),':[ ")) {
      std::vector<uint8_t> bytes = sample();
      bytes[index] = byte;
      try {
        EXPECT_EQ(parseNpy(bytes).bytes().size(), 24U);
      } catch (const InputError &error) {
        EXPECT_STRNE(error.what(), "");
      }
    }
  }
}

} // namespace
} // namespace deploy::runtime
