// The call `cast_shard` on a GPU, by the kernels of Float8Shards.cu.

#include "kernels/calls/CastShard.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareCastShard(Queue &queue, const Call &call) {
  return queue.prepare(CastShardCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
