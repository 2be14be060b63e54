// The call `attention_grad` on the CPU, by the tasks of kernels/cpu/Attention.cpp.

#include "kernels/calls/AttentionGrad.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/Kernels.h"

namespace zerocc::kernels::cpu {

Task prepareAttentionGrad(CallContext &context, const Call &call) {
  AttentionGradArguments args = AttentionGradCall::gradArguments(call);
  prepare(context.workspace, args);
  return [&context, args] { run(context.workspace, args); };
}

} // namespace zerocc::kernels::cpu
