// A p-norm whose bits do not depend on the order of its blocks; see docs/internals/kernels.md.
//
// For each block, a kernel takes the largest `magnitudeBits`, sums `normTerm` in a fixed order and
// calls `normOfBlock`. It may then `mergeNorm` the records in any order.

#ifndef ZEROCC_KERNELS_NORM_H
#define ZEROCC_KERNELS_NORM_H

#include "kernels/Float16.h"
#include "kernels/Layout.h"

#include <cmath>

namespace zerocc::kernels {

/// A limb has room for the digits of 2^39 blocks.
constexpr int kNormDigitBits = 24;
constexpr int kNormLimbs = static_cast<int>(kNormWords) - 2;

/// Keeps the binary exponent of every contribution positive, so that bin 0 means "empty".
constexpr int64_t kNormExponentBias = int64_t{1} << 52;

/// A sum of |x|^p in base 2^kNormDigitBits, without carries. All zeros is the empty sum.
struct NormRecord {
  int64_t largest;           // the largest `magnitudeBits`; infinity and NaN sort above the rest
  int64_t topBin;            // the place of the largest contribution's leading digit
  int64_t limbs[kNormLimbs]; // limb i sums the digits at place `topBin - i`
};

static_assert(sizeof(NormRecord) == kNormWords * sizeof(int64_t));

ZEROCC_PORTABLE uint32_t magnitudeBits(float value) {
  return bitCast<uint32_t>(value) & kMagnitudeMask;
}

/// From here on a norm is within 1e-10 of the largest magnitude, and no terms are needed.
ZEROCC_PORTABLE bool isMaxNorm(double p) { return p >= 0x1p40; }

/// Whether |x|^p could leave float64's range, so that terms are relative to the block's largest.
ZEROCC_PORTABLE bool hasRelativeTerms(double p) { return p != 1 && p != 2; }

/// One element's term. `largest`, the largest magnitude in its block, matters to relative terms.
ZEROCC_PORTABLE double normTerm(float value, float largest, double p) {
  double magnitude = fabs(static_cast<double>(value));
  if (hasRelativeTerms(p))
    return pow(magnitude / largest, p);
  return p == 1 ? magnitude : magnitude * magnitude;
}

/// The record of one block. `termSum` is ignored for a block that is zero or not finite.
ZEROCC_PORTABLE NormRecord normOfBlock(uint32_t largestBits, double termSum, double p) {
  NormRecord record = {};
  record.largest = largestBits;
  if (largestBits == 0 || largestBits >= kInfinityBits || isMaxNorm(p))
    return record;

  int64_t exponent = kNormExponentBias;
  if (hasRelativeTerms(p)) {
    double power = p * log2(static_cast<double>(bitCast<float>(largestBits))), whole = floor(power);
    termSum *= exp2(power - whole);
    exponent += static_cast<int64_t>(whole);
  }
  auto bits = bitCast<uint64_t>(termSum);
  exponent += static_cast<int64_t>(bits >> 52) - 1023;
  constexpr uint64_t kLeadingOne = uint64_t{1} << 52, kDigitMask = (1U << kNormDigitBits) - 1;
  uint64_t significand = kLeadingOne | (bits & (kLeadingOne - 1));

  // Three digits hold at least 49 bits of the significand.
  int shift = 52 - static_cast<int>(exponent % kNormDigitBits);
  uint64_t rest = significand << (64 - shift);
  record.topBin = exponent / kNormDigitBits;
  record.limbs[0] = static_cast<int64_t>(significand >> shift);
  record.limbs[1] = static_cast<int64_t>(rest >> (64 - kNormDigitBits));
  record.limbs[2] = static_cast<int64_t>((rest >> (64 - 2 * kNormDigitBits)) & kDigitMask);
  return record;
}

/// Exactly associative and commutative: a place is either summed in full or below the window.
ZEROCC_PORTABLE NormRecord mergeNorm(const NormRecord &first, const NormRecord &second) {
  bool firstLeads = first.topBin >= second.topBin;
  NormRecord merged = firstLeads ? first : second;
  const NormRecord &lower = firstLeads ? second : first;
  if (lower.largest > merged.largest)
    merged.largest = lower.largest;
  int64_t gap = merged.topBin - lower.topBin;
  for (int limb = 0; limb < kNormLimbs; ++limb)
    if (limb >= gap)
      merged.limbs[limb] += lower.limbs[limb - gap];
  return merged;
}

/// The norm; infinity or NaN if an element was.
ZEROCC_PORTABLE double finishNorm(const NormRecord &record, double p) {
  if (record.largest == 0 || record.largest >= kInfinityBits || isMaxNorm(p))
    return bitCast<float>(static_cast<uint32_t>(record.largest));
  double sum = 0;
  for (int limb = kNormLimbs - 1; limb >= 0; --limb)
    sum = ldexp(sum, -kNormDigitBits) + static_cast<double>(record.limbs[limb]);
  int64_t exponent = record.topBin * kNormDigitBits - kNormExponentBias;
  if (hasRelativeTerms(p))
    return exp2((log2(sum) + static_cast<double>(exponent)) / p);
  sum = ldexp(sum, static_cast<int>(exponent));
  return p == 1 ? sum : sqrt(sum);
}

/// The record of `rank` among a step's statistics.
ZEROCC_PORTABLE NormRecord loadNorm(const int64_t *statistics, int64_t rank) {
  NormRecord record;
  memcpy(&record, statistics + rank * kNormWords, sizeof record);
  return record;
}

ZEROCC_PORTABLE void storeNorm(int64_t *statistics, int64_t rank, const NormRecord &record) {
  memcpy(statistics + rank * kNormWords, &record, sizeof record);
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_NORM_H
