// Derives repeatable random bits from seeds and names.

#ifndef ZEROCC_RUNTIME_BASE_HASH_H
#define ZEROCC_RUNTIME_BASE_HASH_H

#include <cstdint>
#include <string_view>

namespace zerocc::runtime {

/// Each use of `--seed` draws from a stream of its own.
enum class SeedUse : uint64_t { Shuffle, Dropout, Weights, HoldOut, Fingerprint };

/// Random bits that depend only on the arguments, on any machine.
uint64_t hashSeed(uint64_t seed, SeedUse use, uint64_t first, uint64_t second);

uint64_t hashName(std::string_view name);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_BASE_HASH_H
