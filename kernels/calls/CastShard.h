// This rank's shard of a bucket in E4M3, and the scales of all the bucket's tensors.

#ifndef ZEROCC_KERNELS_CALLS_CASTSHARD_H
#define ZEROCC_KERNELS_CALLS_CASTSHARD_H

#include "kernels/ShardCall.h"

namespace zerocc::kernels {

class CastShardCall final : public ShardCall {
public:
  CastShardCall()
      : ShardCall({.inputs = {{"values"}, {"starts", Accepts::Int32}, {"maxima", Accepts::Float32}},
                   .outputs = {{"result", Accepts::Fp8}, {"scales", Accepts::Float32}},
                   .options = {{"first", OptionKind::Integer}, kGroupStride, kGroupSize}}) {}

  static CastShardArguments arguments(const Call &call) {
    return {.shard = shardOf(call),
            .maxima = call.address<float>("maxima"),
            .result = call.address<uint8_t>("result"),
            .scales = call.address<float>("scales"),
            .ranks = call["maxima"].shape[0],
            .columns = call["maxima"].shape[1],
            .first = call.integer("first")};
  }

private:
  Refusal checkShapes(const Call &call) const override {
    if (Refusal refusal = checkShard(call); !refusal.empty())
      return refusal;

    const Shape &maxima = call["maxima"].shape;
    int64_t tensors = call["starts"].elements(), first = call.integer("first");
    if (maxima.size() != 2 || maxima[0] == 0)
      return "needs a row of maxima for each rank";
    if (first < 0 || first + tensors > maxima[1])
      return fmt::format("cannot take {} maxima from column {} of {}", tensors, first, maxima[1]);

    const Operand &result = call["result"];
    if (result.type != ElementType::F8E4M3 || result.shape != call["values"].shape)
      return "needs a result in f8E4M3FN for each value";
    if (call["scales"].shape != Shape{tensors, CastShardArguments::kScaleStride})
      return fmt::format("needs `scales` of {} x {}", tensors, CastShardArguments::kScaleStride);
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_CASTSHARD_H
