// The call `top_k` on a GPU, by the kernels of Routing.cu.

#include "kernels/calls/TopK.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareTopK(Queue &queue, const Call &call) {
  return queue.prepare(TopKCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
