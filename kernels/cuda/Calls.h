// Runs a library call on a GPU.

#ifndef ZEROCC_KERNELS_CUDA_CALLS_H
#define ZEROCC_KERNELS_CUDA_CALLS_H

#include "kernels/Call.h"
#include "kernels/cuda/Queue.h"

namespace zerocc::kernels::cuda {

/// `call` has passed its check, and has its addresses. The task does not refer to it.
Task prepare(Queue &queue, const Call &call);

// Each of these is in kernels/cuda/calls.
#define ZEROCC_CALL(Title, name) Task prepare##Title(Queue &queue, const Call &call);
#include "kernels/CudaCalls.inc"
#undef ZEROCC_CALL

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_CALLS_H
