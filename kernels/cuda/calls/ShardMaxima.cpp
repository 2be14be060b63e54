// The call `shard_maxima` on a GPU, by the kernels of Float8Shards.cu.

#include "kernels/calls/ShardMaxima.h"
#include "kernels/cuda/Calls.h"

namespace zerocc::kernels::cuda {

Task prepareShardMaxima(Queue &queue, const Call &call) {
  return queue.prepare(ShardMaximaCall::arguments(call));
}

} // namespace zerocc::kernels::cuda
