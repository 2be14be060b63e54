// The call `matmul` on the CPU, by the tiles of kernels/cpu/Matmul.cpp.

#include "kernels/calls/Matmul.h"
#include "kernels/cpu/Calls.h"

namespace zerocc::kernels::cpu {

Task prepareMatmul(CallContext &context, const Call &call) {
  MatmulArguments args = MatmulCall::arguments(call);
  context.matmuls.prepare(args);
  return [&context, args] { context.matmuls.run(args); };
}

} // namespace zerocc::kernels::cpu
