// The call `scatter_add` on a GPU, by the kernel of Sums.cu.

#include "kernels/calls/ScatterAdd.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareScatterAdd(Queue &queue, const Call &call) {
  return queue.prepare(ScatterAddCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
