// A grouped matmul's products by CUTLASS on sm_90, which reads each group's problem on the device.

#ifndef ZEROCC_KERNELS_CUDA_CUTLASS_H
#define ZEROCC_KERNELS_CUDA_CUTLASS_H

#include "kernels/Groups.h"

#include <cuda_runtime_api.h>

#include <functional>

namespace zerocc::kernels::cuda {

/// The task issues the products that `CutlassTable(args)` describes by the time they run.
/// `whyNotCutlass` must have no objection, and every operand must be aligned to 16 bytes.
std::function<void()> prepareCutlassProducts(const GroupedMatmulArguments &args,
                                             int multiprocessors, cudaStream_t stream);

/// It is in Queue.cpp, since nvcc cannot compile fmt's headers.
[[noreturn]] void failInCutlass(const char *action, const char *status);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_CUTLASS_H
