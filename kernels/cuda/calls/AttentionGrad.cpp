// The call `attention_grad` on a GPU: through cuDNN, or else by the kernels of AttentionGrad.cu.

#include "kernels/calls/AttentionGrad.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareAttentionGrad(Queue &queue, const Call &call) {
  return queue.prepare(AttentionGradCall::gradArguments(call), call.workspace);
}

} // namespace zerocc::kernels::cuda
