// Converts or quantises each parameter's part of a shard, a chunk at a time.

#include "runtime/weights/LoadShards.h"

#include "kernels/Float8.h"
#include "kernels/Quantize.h"

namespace zerocc::runtime {
namespace {

using plan::DType;

class BucketLoader {
public:
  BucketLoader(const plan::Plan &plan, const plan::Bucket &bucket, const InitialWeights &weights,
               int rank)
      : plan(plan), bucket(bucket), weights(weights), training(plan.training()->type()),
        part(plan::indexInGroup(plan::groupOrAlone(bucket.parts()), rank)) {
    plan::Group shards = plan::groupOrAlone(bucket.shards());
    shardElements = bucket.elements() / shards.size();
    shardStart = shardElements * plan::indexInGroup(shards, rank);
  }

  void load(Arena &arena, bool frozenOnly) {
    arena.fill(*bucket.storage(), 0);
    for (const plan::Slot *slot : plan::items(bucket.slots())) {
      if (frozenOnly && parameterIn(*slot).trainable())
        continue;

      int64_t end = std::min(slot->offset() + heldOf(*slot), shardStart + shardElements);
      for (int64_t at = std::max(slot->offset(), shardStart); at < end; at += kChunkElements)
        arena.write(*bucket.storage(), plan::bytesFor(bucket.type(), at - shardStart),
                    encode(*slot, elementAt(*slot, at), std::min(kChunkElements, end - at)));
    }

    // Those of weights that are cast from another type are derived with them.
    if (!plan::isFloat(bucket.type()))
      for (const plan::ScaledTensor *tensor : plan::items(bucket.scaled()))
        arena.write(*bucket.scales(), tensor->first_scale() * sizeof(float),
                    std::as_bytes(std::span<const float>(scalesOf(*tensor))));
  }

private:
  const plan::Parameter &parameterIn(const plan::Slot &slot) const {
    return *plan.parameters()->Get(slot.parameter());
  }
  int64_t heldOf(const plan::Slot &slot) const {
    return plan::elementsInSlot(bucket, parameterIn(slot));
  }
  /// The parameter's element that lies at `place` in the bucket.
  int64_t elementAt(const plan::Slot &slot, int64_t place) const {
    return part * heldOf(slot) + place - slot.offset();
  }

  static bool holds(const plan::ScaledTensor &tensor, const plan::Slot &slot) {
    return tensor.begin() <= slot.offset() && slot.offset() < tensor.end();
  }

  /// The matrices of a stack share one.
  float fp8ScaleOf(const plan::ScaledTensor &tensor) const {
    float largest = 0;
    for (const plan::Slot *slot : plan::items(bucket.slots()))
      if (holds(tensor, *slot))
        largest = std::max(largest, weights.largestMagnitude(slot->parameter()));

    roundFloats({&largest, 1}, training);
    return kernels::fp8Scale(largest, kernels::ElementType::F8E4M3);
  }

  std::vector<float> scalesOf(const plan::ScaledTensor &tensor) const {
    if (bucket.type() == DType::F8E4M3)
      return {fp8ScaleOf(tensor)};

    std::vector<float> scales;
    int64_t place = tensor.begin();
    for (const plan::Slot *slot : plan::items(bucket.slots())) {
      int64_t end = std::min(tensor.end(), slot->offset() + heldOf(*slot));
      for (; slot->offset() <= place && place < end; place += tensor.group_elements()) {
        auto [scale, offset] = weights.fourBit(slot->parameter()).groupOf(elementAt(*slot, place));
        scales.insert(scales.end(), {scale, offset});
      }
    }
    return scales;
  }

  std::vector<std::byte> encode(const plan::Slot &slot, int64_t first, int64_t count) const {
    if (plan::storedType(bucket.type()).isFourBit())
      return weights.fourBit(slot.parameter()).blocks(first, count);

    std::vector<std::byte> bytes(plan::bytesFor(bucket.type(), count));
    if (plan::isFloat(bucket.type())) {
      weights.read(slot.parameter(), first, bucket.type(), bytes);
      return bytes;
    }

    // Rounding to the training type first gives the bytes that a step would derive.
    std::vector<float> values(count);
    weights.read(slot.parameter(), first, values);
    roundFloats(values, training);
    if (bucket.type() == DType::Q8)
      quantizeToQ8(values, bytes);
    else
      castToFp8(values, slot, bytes);
    return bytes;
  }

  /// Zeros fill the last block, as they do in a bucket.
  static void quantizeToQ8(std::span<const float> values, std::span<std::byte> bytes) {
    for (; !values.empty(); bytes = bytes.subspan(kernels::kQ8.blockBytes())) {
      size_t count = std::min<size_t>(kernels::kBlockElements, values.size());
      kernels::BlockShare<kernels::OneThread> share = {};
      std::ranges::copy(values.first(count), share.values);
      values = values.subspan(count);

      kernels::QuantizedBlock<8> block;
      share.quantize(block);
      std::memcpy(bytes.data(), &block, sizeof block);
    }
  }

  void castToFp8(std::span<const float> values, const plan::Slot &slot,
                 std::span<std::byte> bytes) const {
    for (const plan::ScaledTensor *tensor : plan::items(bucket.scaled())) {
      if (!holds(*tensor, slot))
        continue;

      float reciprocal = 1 / fp8ScaleOf(*tensor);
      std::ranges::transform(values, bytes.begin(), [&](float value) {
        return std::byte{kernels::floatToFp8(value * reciprocal, kernels::ElementType::F8E4M3)};
      });
    }
  }

  const plan::Plan &plan;
  const plan::Bucket &bucket;
  const InitialWeights &weights;
  DType training;
  int64_t part, shardElements, shardStart;
};

} // namespace

void loadShards(const plan::Plan &plan, const InitialWeights &weights, Arena &arena, int rank,
                bool frozenOnly) {
  for (const plan::Bucket *bucket : plan::items(plan.buckets())) {
    for (const plan::Span *moment : plan::items(bucket->moments()))
      arena.fill(*moment, 0);
    if (plan::byteCount(bucket->storage()) > 0)
      BucketLoader(plan, *bucket, weights, rank).load(arena, frozenOnly);
  }
}

} // namespace zerocc::runtime
