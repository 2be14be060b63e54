// The call `matmul` on a GPU, through cuBLASLt.

#include "kernels/calls/Matmul.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareMatmul(Queue &queue, const Call &call) {
  return queue.prepare(MatmulCall::arguments(call), call.workspace);
}

} // namespace zerocc::kernels::cuda
