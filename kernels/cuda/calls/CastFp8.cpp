// The call `cast_fp8` on a GPU, by the kernels of Float8Matrices.cu.

#include "kernels/calls/CastFp8.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareCastFp8(Queue &queue, const Call &call) {
  return queue.prepare(CastFp8Call::arguments(call));
}

} // namespace zerocc::kernels::cuda
