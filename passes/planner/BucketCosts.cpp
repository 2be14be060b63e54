#include "passes/planner/BucketCosts.h"

#include "kernels/Layout.h"

#include <set>

namespace zerocc::planner {
namespace {

constexpr int64_t kFloat = 4;

int64_t quantizedBytes(int64_t elements, int64_t bits) {
  return elements / kernels::kBlockElements *
         (bits == 8 ? kernels::kQ8 : kernels::kQ4).blockBytes();
}

class Costing {
public:
  Costing(const Problem &problem, const Bucket &bucket, const Treatment &treatment)
      : problem(problem), costs(problem.costs), widths(problem.widths),
        extensions(problem.extensions), bucket(bucket), treatment(treatment),
        ranks(shardRanks(problem, bucket, treatment)), shard(bucket.elements / ranks) {}

  FetchCosts fetch(bool again) const {
    int64_t whole = weightBytes(bucket.elements);
    FetchCosts fetch;
    if (again && secondary() > 0) {
      fetch.seconds = over(Collective::AllGather, whole, {1, *extensions.secondaryGroup});
    } else {
      fetch.seconds = over(Collective::AllGather, whole, {1, ranks}) +
                      move(whole / ranks, treatment.weights, Place::Device) +
                      (secondary() > 0 ? costs.streamingSeconds(2 * secondary()) : 0);
      fetch.inFlight = treatment.weights != Place::Device && ranks > 1 ? whole / ranks : 0;
    }
    if (gathersQuantized(problem, bucket, treatment)) {
      fetch.seconds += costs.streamingSeconds(whole + bucket.elements * widths.training);
      fetch.inFlight += whole;
    }
    return fetch;
  }

  int64_t secondary() const {
    bool copied = treatment.secondary && !isFrozen() && treatment.residency == Residency::Fetch;
    return copied ? weightBytes(bucket.elements) / *extensions.secondaryGroup : 0;
  }

  int64_t state() const {
    int64_t kept = treatment.residency == Residency::Always ? bucket.elements : shard;
    int64_t weights = treatment.weights == Place::Device ? weightBytes(kept) : 0;
    bool quantized = gathersQuantized(problem, bucket, treatment);
    if (isFrozen())
      return weights + (weights > 0 && quantized && !extensions.quantizedFrozen
                            ? shard * widths.training
                            : 0);
    bool masterServes = kept == shard && widths.training == kFloat && !quantized &&
                        treatment.state == treatment.weights;
    int64_t feedback = 0;
    if (quantizesGradient() && extensions.feedback)
      for (Group hop : hops())
        feedback += quantizedBytes(bucket.elements / hop.stride, 8);
    return (treatment.state == Place::Device ? optimizerBytes() : 0) +
           (masterServes ? 0 : weights) + feedback;
  }

  GradientCosts gradient(Turn turn) const {
    GradientCosts result = problem.reproducible ? inFixedOrder(turn) : inAnyOrder(turn);
    if (turn.last && !problem.reproducible && treatment.sharded && ranks < problem.worldSize) {
      result.linkSeconds +=
          over(Collective::AllReduce, result.totalAfter, {ranks, problem.worldSize / ranks});
      result.inFlight += result.totalAfter;
    }
    return result;
  }

  /// The update of offloaded state, with every copy that it takes.
  double offloadSeconds(Place where) const {
    double seconds = 2 * move(optimizerBytes(), treatment.state, where) +
                     move(finalGradientBytes(), Place::Device, where) +
                     move(weightBytes(shard), where, treatment.weights);
    return seconds + (where == Place::Host ? costs.hostSeconds(updateBytes())
                                           : costs.streamingSeconds(updateBytes()));
  }

  UpdateCosts update() const {
    if (isFrozen())
      return {};
    UpdateCosts result{.normSeconds = costs.streamingSeconds(finalGradientBytes())};
    if (treatment.state == Place::Device) {
      result.computeSeconds = costs.streamingSeconds(updateBytes());
      result.offloadSeconds = move(weightBytes(shard), Place::Device, treatment.weights);
    } else {
      bool onHost = updatesOnHost(problem, bucket, treatment);
      result.offloadSeconds = offloadSeconds(onHost ? Place::Host : Place::Device);
      // `init` takes the master through the device in any case.
      result.scratchBytes = onHost ? shard * kFloat : optimizerBytes();
    }
    if (ranks > 1 && treatment.residency == Residency::Always)
      result.linkSeconds = over(Collective::AllGather, weightBytes(bucket.elements), {1, ranks});
    if (gathersQuantized(problem, bucket, treatment))
      result.computeSeconds += costs.streamingSeconds(shard * widths.training + weightBytes(shard));
    if (result.linkSeconds + result.offloadSeconds > 0 ||
        gathersQuantized(problem, bucket, treatment))
      result.scratchBytes += roundedBytes();
    if (bucket.kind == TensorKind::Muon) {
      // The direction; and on an owner the matrix, two iterates, a Gram matrix and its polynomial.
      constexpr int64_t kOwnerCopies = 5;
      int64_t largest = 0;
      for (int tensor : bucket.tensors)
        largest = std::max(largest, problem.tensors[tensor].elements);
      result.scratchBytes += (shard + kOwnerCopies * largest) * widths.training;
    }
    return result;
  }

private:
  bool isFrozen() const { return bucket.kind == TensorKind::Frozen; }
  bool quantizesGradient() const { return extensions.quantizedGradients && ranks > 1; }

  double over(Collective kind, int64_t bytes, Group group) const {
    return costs.collective(kind, bytes, group).seconds();
  }

  double move(int64_t bytes, Place from, Place to) const {
    auto [near, far] = std::minmax(from, to);
    return (near == Place::Device && far != near ? costs.moveSeconds(bytes, Place::Host) : 0) +
           (far == Place::Disk && far != near ? costs.moveSeconds(bytes, Place::Disk) : 0);
  }

  int64_t weightBytes(int64_t elements) const {
    return gathersQuantized(problem, bucket, treatment) ? quantizedBytes(elements, 8)
                                                        : elements * widths.training;
  }
  int64_t optimizerBytes() const {
    return shard * kFloat * (1 + (bucket.kind == TensorKind::Muon ? 1 : problem.moments));
  }
  int64_t roundedBytes() const { return widths.training == kFloat ? 0 : shard * widths.training; }
  int64_t finalGradientBytes() const {
    if (problem.reproducible)
      return shard * kFloat;
    return shard *
           (problem.accumulation == 1 || treatment.deferred ? widths.wire : widths.accumulator);
  }
  int64_t updateBytes() const {
    return finalGradientBytes() + 2 * optimizerBytes() + roundedBytes();
  }

  /// The all-to-alls of a quantised reduction: within the node, then between nodes.
  std::vector<Group> hops() const {
    int64_t node = 1;
    for (int64_t group : nestedGroups(problem))
      node = group <= costs.ranksPerNode ? group : node;
    if (node == 1 || node >= ranks)
      return {{1, ranks}};
    return {{1, node}, {node, ranks / node}};
  }

  /// Adds the cost of reducing the packed gradient, and returns the bytes that a sum then reads.
  int64_t reduce(GradientCosts &result) const {
    int64_t packed = bucket.elements * widths.wire, read = packed;
    if (!quantizesGradient()) {
      result.linkSeconds += treatment.sharded
                                ? over(Collective::ReduceScatter, packed, {1, ranks})
                                : over(Collective::AllReduce, packed, {1, problem.worldSize});
      result.inFlight += result.linkSeconds > 0 ? packed : 0;
      return shard * widths.wire;
    }
    for (Group hop : hops()) {
      int64_t elements = bucket.elements / hop.stride, blocks = quantizedBytes(elements, 4);
      double seconds = costs.streamingSeconds(
          read + blocks + (extensions.feedback ? 2 * quantizedBytes(elements, 8) : 0));
      (hop.stride == 1 ? result.computeSeconds : result.linkSeconds) += seconds;
      result.linkSeconds += over(Collective::AllToAll, blocks, hop);
      result.inFlight += 2 * blocks;
      read = blocks;
    }
    return read;
  }

  GradientCosts inAnyOrder(Turn turn) const {
    int64_t packed = bucket.elements * widths.wire;
    int64_t total = (treatment.deferred ? bucket.elements : shard) * widths.accumulator;
    GradientCosts result{.totalBefore = turn.first ? 0 : total, .totalAfter = total};
    if (turn.last && (turn.first || treatment.deferred))
      result.totalAfter = shard * widths.wire;
    // The first term becomes the total as it is, if their types agree.
    bool adds = !turn.first || (!turn.last && widths.wire != widths.accumulator);
    // Matmuls add to a float32 total as they go, in place of writing their own result.
    bool inPlace = !turn.last && widths.accumulator == kFloat;
    if (adds && treatment.deferred)
      result.computeSeconds = costs.streamingSeconds(
          result.totalBefore + (inPlace ? total - packed : packed + (turn.last ? packed : total)));
    if (treatment.deferred && !turn.last)
      return result;

    int64_t delivered = reduce(result);
    bool accumulates = adds && !treatment.deferred;
    if (accumulates || quantizesGradient())
      result.linkSeconds += costs.streamingSeconds(
          delivered + (accumulates ? result.totalBefore : 0) + result.totalAfter);
    result.inFlight += accumulates && !quantizesGradient() ? delivered : 0;
    return result;
  }

  GradientCosts inFixedOrder(Turn turn) const {
    Group world{1, problem.worldSize};
    int64_t packed = bucket.elements * widths.wire, total = bucket.elements / world.size * kFloat;
    GradientCosts result{.totalBefore = turn.first ? 0 : total, .totalAfter = total};
    (world.size > 1 ? result.linkSeconds : result.computeSeconds) =
        costs.streamingSeconds(packed + result.totalBefore + total);
    result.linkSeconds += over(Collective::AllToAll, packed, world);
    result.inFlight = world.size > 1 ? 2 * packed : 0;
    if (turn.last && ranks < world.size) {
      result.totalAfter = shard * kFloat;
      result.linkSeconds += over(Collective::AllGather, bucket.elements * kFloat, world);
      result.inFlight += total + (ranks > 1 ? bucket.elements * kFloat : 0);
    }
    return result;
  }

  const Problem &problem;
  const CostModel &costs;
  const Widths &widths;
  const Extensions &extensions;
  const Bucket &bucket;
  const Treatment &treatment;
  int64_t ranks, shard;
};

} // namespace

std::vector<int64_t> nestedGroups(const Problem &problem) {
  int64_t world = problem.worldSize, node = problem.costs.ranksPerNode;
  std::set<int64_t> groups{world, problem.extensions.shardGroup.value_or(world),
                           problem.extensions.secondaryGroup.value_or(world)};
  if (std::ranges::all_of(groups,
                          [&](int64_t size) { return size % node == 0 || node % size == 0; }))
    groups.insert(node);
  return {groups.begin(), groups.end()};
}

int64_t shardRanks(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  if (!treatment.sharded)
    return 1;
  // Frozen weights never change, so the secondary copy is the only one that they need.
  if (bucket.kind == TensorKind::Frozen && treatment.secondary)
    return *problem.extensions.secondaryGroup;
  return problem.extensions.shardGroup.value_or(problem.worldSize);
}

bool gathersQuantized(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  return treatment.residency != Residency::Always &&
         (problem.extensions.quantizedWeights ||
          (problem.extensions.quantizedFrozen && bucket.kind == TensorKind::Frozen));
}

bool updatesOnHost(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  Costing costing(problem, bucket, treatment);
  return treatment.state != Place::Device && !problem.reproducible &&
         costing.offloadSeconds(Place::Host) < costing.offloadSeconds(Place::Device);
}

FetchCosts fetchCosts(const Problem &problem, const Bucket &bucket, const Treatment &treatment,
                      bool again) {
  return Costing(problem, bucket, treatment).fetch(again);
}

int64_t secondaryBytes(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  return Costing(problem, bucket, treatment).secondary();
}

int64_t stateBytes(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  return Costing(problem, bucket, treatment).state();
}

GradientCosts gradientCosts(const Problem &problem, const Bucket &bucket,
                            const Treatment &treatment, Turn turn) {
  return Costing(problem, bucket, treatment).gradient(turn);
}

UpdateCosts updateCosts(const Problem &problem, const Bucket &bucket, const Treatment &treatment) {
  return Costing(problem, bucket, treatment).update();
}

} // namespace zerocc::planner
