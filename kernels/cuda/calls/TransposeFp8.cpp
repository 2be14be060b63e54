// The call `transpose_fp8` on a GPU, by the kernels of Float8Matrices.cu.

#include "kernels/calls/TransposeFp8.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareTransposeFp8(Queue &queue, const Call &call) {
  return queue.prepare(TransposeFp8Call::arguments(call));
}

} // namespace zerocc::kernels::cuda
