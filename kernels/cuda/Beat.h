// The kernel by which a stream tells the host how far it has come, even from inside a graph. A copy
// would do, but it could queue behind those of offloading.

#ifndef ZEROCC_KERNELS_CUDA_BEAT_H
#define ZEROCC_KERNELS_CUDA_BEAT_H

#include "kernels/cuda/Launches.h"

namespace zerocc::kernels::cuda {

/// One word, so that the host never reads half of it.
struct alignas(8) Beat {
  uint32_t count;
  float seconds; // that the work after it may take
};

/// Raises the count of `*latest`, which is in pinned memory.
struct BeatArguments {
  uint64_t *latest;
  float seconds;
};

Launches launchesFor(const BeatArguments &args);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_BEAT_H
