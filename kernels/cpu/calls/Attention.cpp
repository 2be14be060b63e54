// The call `attention` on the CPU, by the tasks of kernels/cpu/Attention.cpp.

#include "kernels/calls/Attention.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/Kernels.h"

namespace zerocc::kernels::cpu {

Task prepareAttention(CallContext &context, const Call &call) {
  AttentionArguments args = AttentionCall::arguments(call);
  prepare(context.workspace, args);
  return [&context, args] { run(context.workspace, args); };
}

} // namespace zerocc::kernels::cpu
