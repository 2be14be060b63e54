// The call `scatter_add` on the CPU.

#include "kernels/calls/ScatterAdd.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/Kernels.h"

namespace zerocc::kernels::cpu {

Task prepareScatterAdd(CallContext &context, const Call &call) {
  return [&context, args = ScatterAddCall::arguments(call)] { run(context.workspace, args); };
}

} // namespace zerocc::kernels::cpu
