// The two 8-bit float formats, held as bits, and the power of two that scales a tensor into them.

#ifndef ZEROCC_KERNELS_FLOAT8_H
#define ZEROCC_KERNELS_FLOAT8_H

#include "kernels/Float16.h"

namespace zerocc::kernels {

/// What decodes a tensor whose largest magnitude is `largest`: the least power of two by which
/// dividing brings that within the format's range. It is NaN if `largest` is not finite, so that
/// every product is, and the step is skipped.
ZEROCC_PORTABLE float fp8Scale(float largest, ElementType type) {
  if ((bitCast<uint32_t>(largest) & kMagnitudeMask) >= kInfinityBits)
    return bitCast<float>(kMagnitudeMask);

  // The ranges end at 1.75 * 2^8 and 1.75 * 2^15. The sum carries for a fraction above 0.75.
  constexpr float kLeast = 1e-12F;
  constexpr uint32_t kCarry = 0x1fffffU;
  uint32_t exponent = (bitCast<uint32_t>(largest < kLeast ? kLeast : largest) + kCarry) >> 23;
  return bitCast<float>((exponent - (type == ElementType::F8E4M3 ? 8 : 15)) << 23);
}

/// Rounds to nearest even. What is out of range, or NaN, becomes NaN.
ZEROCC_PORTABLE uint8_t floatToFp8(float value, ElementType type) {
  bool isE4 = type == ElementType::F8E4M3;
  uint32_t dropped = isE4 ? 20 : 21, bias = isE4 ? 7 : 15, most = isE4 ? 0x7eU : 0x7bU;
  auto bits = bitCast<uint32_t>(value);
  uint32_t magnitude = bits & kMagnitudeMask, code = 0;

  if (magnitude < (128 - bias) << 23) {
    // The last place of this number is the spacing of subnormals, so adding it rounds.
    uint32_t rounder = (128 - bias + dropped) << 23;
    code = bitCast<uint32_t>(bitCast<float>(magnitude) + bitCast<float>(rounder)) - rounder;
  } else {
    uint32_t half = (1U << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1U);
    code = (magnitude - ((127 - bias) << 23) + half) >> dropped;
  }
  return static_cast<uint8_t>(((bits >> 24) & 0x80U) | (code > most ? 0x7fU : code));
}

ZEROCC_PORTABLE float fp8ToFloat(uint8_t bits, ElementType type) {
  if (type == ElementType::F8E5M2)
    return f16ToFloat(static_cast<uint16_t>(bits << 8));
  if ((bits & 0x7fU) == 0x7fU)
    return bitCast<float>(kMagnitudeMask);
  // As a float16, whose bias is 8 more.
  return f16ToFloat(static_cast<uint16_t>((bits & 0x80U) << 8 | (bits & 0x7fU) << 7)) * 256;
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_FLOAT8_H
