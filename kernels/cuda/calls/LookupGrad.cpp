// The call `lookup_grad` on a GPU, by the kernels of Lookups.cu.

#include "kernels/calls/LookupGrad.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareLookupGrad(Queue &queue, const Call &call) {
  return queue.prepare(LookupGradCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
