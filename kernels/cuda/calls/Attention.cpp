// The call `attention` on a GPU: through cuDNN, or else by the kernel of Attention.cu.

#include "kernels/calls/Attention.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareAttention(Queue &queue, const Call &call) {
  return queue.prepare(AttentionCall::arguments(call), call.workspace);
}

} // namespace zerocc::kernels::cuda
