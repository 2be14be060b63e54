// Prepares a plan's kernel calls for the GPU.

#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepare(Queue &queue, const Call &call) {
#define ZEROCC_CALL(Title, name)                                                                   \
  if (call.kernel == (name))                                                                       \
    return prepare##Title(queue, call);
#include "kernels/CudaCalls.inc"
#undef ZEROCC_CALL

  fail("there is no kernel '{}' for a GPU", call.kernel);
}

} // namespace zerocc::kernels::cuda
