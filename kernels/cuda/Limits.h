// What no attention kernel takes. The compiler checks this too, so it needs nothing of CUDA's.

#ifndef ZEROCC_KERNELS_CUDA_LIMITS_H
#define ZEROCC_KERNELS_CUDA_LIMITS_H

#include "kernels/cuda/Launches.h"
#include "runtime/base/Error.h"

namespace zerocc::kernels::cuda {

inline void checkAttentionLimits(int64_t headSize, int64_t queryLength, int64_t keyLength) {
  if (headSize > kMaxHeadSize)
    fail("attention on a GPU takes heads of up to {} elements, but the model's have {}; compile "
         "with --target cpu",
         kMaxHeadSize, headSize);
  if (queryLength > kMaxAttentionLength || keyLength > kMaxAttentionLength)
    fail("attention on a GPU takes rows of up to {} tokens; lower --cutoff_len",
         kMaxAttentionLength);
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_LIMITS_H
