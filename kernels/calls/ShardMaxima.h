// The largest magnitude of each tensor of a bucket, as far as this rank's shard holds it.

#ifndef ZEROCC_KERNELS_CALLS_SHARDMAXIMA_H
#define ZEROCC_KERNELS_CALLS_SHARDMAXIMA_H

#include "kernels/ShardCall.h"

namespace zerocc::kernels {

class ShardMaximaCall final : public ShardCall {
public:
  ShardMaximaCall()
      : ShardCall({.inputs = {{"values"}, {"starts", Accepts::Int32}},
                   .outputs = {{"result", Accepts::Float32}},
                   .options = {kGroupStride, kGroupSize}}) {}

  static ShardMaximaArguments arguments(const Call &call) {
    return {.shard = shardOf(call), .result = call.address<float>("result")};
  }

private:
  Refusal checkShapes(const Call &call) const override {
    if (Refusal refusal = checkShard(call); !refusal.empty())
      return refusal;
    return call["result"].shape == call["starts"].shape ? "" : "needs a result for each start";
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_SHARDMAXIMA_H
