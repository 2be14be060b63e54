// The call `grouped_matmul` on a GPU.

#include "kernels/calls/GroupedMatmul.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareGroupedMatmul(Queue &queue, const Call &call) {
  GroupedMatmulCall().requireWorkspace(call, Target::Cuda);
  return queue.prepare(GroupedMatmulCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
