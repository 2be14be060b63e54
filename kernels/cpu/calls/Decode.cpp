// The call `decode` on the CPU.

#include "kernels/calls/Decode.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

Task prepareDecode(CallContext &context, const Call &call) {
  return [&workspace = context.workspace, args = DecodeCall::arguments(call)] {
    workspace.pool().parallelForRanges(args.elements, kStreamingGrain,
                                       [&](int64_t begin, int64_t end, int) {
                                         workspace.vectorKernels().decode(args, begin, end);
                                       });
  };
}

} // namespace zerocc::kernels::cpu
