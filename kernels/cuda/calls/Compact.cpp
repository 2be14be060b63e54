// The call `compact` on a GPU, by the kernels of Lookups.cu.

#include "kernels/calls/Compact.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareCompact(Queue &queue, const Call &call) {
  return queue.prepare(CompactCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
