// The counter-based generator behind dropout. Generated kernels compute the same function.

#ifndef ZEROCC_KERNELS_RANDOM_H
#define ZEROCC_KERNELS_RANDOM_H

#include "kernels/Portable.h"

#include <cstdint>

namespace zerocc::kernels {

constexpr uint32_t kMixFirst = 0x85ebca6bU, kMixSecond = 0xc2b2ae35U, kSaltStep = 0x9e3779b9U;

/// A bijection in which each input bit affects every output bit.
ZEROCC_PORTABLE uint32_t mixBits(uint32_t x) {
  x = (x ^ (x >> 16)) * kMixFirst;
  x = (x ^ (x >> 13)) * kMixSecond;
  return x ^ (x >> 16);
}

/// An element's counter is its row's key plus its index, in 64 bits that wrap. So adding to a key
/// is the same as adding to every index, and a part of a row can draw what the whole would.
ZEROCC_PORTABLE uint64_t counterOf(uint32_t key0, uint32_t key1, uint64_t element) {
  return (uint64_t{key1} << 32 | key0) + element;
}

/// What the counters with one high word share. `salt` tells ops apart.
ZEROCC_PORTABLE uint32_t streamOf(uint64_t counter, uint32_t salt) {
  return mixBits(static_cast<uint32_t>(counter >> 32) + salt * kSaltStep);
}

/// The stream of the counters after the low word's next carry. A run of up to 2^32 has no third.
ZEROCC_PORTABLE uint32_t nextStreamOf(uint64_t counter, uint32_t salt) {
  return streamOf(counter + (uint64_t{1} << 32), salt);
}

ZEROCC_PORTABLE float uniformInStream(uint32_t stream, uint32_t lowWord) {
  return static_cast<float>(mixBits(mixBits(lowWord) ^ stream) >> 8) * 0x1p-24F;
}

/// A number in [0, 1) for one element of one row. Dropout keeps an element whose number is at least
/// the rate.
ZEROCC_PORTABLE float uniform(uint32_t key0, uint32_t key1, uint32_t salt, uint64_t element) {
  uint64_t counter = counterOf(key0, key1, element);
  return uniformInStream(streamOf(counter, salt), static_cast<uint32_t>(counter));
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_RANDOM_H
