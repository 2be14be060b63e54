// Attention over packed documents: cuDNN takes the leading rows that it can, and our own kernels
// take the rest. Only the device knows which those are.

#ifndef ZEROCC_KERNELS_CUDA_PACKEDATTENTION_H
#define ZEROCC_KERNELS_CUDA_PACKEDATTENTION_H

#include "kernels/cuda/Cudnn.h"

namespace zerocc::kernels::cuda {

/// `graph` is the packed one for all rows of `args`, and must outlive the task. `workspace` holds a
/// `PackedWorkspace` and then the graph's own. A forward pass has only `args.forward`.
Task preparePacked(AttentionGradArguments args, cudnn::Pass pass, const cudnn::Graph &graph,
                   void *workspace, cudaStream_t stream);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_PACKEDATTENTION_H
