// The call `group_by` on a GPU, by the kernels of Routing.cu.

#include "kernels/calls/GroupBy.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareGroupBy(Queue &queue, const Call &call) {
  return queue.prepare(GroupByCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
