// Passes over memory that make, move and widen FP8.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_FLOAT8_H
#define ZEROCC_KERNELS_CPU_VECTOR_FLOAT8_H

#include "kernels/Float8Arguments.h"
#include "kernels/cpu/vector/Bytes.h"
#include "kernels/cpu/vector/Streams.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

inline uint32_t largestMagnitude(const void *data, FloatType type, int64_t elements) {
  Ints largest = 0;
  for (int64_t index = 0; index < elements; index += kLanes)
    largest = __builtin_elementwise_max(
        largest, __builtin_bit_cast(Ints, loadAs(data, type, index)) & INT32_MAX);
  return __builtin_reduce_max(largest);
}

/// The compiler vectorises the shared `floatToFp8`.
template <ElementType Type>
void narrowAs(const void *from, FloatType fromType, float scale, uint8_t *to, int64_t elements) {
  // The scale is a power of two, so this is exact.
  float factor = 1 / scale;

  for (int64_t at = 0; at < elements; at += kFp8Multiple) {
    alignas(Floats) float values[kFp8Multiple];
    convert(elementAt(from, fromType, at), fromType, values, FloatType::F32, kFp8Multiple);
#pragma clang loop vectorize_width(kFp8Multiple) unroll(disable)
    for (int64_t i = 0; i < kFp8Multiple; ++i) [[clang::always_inline]]
      to[at + i] = floatToFp8(values[i] * factor, Type);
  }
}

inline void narrowToFp8(const void *from, FloatType fromType, float scale, uint8_t *to,
                        ElementType toType, int64_t elements) {
  if (toType == ElementType::F8E4M3)
    narrowAs<ElementType::F8E4M3>(from, fromType, scale, to, elements);
  else
    narrowAs<ElementType::F8E5M2>(from, fromType, scale, to, elements);
}

/// By way of float16, as in `fp8ToFloat`.
inline void widenFp8(const uint8_t *from, ElementType fromType, void *to, FloatType toType,
                     int64_t elements) {
  for (int64_t index = 0; index < elements; index += kLanes) {
    HalfBits bits = __builtin_convertvector(load(from + index), HalfBits) << 8;
    float factor = 1;
    if (fromType == ElementType::F8E4M3) {
      HalfBits magnitude = bits & 0x7f00;
      bits = magnitude == 0x7f00 ? bits : (bits ^ magnitude) | magnitude >> 1;
      factor = 256;
    }

    // No value needs rounding, so bf16 is the upper half.
    Floats values = widenF16(bits) * factor;
    store(static_cast<uint16_t *>(to) + index,
          toType == FloatType::F16
              ? narrowToF16(values)
              : __builtin_convertvector(__builtin_bit_cast(Bits, values) >> 16, HalfBits));
  }
}

inline void transposeBytes(const uint8_t *from, int64_t fromStride, uint8_t *to, int64_t toStride,
                           int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; column += 16)
    for (int64_t row = 0; row < rows; row += 16)
      transposeSquare(from + row * fromStride + column, fromStride, to + column * toStride + row,
                      toStride);
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_FLOAT8_H
