// Shuffles indices without a table.

#ifndef ZEROCC_RUNTIME_DATA_PERMUTATION_H
#define ZEROCC_RUNTIME_DATA_PERMUTATION_H

#include "runtime/base/Hash.h"

#include <algorithm>

namespace zerocc::runtime {

/// Where `index` goes in the order of `count` things that `key` picks. This is the swap-or-not
/// shuffle, which needs no table: each round pairs all places off, and tosses a coin for each pair.
inline uint64_t permute(uint64_t index, uint64_t count, uint64_t key) {
  constexpr uint64_t kRounds = 64;
  for (uint64_t round = 0; round < kRounds; ++round) {
    uint64_t sum = hashSeed(key, SeedUse::Shuffle, round, count) % count;
    uint64_t partner = (sum + count - index) % count;
    if (hashSeed(key, SeedUse::Shuffle, round, std::max(index, partner)) & 1)
      index = partner;
  }
  return index;
}

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_PERMUTATION_H
