// The call `cast_shard` on the CPU.

#include "kernels/calls/CastShard.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/ShardPieces.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

Task prepareCastShard(CallContext &context, const Call &call) {
  return [&workspace = context.workspace, args = CastShardCall::arguments(call)] {
    const BucketShard &shard = args.shard;
    for (int64_t tensor = 0; tensor < shard.tensors; ++tensor)
      args.writeScale(tensor);

    forEachPiece(workspace.pool(), shard, [&](int64_t tensor, int64_t first, int64_t count) {
      workspace.vectorKernels().narrowToFp8(elementAt(shard.values, shard.type, first), shard.type,
                                            args.scales[tensor * CastShardArguments::kScaleStride],
                                            args.result + first, ElementType::F8E4M3, count);
    });
  };
}

} // namespace zerocc::kernels::cpu
