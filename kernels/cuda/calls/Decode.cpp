// The call `decode` on a GPU, by the kernels of Decode.cu.

#include "kernels/calls/Decode.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareDecode(Queue &queue, const Call &call) {
  return queue.prepare(DecodeCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
