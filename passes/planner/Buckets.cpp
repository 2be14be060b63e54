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

struct Usage {
  std::vector<int> order;
  /// Tied tensors, which would drag their bucket's other tensors to each of their uses.
  std::vector<bool> scattered;
};

Usage findUsage(const Problem &problem) {
  Usage usage{{}, std::vector<bool>(problem.tensors.size())};
  std::vector<size_t> seenAfter(problem.tensors.size(), 0);
  auto read = [&](int tensor, bool backward) {
    if (seenAfter[tensor] == 0) {
      usage.order.push_back(tensor);
      seenAfter[tensor] = usage.order.size();
    } else if (!backward && usage.order.size() > seenAfter[tensor] + 1) {
      usage.scattered[tensor] = true;
    }
  };
  for (int tensor : problem.readOrder)
    read(tensor, /*backward=*/false);
  if (problem.readOrder.empty())
    for (const Op &op : (problem.infer.ops.empty() ? problem.train[0] : problem.infer).ops)
      for (int tensor : op.reads)
        read(tensor, op.backward);
  for (int tensor = 0; tensor < std::ssize(problem.tensors); ++tensor)
    if (seenAfter[tensor] == 0)
      usage.order.push_back(tensor);
  return usage;
}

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

Bucket emptyBucket(const Problem &problem, int stage, TensorKind kind, bool persistent) {
  stage = hasOwnCopies(problem) ? 0 : stage;
  bool gathered = stage == 3 && !persistent, frozen = kind == TensorKind::Frozen;
  return {.kind = kind,
          .leanest = {.residency = gathered ? Residency::Fetch : Residency::Always,
                      .sharded = frozen ? gathered : stage >= 1,
                      .deferred = !frozen && stage <= 1 && !problem.options.addsInFixedOrder()}};
}

} // namespace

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
  return ranks;
}

bool hasOwnCopies(const Problem &problem) {
  const Extensions &extensions = problem.options.extensions;
  return problem.options.worldSize == 1 && extensions.parameters == Offload::None &&
         !extensions.quantizedFrozen;
}

std::vector<Bucket> makeBuckets(const Problem &problem, int stage, BucketSize size) {
  Usage usage = findUsage(problem);
  int64_t unit = bucketUnit(problem);
  int64_t persistenceLeft = problem.options.bounds.modelPersistence.value_or(kUnbounded);

  std::vector<Bucket> buckets;
  std::map<std::pair<TensorKind, Residency>, size_t> open;
  for (int index : usage.order) {
    const Tensor &tensor = problem.tensors[index];
    bool persistent =
        tensor.elements <=
        std::min(problem.options.bounds.parameterPersistence.value_or(kDefaultPersistence),
                 persistenceLeft);
    persistenceLeft -= persistent ? tensor.elements : 0;
    Bucket fresh = emptyBucket(problem, stage, tensor.kind, persistent);
    bool alone = usage.scattered[index] && fresh.leanest.residency == Residency::Fetch;

    auto endOf = [&](const Bucket &bucket) {
      return roundUp(bucket.offsets.back() + problem.tensors[bucket.tensors.back()].elements,
                     kernels::kBlockElements);
    };
    auto fits = [&](const Bucket &bucket) {
      constexpr int64_t kRampBuckets = 3;
      int64_t halvings =
          size.ramps ? std::max<int64_t>(0, kRampBuckets - (&bucket - buckets.data())) : 0;
      return roundUp(endOf(bucket) + tensor.elements, unit) <=
             std::min(capacityOf(bucket, problem), roundUp(size.elements >> halvings, unit));
    };
    size_t chosen = buckets.size();
    if (!alone) {
      size_t &current =
          open.try_emplace({fresh.kind, fresh.leanest.residency}, chosen).first->second;
      if (current == chosen || !fits(buckets[current]))
        current = chosen;
      chosen = current;
    }
    if (chosen == buckets.size())
      buckets.push_back(fresh);

    Bucket &bucket = buckets[chosen];
    bucket.offsets.push_back(bucket.tensors.empty() ? 0 : endOf(bucket));
    bucket.tensors.push_back(index);
    bucket.elements = roundUp(endOf(bucket), unit);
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
  for (int tensor : findUsage(problem).order)
    sizes.push_back(roundUp(problem.tensors[tensor].elements, kernels::kBlockElements));
  // The middle half of a model is nothing but layers.
  auto begin = sizes.begin() + sizes.size() / 4, end = sizes.end() - sizes.size() / 4;
  int64_t period = 1;
  while (2 * period <= end - begin && !std::equal(begin + period, end, begin))
    ++period;
  return {std::accumulate(begin, begin + std::min<int64_t>(period, end - begin), int64_t{0}),
          false};
}

} // namespace zerocc::planner
