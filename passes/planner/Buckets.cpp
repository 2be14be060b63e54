// Cuts the tensors into buckets, within the bounds of the config.

#include "passes/planner/Buckets.h"

#include "kernels/Layout.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

namespace zerocc::planner {
namespace {

constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

/// A gather of so few elements costs its latency and saves next to no memory.
constexpr int64_t kDefaultPersistence = 100'000;

int64_t roundUp(int64_t value, int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

struct TensorOrder {
  /// In order of first read. Those that nothing reads come last.
  std::vector<int> tensors;
  /// For each tensor, whether the forward pass comes back to it after others.
  std::vector<bool> isTied;
};

TensorOrder orderTensors(const Problem &problem) {
  TensorOrder order{.tensors = {}, .isTied = std::vector<bool>(problem.tensors.size())};
  // A tensor's place in the order, from 1. It is 0 until the tensor is read.
  std::vector<size_t> place(problem.tensors.size(), 0);

  const Program &program = problem.infer.ops.empty() ? problem.train[0] : problem.infer;
  for (int tensor : problem.readOrder.empty() ? readOrderOf(program) : problem.readOrder) {
    if (place[tensor] == 0) {
      order.tensors.push_back(tensor);
      place[tensor] = order.tensors.size();
    } else if (order.tensors.size() > place[tensor] + 1) {
      order.isTied[tensor] = true;
    }
  }

  for (int tensor = 0; tensor < std::ssize(problem.tensors); ++tensor)
    if (place[tensor] == 0)
      order.tensors.push_back(tensor);
  return order;
}

/// The most elements that the config's bounds allow a bucket.
int64_t capacityOf(const Bucket &bucket, const Problem &problem) {
  const SizeBounds &bounds = problem.options.bounds;
  int64_t capacity = kUnbounded;
  if (bucket.kind != TensorKind::Frozen)
    capacity = bounds.reduceBucket.value_or(kUnbounded);
  if (bucket.leanest.sharded)
    capacity = std::min(capacity, bounds.allGatherBucket.value_or(kUnbounded));

  if (bucket.leanest.residency == Residency::Fetch) {
    // Room for one bucket in use and one on its way.
    capacity = std::min(capacity, bounds.maxLive.value_or(kUnbounded) / 2);
    if (bounds.prefetch > 0)
      capacity = std::min(capacity, *bounds.prefetch);
  }
  return capacity;
}

Bucket emptyBucket(const Problem &problem, int stage, const Tensor &tensor, bool persistent) {
  stage = hasOwnCopies(problem, tensor.distinct) ? 0 : stage;
  bool gathered = stage == 3 && !persistent, frozen = tensor.kind == TensorKind::Frozen;
  return {.kind = tensor.kind,
          .distinct = tensor.distinct,
          .format = tensor.format,
          .leanest = {.residency = gathered ? Residency::Fetch : Residency::Always,
                      .sharded = frozen ? gathered : stage >= 1,
                      .deferred = !frozen && stage <= 1 && !problem.options.addsInFixedOrder()}};
}

/// The size that the bucket with this index aims for. A ramp doubles it from bucket to bucket.
int64_t targetElements(BucketSize size, int64_t index) {
  constexpr int64_t kRampBuckets = 3;
  int64_t halvings = size.ramps ? std::max<int64_t>(0, kRampBuckets - index) : 0;
  return size.elements >> halvings;
}

/// Where a bucket's next tensor would go. Every tensor starts a block.
int64_t nextOffset(const Problem &problem, const Bucket &bucket) {
  if (bucket.tensors.empty())
    return 0;
  return roundUp(bucket.offsets.back() + problem.tensors[bucket.tensors.back()].elements,
                 kernels::kBlockElements);
}

void append(const Problem &problem, Bucket &bucket, int tensor) {
  bucket.offsets.push_back(nextOffset(problem, bucket));
  bucket.tensors.push_back(tensor);
  bucket.elements = roundUp(nextOffset(problem, bucket), bucketUnit(problem));
}

} // namespace

std::vector<int> readOrderOf(const Program &program) {
  std::vector<int> order;
  std::set<int> ever, sinceAttention;
  for (const Op &op : program.ops) {
    if (op.isAttention() || program.tiles == 1)
      sinceAttention.clear();
    for (int tensor : op.reads) {
      bool isFirst = ever.insert(tensor).second;
      if (sinceAttention.insert(tensor).second && (isFirst || !op.backward))
        order.push_back(tensor);
    }
  }
  return order;
}

int64_t bucketUnit(const Problem &problem) {
  return problem.options.worldSize * kernels::kBlockElements;
}

int64_t shardGroup(const Problem &problem) {
  return problem.options.extensions.shardGroup.value_or(problem.options.worldSize);
}

std::optional<int64_t> secondaryGroup(const Problem &problem) {
  int64_t ranks = problem.options.extensions.secondaryGroup.value_or(problem.costs.ranksPerNode);
  int64_t shards = shardGroup(problem);
  if (ranks <= 1 || ranks >= shards || shards % ranks != 0)
    return std::nullopt;

  // The mesh needs groups that nest, which a node need not do with those that divide the work.
  auto nests = [&](int64_t group) { return ranks % group == 0 || group % ranks == 0; };
  return nests(problem.sequenceRanks) && nests(problem.expertBoundary()) ? std::optional(ranks)
                                                                         : std::nullopt;
}

int64_t peersWithin(const Problem &problem, int64_t ranks, bool distinct) {
  if (!distinct)
    return ranks;
  if (problem.hasExpertsOutermost())
    return std::min(ranks, problem.options.worldSize / problem.expertRanks);
  return std::max<int64_t>(ranks / problem.expertRanks, 1);
}

bool hasOwnCopies(const Problem &problem, bool distinct) {
  const Extensions &extensions = problem.options.extensions;
  return peersWithin(problem, problem.options.worldSize, distinct) == 1 &&
         extensions.parameters == Offload::None && !extensions.quantizedFrozen;
}

std::vector<Bucket> makeBuckets(const Problem &problem, int stage, BucketSize size) {
  const SizeBounds &bounds = problem.options.bounds;
  int64_t unit = bucketUnit(problem);
  TensorOrder order = orderTensors(problem);

  std::vector<Bucket> buckets;
  auto hasRoom = [&](int64_t index, const Tensor &tensor) {
    int64_t grown = roundUp(nextOffset(problem, buckets[index]) + tensor.elements, unit);
    return grown <= capacityOf(buckets[index], problem) &&
           grown <= roundUp(targetElements(size, index), unit);
  };

  // One bucket is being filled for each kind, format and residency.
  std::map<std::tuple<TensorKind, bool, Format, Residency>, int64_t> open;
  int64_t persistenceLeft = bounds.modelPersistence.value_or(kUnbounded);

  for (int index : order.tensors) {
    // Small tensors stay whole even in stage 3, as many as the config allows.
    const Tensor &tensor = problem.tensors[index];
    bool persistent =
        tensor.elements <= bounds.parameterPersistence.value_or(kDefaultPersistence) &&
        tensor.elements <= persistenceLeft;
    if (persistent)
      persistenceLeft -= tensor.elements;
    Bucket fresh = emptyBucket(problem, stage, tensor, persistent);

    // A tied tensor would drag its bucket's other tensors to each of its uses.
    if (order.isTied[index] && fresh.leanest.residency == Residency::Fetch) {
      append(problem, buckets.emplace_back(fresh), index);
      continue;
    }

    auto [current, isFirst] =
        open.try_emplace({fresh.kind, fresh.distinct, fresh.format, fresh.leanest.residency});
    if (isFirst || !hasRoom(current->second, tensor)) {
      current->second = std::ssize(buckets);
      buckets.push_back(fresh);
    }
    append(problem, buckets[current->second], index);
  }
  return buckets;
}

std::vector<int> bucketOfTensors(const Problem &problem, const std::vector<Bucket> &buckets) {
  std::vector<int> bucketOf(problem.tensors.size());
  for (int bucket = 0; bucket < std::ssize(buckets); ++bucket)
    for (int tensor : buckets[bucket].tensors)
      bucketOf[tensor] = bucket;
  return bucketOf;
}

BucketSize layerSize(const Problem &problem) {
  std::vector<int64_t> sizes;
  for (int tensor : orderTensors(problem).tensors)
    sizes.push_back(roundUp(problem.tensors[tensor].elements, kernels::kBlockElements));

  // The middle half of a model is nothing but layers, so a layer is the period of its sizes.
  auto begin = sizes.begin() + sizes.size() / 4, end = sizes.end() - sizes.size() / 4;
  int64_t period = 1;
  while (2 * period <= end - begin && !std::equal(begin + period, end, begin))
    ++period;

  auto layerEnd = begin + std::min<int64_t>(period, end - begin);
  return {.elements = std::accumulate(begin, layerEnd, int64_t{0}), .ramps = false};
}

} // namespace zerocc::planner
