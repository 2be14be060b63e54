// What the calls on a rank's shard of a bucket have in common.

#ifndef ZEROCC_KERNELS_SHARDCALL_H
#define ZEROCC_KERNELS_SHARDCALL_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Float8Arguments.h"

namespace zerocc::kernels {

/// A call with the inputs `values` and `starts`. Its shard has the index
/// `(rank / group_stride) % group_size`.
class ShardCall : public CallDefinition {
public:
  using CallDefinition::CallDefinition;

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override {
    return fmt::format("{} of {} tensors", typeName(call["values"]), call["starts"].elements());
  }

protected:
  static constexpr OptionRule kGroupStride = {"group_stride", OptionKind::Integer, 1};
  static constexpr OptionRule kGroupSize = {"group_size", OptionKind::Integer, 1};

  static BucketShard shardOf(const Call &call) {
    const Operand &values = call["values"];
    int64_t blocks = values.elements() / kBlockElements;
    int64_t index = call.rank / call.integer("group_stride") % call.integer("group_size");

    return {.values = values.address,
            .starts = call.address<int32_t>("starts"),
            .tensors = call["starts"].elements(),
            .firstBlock = index * blocks,
            .blocks = blocks,
            .type = floatType(values.type)};
  }

  static Refusal checkShard(const Call &call) {
    const Shape &values = call["values"].shape, &starts = call["starts"].shape;
    if (values.size() != 1 || values[0] % kBlockElements != 0)
      return fmt::format("needs a vector of values in whole blocks of {}", kBlockElements);
    if (starts.size() != 1 || starts[0] == 0)
      return "needs a vector of at least one start";

    int64_t shards = call.integer("group_size");
    if (call.integer("group_stride") < 1 || shards < 1)
      return "needs a positive `group_stride` and `group_size`";
    if (values[0] / kBlockElements > INT32_MAX / shards)
      return "needs a bucket of fewer than 2^31 blocks";
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_SHARDCALL_H
