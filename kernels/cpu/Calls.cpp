// Prepares a plan's kernel calls for the CPU.

#include "kernels/cpu/Calls.h"

#include "kernels/Error.h"

namespace zerocc::kernels::cpu {

Task prepare(CallContext &context, const Call &call) {
#define ZEROCC_CALL(Title, name, hasCudaKernel)                                                    \
  if (call.kernel == (name))                                                                       \
    return prepare##Title(context, call);
#include "kernels/Calls.inc"
#undef ZEROCC_CALL

  fail("there is no kernel '{}'", call.kernel);
}

} // namespace zerocc::kernels::cpu
