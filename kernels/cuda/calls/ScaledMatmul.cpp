// The call `scaled_matmul` on a GPU, through cuBLASLt.

#include "kernels/calls/ScaledMatmul.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareScaledMatmul(Queue &queue, const Call &call) {
  return queue.prepare(ScaledMatmulCall::arguments(call), call.workspace);
}

} // namespace zerocc::kernels::cuda
