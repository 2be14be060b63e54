// How 8-bit AdamW keeps its moments, in memory and in checkpoints, and how it rounds them.

#ifndef ZEROCC_KERNELS_MOMENTS_H
#define ZEROCC_KERNELS_MOMENTS_H

#include "kernels/Codebooks.h"
#include "kernels/Float16.h"

#include <bit>

namespace zerocc::kernels {

/// Element i is `table[codes[i]] * scale`, in float32. The table is `kSignedTable` for the first
/// moment and `kUnsignedTable` for the second. A block of zero bytes thus holds zeros.
struct MomentBlock {
  uint8_t codes[kBlockElements];
  /// The largest magnitude before rounding.
  float scale;
};

static_assert(sizeof(MomentBlock) == kSigned8.blockBytes() &&
              sizeof(MomentBlock) == kUnsigned8.blockBytes());

/// A moment's table, and its inverse. A value's code is the number of the table's float32 midpoints
/// that are below it, which one lookup finds: the floats are cut into buckets by their leading
/// bits, so finely that no bucket holds two midpoints.
template <bool Signed>
struct MomentTable {
  /// The magnitudes that are told apart, 2^-23 to just below 1, have every midpoint between them.
  static constexpr int32_t kLeastBits = (127 - 23) << 23, kMostBits = (127 << 23) - 1;
  static constexpr int kShift = Signed ? 17 : 16;
  static constexpr int32_t kPositiveBuckets = (kMostBits + 1 - kLeastBits) >> kShift;
  static constexpr int32_t kNegativeBuckets = Signed ? kPositiveBuckets : 0;

  float values[256];
  /// Adding one to a position in its bucket leaves the code above the low `kShift` bits.
  int32_t offsets[kNegativeBuckets + kPositiveBuckets];

  /// An integer that rises with the value. NaN is at the top.
  ZEROCC_PORTABLE static constexpr int32_t positionOf(int32_t bits, bool isNegative) {
    int32_t magnitude = bits & INT32_MAX;
    magnitude = magnitude < kLeastBits ? kLeastBits : magnitude;
    magnitude = magnitude > kMostBits ? kMostBits : magnitude;
    return Signed && isNegative ? ~(magnitude - kLeastBits) : magnitude - kLeastBits;
  }

  ZEROCC_PORTABLE uint8_t codeAt(int32_t position) const {
    return static_cast<uint8_t>((offsets[kNegativeBuckets + (position >> kShift)] + position) >>
                                kShift);
  }

  /// `unit` is an element times its block's `reciprocalOfScale`.
  ZEROCC_PORTABLE uint8_t encode(float unit) const {
    return codeAt(positionOf(bitCast<int32_t>(unit), unit < 0));
  }

  static constexpr MomentTable make() {
    MomentTable table = {};
    const std::array<float, 256> &values = Signed ? kSignedTable : kUnsignedTable;
    for (int code = 0; code < 256; ++code)
      table.values[code] = values[code];

    auto midpointAbove = [&](int code) {
      if (code == 255)
        return INT32_MAX;
      float middle = (values[code] + values[code + 1]) / 2;
      return positionOf(std::bit_cast<int32_t>(middle), middle < 0);
    };

    constexpr int32_t kWidth = 1 << kShift;
    int32_t code = 0, midpoint = midpointAbove(code), first = -kNegativeBuckets * kWidth;
    for (int32_t &offset : table.offsets) {
      offset = code * kWidth - first;
      first += kWidth;
      if (midpoint < first) { // the positions after it carry into the next code
        offset += first - 1 - midpoint;
        midpoint = midpointAbove(++code);
      }
    }
    return table;
  }
};

template <bool Signed>
constexpr MomentTable<Signed> kMomentTable = MomentTable<Signed>::make();

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_MOMENTS_H
