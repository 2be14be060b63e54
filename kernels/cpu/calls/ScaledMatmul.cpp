// The call `scaled_matmul` on the CPU.

#include "kernels/calls/ScaledMatmul.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {
namespace {

void widen(Workspace &workspace, const void *from, ElementType fromType, void *to, FloatType toType,
           int64_t elements) {
  workspace.pool().parallelForRanges(
      elements, kStreamingGrain, [&](int64_t begin, int64_t end, int) {
        workspace.vectorKernels().widenFp8(static_cast<const uint8_t *>(from) + begin, fromType,
                                           elementAt(to, toType, begin), toType, end - begin);
      });
}

} // namespace

Task prepareScaledMatmul(CallContext &context, const Call &call) {
  int64_t needed = ScaledMatmulCall().workspaceBytes(call, Target::Cpu);
  if (call.workspace.bytes < needed)
    fail("scaled_matmul needs a workspace of {} bytes on the CPU, but has {}; compile the plan "
         "again",
         needed, call.workspace.bytes);

  // How a product is tiled depends on whether alpha is 1, which only the scales will tell.
  ScaledMatmulArguments args = ScaledMatmulCall::arguments(call);
  for (float alpha : {1.0F, 2.0F}) {
    MatmulArguments product = args.product;
    product.alpha = alpha;
    context.matmuls.prepare(product);
  }

  return [&context, args, a = call.workspace.address] {
    MatmulArguments product = args.product;
    void *b = elementAt(a, product.inputType, product.m * product.k);
    widen(context.workspace, product.a, args.typeA, a, product.inputType, product.m * product.k);
    widen(context.workspace, product.b, args.typeB, b, product.inputType, product.n * product.k);

    product.a = a;
    product.b = b;
    product.alpha *= *args.scaleA * *args.scaleB;
    context.matmuls.run(product);
  };
}

} // namespace zerocc::kernels::cpu
