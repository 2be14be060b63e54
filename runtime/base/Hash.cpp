// Hashes seeds and names, without the help of a library.

#include "runtime/base/Hash.h"

// A training binary then needs no library for it.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace zerocc::runtime {

uint64_t hashSeed(uint64_t seed, SeedUse use, uint64_t first, uint64_t second) {
  const uint64_t words[] = {seed, static_cast<uint64_t>(use), first, second};
  return XXH3_64bits(words, sizeof words);
}

uint64_t hashName(std::string_view name) { return XXH3_64bits(name.data(), name.size()); }

} // namespace zerocc::runtime
