// The call `shard_maxima` on the CPU.

#include "kernels/calls/ShardMaxima.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/ShardPieces.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

Task prepareShardMaxima(CallContext &context, const Call &call) {
  return [&workspace = context.workspace, args = ShardMaximaCall::arguments(call)] {
    const BucketShard &shard = args.shard;
    std::fill_n(args.result, shard.tensors, 0.0F);

    std::mutex mutex;
    forEachPiece(workspace.pool(), shard, [&](int64_t tensor, int64_t first, int64_t count) {
      uint32_t largest = workspace.vectorKernels().largestMagnitude(
          elementAt(shard.values, shard.type, first), shard.type, count);
      std::lock_guard lock(mutex);
      args.result[tensor] =
          bitCast<float>(std::max(largest, bitCast<uint32_t>(args.result[tensor])));
    });
  };
}

} // namespace zerocc::kernels::cpu
