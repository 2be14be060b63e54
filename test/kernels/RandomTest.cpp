#include "kernels/Random.h"

#include <gtest/gtest.h>

namespace zerocc::kernels::test {
namespace {

constexpr uint64_t kWord = uint64_t{1} << 32;

float draw(uint64_t key, uint64_t element) { return uniform(key, key >> 32, /*salt=*/3, element); }

TEST(Random, MixesBothWordsOfTheCounter) {
  uint32_t bits = mixBits(mixBits(2) ^ mixBits(13 + 3 * kSaltStep));
  EXPECT_EQ(draw(8 * kWord - 1, 5 * kWord + 3), (bits >> 8) * 0x1p-24);
}

TEST(Random, AddingToTheKeyAddsToEveryElement) {
  for (uint64_t key : {uint64_t{0}, kWord - 2, 9 * kWord - 1, UINT64_MAX - 1})
    for (uint64_t shift : {uint64_t{1}, kWord - 1, kWord, 77 * kWord + 5, UINT64_MAX})
      for (uint64_t element = 0; element < 4; ++element)
        EXPECT_EQ(draw(key + shift, element), draw(key, element + shift));
}

TEST(Random, DoesNotRepeatAfter32Bits) {
  int agreements = 0;
  for (uint64_t element = 0; element < 10000; ++element)
    agreements += (draw(5, element) < 0.5F) == (draw(5, element + kWord) < 0.5F);
  EXPECT_NEAR(agreements, 5000, 200);
}

} // namespace
} // namespace zerocc::kernels::test
