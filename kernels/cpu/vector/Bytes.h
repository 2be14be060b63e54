// Vectors of 16 bytes, which every instruction set has.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_BYTES_H
#define ZEROCC_KERNELS_CPU_VECTOR_BYTES_H

#include "kernels/cpu/vector/Vector.h"

#include <array>

#ifdef ZEROCC_ISA_FEATURES
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

using Bytes = uint8_t __attribute__((ext_vector_type(16)));

ZEROCC_INLINE Bytes loadBytes(const void *data) {
  Bytes bytes;
  __builtin_memcpy(&bytes, data, sizeof bytes);
  return bytes;
}

ZEROCC_INLINE void storeBytes(void *data, Bytes bytes) {
  __builtin_memcpy(data, &bytes, sizeof bytes);
}

/// a[0], b[0], a[1], b[1] and so on.
ZEROCC_INLINE std::array<Bytes, 2> interleave(Bytes a, Bytes b) {
  return {
      __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
      __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
}

/// Whether `lookUp` is one instruction.
#if defined(ZEROCC_ISA_FEATURES) || defined(__aarch64__)
constexpr bool kLooksUpBytes = true;
#else
constexpr bool kLooksUpBytes = false;
#endif

/// Each of `places` is below 16.
ZEROCC_INLINE Bytes lookUp(Bytes table, Bytes places) {
#ifdef ZEROCC_ISA_FEATURES
  return __builtin_bit_cast(Bytes, _mm_shuffle_epi8(__builtin_bit_cast(__m128i, table),
                                                    __builtin_bit_cast(__m128i, places)));
#elif defined(__aarch64__)
  return __builtin_bit_cast(Bytes, vqtbl1q_u8(__builtin_bit_cast(uint8x16_t, table),
                                              __builtin_bit_cast(uint8x16_t, places)));
#else
  return __builtin_shufflevector(table, places);
#endif
}

/// Transposes 16 x 16 bytes.
ZEROCC_INLINE void transposeSquare(const uint8_t *from, int64_t fromStride, uint8_t *to,
                                   int64_t toStride) {
  std::array<Bytes, 16> rows;
  for (int row = 0; row < 16; ++row)
    rows[row] = loadBytes(from + row * fromStride);

  // A round rotates the eight bits of a byte's row and column by one.
#pragma unroll
  for (int round = 0; round < 4; ++round) {
    std::array<Bytes, 16> before = rows;
    for (int row = 0; row < 8; ++row) {
      auto [first, second] = interleave(before[row], before[row + 8]);
      rows[2 * row] = first;
      rows[2 * row + 1] = second;
    }
  }

  for (int row = 0; row < 16; ++row)
    storeBytes(to + row * toStride, rows[row]);
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_BYTES_H
