// The call `attention_grad` on a GPU: by our own kernels if it is `tiled`, and else by cuDNN.

#include "kernels/calls/AttentionGrad.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareAttentionGrad(Queue &queue, const Call &call) {
  AttentionGradArguments args = AttentionGradCall::gradArguments(call);
  return AttentionCall::isTiled(call) ? queue.prepare(args)
                                      : queue.prepareOnCudnn(args, call.workspace);
}

} // namespace zerocc::kernels::cuda
