// Picks the buckets that make up each share of the weights.

#include "passes/planner/Policies.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace zerocc::planner {
namespace {

Place placeOf(Offload offload) { return offload == Offload::Disk ? Place::Disk : Place::Host; }

/// Applies `choose` to a share of the elements of the eligible buckets. It starts at `first`, where
/// transfers are hardest to hide, and spreads the rest evenly, so that no part of the micro-batch
/// has more to hide than another.
template <typename Eligible, typename Choose>
void chooseShare(const std::vector<Bucket> &buckets, int share, size_t first, Eligible isEligible,
                 Choose choose) {
  if (share == 0)
    return;

  // The fractional parts of multiples of the golden ratio are a low-discrepancy sequence: in their
  // order, every prefix is spread evenly over the buckets.
  std::vector<std::pair<double, size_t>> order;
  double total = 0;
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (!isEligible(i))
      continue;
    double multiple = std::abs(static_cast<double>(i) - first) * std::numbers::phi;
    order.emplace_back(multiple - std::floor(multiple), i);
    total += buckets[i].elements;
  }
  std::ranges::sort(order);

  double taken = 0;
  for (auto [fraction, i] : order)
    if (taken + buckets[i].elements <= total * share / kShareLevels) {
      taken += buckets[i].elements;
      choose(i);
    }
}

/// Frozen weights never change, so they need no gather at all unless the config objects.
bool mayKeepFrozenWhole(const StepOptions &options, const Settings &settings) {
  const SizeBounds &bounds = options.bounds;
  const Extensions &extensions = options.extensions;
  bool needsShards = extensions.quantizedFrozen || extensions.quantizedWeights ||
                     requiresSecondary(extensions) || settings.knobs[OffloadWeights] != 0;
  bool isBounded = bounds.parameterPersistence || bounds.modelPersistence || bounds.maxLive ||
                   bounds.maxReuseDistance;
  return !needsShards && !isBounded;
}

} // namespace

std::vector<BucketPolicy> choosePolicies(const Problem &problem, const std::vector<Bucket> &buckets,
                                         const Settings &settings) {
  const Extensions &extensions = problem.options.extensions;
  std::vector<BucketPolicy> policies;
  policies.reserve(buckets.size());
  for (const Bucket &bucket : buckets)
    policies.push_back(bucket.leanest);

  auto isTrained = [&](size_t i) { return buckets[i].kind != TensorKind::Frozen; };
  auto isGathered = [&](size_t i) { return policies[i].residency != Residency::Always; };
  auto isFreedAfterUse = [&](size_t i) { return policies[i].residency == Residency::Fetch; };

  // Residency comes first, since it decides which buckets the other shares apply to.
  bool keepsFrozenWhole = mayKeepFrozenWhole(problem.options, settings);
  auto mayPersist = [&](size_t i) { return keepsFrozenWhole && !isTrained(i); };
  auto gainsFromResidency = [&](size_t i) {
    return isFreedAfterUse(i) && (problem.options.accumulation > 1 || mayPersist(i));
  };
  chooseShare(buckets, settings.knobs[Resident], /*first=*/0, gainsFromResidency, [&](size_t i) {
    policies[i].residency = mayPersist(i) ? Residency::Always : Residency::Step;
    policies[i].sharded = !mayPersist(i);
  });

  // The backward pass begins with the last bucket.
  chooseShare(buckets, settings.knobs[Keep], /*first=*/buckets.size() - 1, isFreedAfterUse,
              [&](size_t i) { policies[i].keptForBackward = true; });

  chooseShare(buckets, settings.knobs[Defer], /*first=*/0, isTrained,
              [&](size_t i) { policies[i].deferred = true; });

  // A bound may yet turn a bucket that lasts the step into one that is gathered again.
  auto mayUseSecondary = [&](size_t i) {
    return isTrained(i) && !requiresSecondary(extensions) ? isFreedAfterUse(i) : isGathered(i);
  };
  chooseShare(buckets, settings.knobs[Secondary], /*first=*/0, mayUseSecondary,
              [&](size_t i) { policies[i].secondary = true; });

  chooseShare(buckets, settings.knobs[OffloadState], /*first=*/0, isTrained,
              [&](size_t i) { policies[i].state = placeOf(extensions.optimizer); });
  chooseShare(buckets, settings.knobs[OffloadWeights], /*first=*/0, isGathered,
              [&](size_t i) { policies[i].weights = placeOf(extensions.parameters); });

  auto hasStateOffloaded = [&](size_t i) { return policies[i].state != Place::Device; };
  chooseShare(buckets, settings.knobs[OffloadGradients], /*first=*/0, hasStateOffloaded,
              [&](size_t i) { policies[i].hostGradient = true; });
  return policies;
}

} // namespace zerocc::planner
