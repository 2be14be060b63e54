// Decodes and encodes the blocks of 8-bit AdamW.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_MOMENTS_H
#define ZEROCC_KERNELS_CPU_VECTOR_MOMENTS_H

#include "kernels/Moments.h"
#include "kernels/cpu/vector/Vector.h"

#ifdef ZEROCC_ISA_FEATURES
#include "kernels/cpu/vector/MomentFormulas.h"
#endif

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

template <bool Signed>
ZEROCC_INLINE void decodeMoments(const MomentBlock &block, float *values) {
  float scale = block.scale;
#ifdef ZEROCC_ISA_FEATURES
  for (int64_t at = 0; at < kBlockElements; at += MomentFormulas<Signed>::kRun)
    MomentFormulas<Signed>::decode(block.codes + at, scale, values + at);
#else
  for (int64_t at = 0; at < kBlockElements; ++at)
    values[at] = kMomentTable<Signed>.values[block.codes[at]] * scale;
#endif
}

template <bool Signed>
void encodeByTable(const float *values, float factor, uint8_t *codes, int64_t count) {
  int32_t positions[kBlockElements];
  for (int64_t at = 0; at < count; ++at) {
    float unit = values[at] * factor;
    positions[at] = MomentTable<Signed>::positionOf(bitCast<int32_t>(unit), unit < 0);
  }

  for (int64_t at = 0; at < count; ++at)
    codes[at] = kMomentTable<Signed>.codeAt(positions[at]);
}

template <bool Signed>
ZEROCC_INLINE void encodeMoments(const float *values, MomentBlock &block) {
  Ints largest = 0;
  for (int64_t at = 0; at < kBlockElements; at += kLanes)
    largest =
        __builtin_elementwise_max(largest, __builtin_bit_cast(Ints, load(values + at)) & INT32_MAX);
  block.scale = bitCast<float>(__builtin_reduce_max(largest));
  float factor = reciprocalOfScale(block.scale);

#ifdef ZEROCC_ISA_FEATURES
  if (bitCast<uint32_t>(block.scale) < kInfinityBits) {
    constexpr int64_t kRun = MomentFormulas<Signed>::kRun;
    __m256i magnitudes[kBlockElements / 8], classes[kBlockElements / 8];
    for (int64_t at = 0; at < kBlockElements; at += kRun)
      MomentFormulas<Signed>::classify(values + at, factor, magnitudes + at / 8, classes + at / 8);

    for (int64_t at = 0; at < kBlockElements; at += kRun)
      if (!MomentFormulas<Signed>::encode(values + at, magnitudes + at / 8, classes + at / 8,
                                          block.codes + at)) [[unlikely]]
        encodeByTable<Signed>(values + at, factor, block.codes + at, kRun);
    return;
  }
#endif
  encodeByTable<Signed>(values, factor, block.codes, kBlockElements);
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_MOMENTS_H
