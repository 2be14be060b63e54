// The kernel that moves one head between a tensor and a dense copy.

#ifndef ZEROCC_KERNELS_CUDA_LINES_H
#define ZEROCC_KERNELS_CUDA_LINES_H

#include "kernels/cuda/Launches.h"

namespace zerocc::kernels::cuda {

/// Runs of elements that start `stride` apart.
struct Lines {
  void *data;
  FloatType type;
  int64_t stride;
};

/// to = from + addend, rounded once.
struct MoveLinesArguments {
  Lines from, to;
  int64_t count, width;
  const float *addend = nullptr; // [count, width], which may be `to`
};

Launches launchesFor(const MoveLinesArguments &args);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_LINES_H
