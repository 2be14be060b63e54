// The call `attention` on a GPU: by our own kernels if it is `tiled`, and else by cuDNN.

#include "kernels/calls/Attention.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareAttention(Queue &queue, const Call &call) {
  AttentionArguments args = AttentionCall::arguments(call);
  return AttentionCall::isTiled(call) ? queue.prepare(args)
                                      : queue.prepareOnCudnn(args, call.workspace);
}

} // namespace zerocc::kernels::cuda
