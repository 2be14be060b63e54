// Attention on dense copies of one query head at a time. cuDNN's workspace is then that of one
// head, and its offsets are small.

#ifndef ZEROCC_KERNELS_CUDA_HEADBYHEAD_H
#define ZEROCC_KERNELS_CUDA_HEADBYHEAD_H

#include "kernels/Arguments.h"
#include "kernels/cuda/Api.h"

namespace zerocc::kernels::cuda {

/// Prepares a pass for a problem of one head, with the workspace that the copies leave.
using PrepareHead = std::function<Task(const AttentionGradArguments &, Scratch)>;

/// `workspace` holds a `HeadWorkspace`. A forward pass has only `args.forward`.
Task prepareHeadByHead(const AttentionGradArguments &args, bool gradient, Scratch workspace,
                       cudaStream_t stream, const PrepareHead &prepareHead);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_HEADBYHEAD_H
