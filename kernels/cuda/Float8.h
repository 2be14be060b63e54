// Rounds registers to FP8.

#ifndef ZEROCC_KERNELS_CUDA_FLOAT8_H
#define ZEROCC_KERNELS_CUDA_FLOAT8_H

#include "kernels/Float8.h"
#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {

/// Eight codes, the first in the lowest byte.
using EightCodes = Vector<uint32_t, 2>;

/// The first is in the low byte. For values in range both ways give the same bits; the hardware
/// saturates the others.
template <ElementType Type>
ZEROCC_DEVICE uint32_t roundPairToFp8(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint16_t codes = 0;
  if constexpr (Type == ElementType::F8E4M3)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(second), "f"(first));
  return codes;
#else
  return floatToFp8(first, Type) | uint32_t{floatToFp8(second, Type)} << 8;
#endif
}

/// `factor` is the reciprocal of a scale, which is exact.
template <ElementType Type>
ZEROCC_DEVICE EightCodes roundToFp8(const Floats<kWideElements> &values, float factor) {
  EightCodes codes = {};
  ZEROCC_UNROLL
  for (int i = 0; i < kWideElements; i += 2)
    codes.at[i / 4] |= roundPairToFp8<Type>(values.at[i] * factor, values.at[i + 1] * factor)
                       << 8 * (i % 4);
  return codes;
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_FLOAT8_H
