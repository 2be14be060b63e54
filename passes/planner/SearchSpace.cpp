// What each knob may be set to, and the policies that a setting gives the buckets.

#include "passes/planner/SearchSpace.h"

#include <cmath>
#include <numbers>

namespace zerocc::planner {
namespace {

constexpr int kShareLevels = 24;

bool requiresSecondary(const Extensions &extensions) { return extensions.secondaryGroup > 1; }

Place placeOf(Offload offload) { return offload == Offload::Disk ? Place::Disk : Place::Host; }

/// Applies `choose` to that share of the elements of the eligible buckets. It starts at `first`,
/// where transfers are hardest to hide, and spreads the rest evenly, so that every stretch of
/// compute has as little to hide as any other.
template <typename Eligible, typename Choose>
void chooseShare(const std::vector<Bucket> &buckets, int level, size_t first, Eligible eligible,
                 Choose choose) {
  if (level == 0)
    return;
  std::vector<std::pair<double, size_t>> order;
  double total = 0, taken = 0;
  for (size_t i = 0; i < buckets.size(); ++i) {
    if (!eligible(i))
      continue;
    double turns = std::abs(static_cast<double>(i) - first) * std::numbers::phi;
    order.emplace_back(turns - std::floor(turns), i);
    total += buckets[i].elements;
  }
  std::ranges::sort(order);
  for (auto [turn, i] : order)
    if (taken + buckets[i].elements <= total * level / kShareLevels) {
      taken += buckets[i].elements;
      choose(i);
    }
}

} // namespace

SearchSpace::SearchSpace(const Problem &problem)
    : SearchSpace(problem, std::make_shared<BucketPricer>(problem)) {}

SearchSpace::SearchSpace(const Problem &problem, const SearchSpace &similar)
    : SearchSpace(problem, similar.pricer) {}

SearchSpace::SearchSpace(const Problem &problem, std::shared_ptr<BucketPricer> pricer)
    : problem(problem), pricer(std::move(pricer)),
      evalTimeline(problem.infer, problem.costs, std::vector<bool>(problem.infer.ops.size())) {
  constexpr int64_t kSmallestBucket = 1 << 18;
  int64_t total = 0;
  for (const Tensor &tensor : problem.tensors)
    total += tensor.elements;
  for (int64_t parts : {1024, 256, 64, 16})
    if (int64_t size = std::max(total / parts, kSmallestBucket);
        sizes.empty() || size > sizes.back().elements)
      sizes.push_back({size, true});
  sizes.push_back(layerSize(problem));
  for (const Program &program : problem.train)
    recomputation.push_back(recomputationLevels(program));
}

Range SearchSpace::rangeOf(int stage, Knob knob) const {
  bool spread = problem.options.worldSize > 1, gathers = !hasOwnCopies(problem) && stage == 3;
  bool accumulates = problem.options.accumulation > 1;
  int deepest = 0;
  for (const auto &levels : recomputation)
    deepest = std::max<int>(deepest, std::ssize(levels) - 1);
  bool frozen = std::ranges::count(problem.tensors, TensorKind::Frozen, &Tensor::kind) > 0;
  const Extensions &extensions = problem.options.extensions;
  auto shares = [](bool possible, bool required) {
    return Range{possible && required ? kShareLevels : 0, possible ? kShareLevels : 0};
  };
  auto offloads = [&](Offload offload, bool possible) {
    bool required = offload == Offload::Host || offload == Offload::Disk;
    return shares(possible && (required || (offload == Offload::Auto && offloadAllowed)), required);
  };
  switch (knob) {
  case Secondary:
    return shares(gathers && secondaryGroup(problem), requiresSecondary(extensions));
  case OffloadState:
    return offloads(extensions.optimizer, true);
  case OffloadWeights:
    return offloads(extensions.parameters, gathers);
  case Variant:
    return {0, static_cast<int>(problem.train.size()) - 1};
  case Size:
    return {0, static_cast<int>(sizes.size()) - 1};
  case Recompute:
    return {problem.options.recompute == true ? deepest : 0,
            problem.options.recompute == false ? 0 : deepest};
  case Keep:
    return {0, gathers ? kShareLevels : 0};
  case Resident:
    return {0, gathers && (accumulates || frozen) ? kShareLevels : 0};
  case Defer:
    return {0, spread && stage >= 2 && accumulates && !problem.options.addsInFixedOrder()
                   ? kShareLevels
                   : 0};
  case Gathers:
    return {0, gathers ? Overlap::kLevels - 1 : 0};
  case Reductions:
    return {0, spread ? Overlap::kLevels - 1 : 0};
  case Updates: {
    bool mayOffload = offloads(extensions.optimizer, true).highest > 0 ||
                      offloads(extensions.parameters, gathers).highest > 0;
    return {0, mayOffload ? Overlap::kMostUpdates : 0};
  }
  case KnobCount:
    break;
  }
  return {};
}

bool SearchSpace::allowOffload() {
  offloadAllowed = true;
  const Extensions &extensions = problem.options.extensions;
  return extensions.optimizer == Offload::Auto || extensions.parameters == Offload::Auto;
}

Settings SearchSpace::fixedPolicy(int stage, bool recompute) const {
  Settings settings{stage};
  for (Knob knob : {Secondary, OffloadState, OffloadWeights})
    settings.knobs[knob] = rangeOf(stage, knob).lowest;
  settings.knobs[Size] = rangeOf(stage, Size).highest;
  Range repeats = rangeOf(stage, Recompute);
  settings.knobs[Recompute] = recompute ? repeats.highest : repeats.lowest;
  for (Knob knob : {Gathers, Reductions})
    settings.knobs[knob] = std::min(1, rangeOf(stage, knob).highest);
  return settings;
}

const std::vector<Bucket> &SearchSpace::bucketsOf(const Settings &settings) {
  int variant = settings.knobs[Variant], size = settings.knobs[Size];
  auto [found, fresh] = buckets.try_emplace({settings.stage, size, variant});
  if (!fresh)
    return found->second;

  found->second = makeBuckets(problem, settings.stage, sizes[size]);
  for (Bucket &bucket : found->second) {
    for (int tensor : bucket.tensors) {
      bool isInPlace = problem.train[variant].accumulatedInPlace.contains(tensor);
      (isInPlace ? bucket.inPlaceElements : bucket.otherElements) +=
          problem.tensors[tensor].elements;
    }
  }
  return found->second;
}

const BucketUses &SearchSpace::usesOf(const Settings &settings) {
  int variant = settings.knobs[Variant];
  int level = std::min<int>(settings.knobs[Recompute], recomputation[variant].size() - 1);
  const Timeline &timeline = timelines
                                 .try_emplace({variant, level}, problem.train[variant],
                                              problem.costs, recomputation[variant][level])
                                 .first->second;
  return uses
      .try_emplace({variant, level, settings.stage, settings.knobs[Size]}, problem, timeline,
                   bucketsOf(settings))
      .first->second;
}

std::vector<BucketPolicy> SearchSpace::policiesOf(const Settings &settings) {
  const std::vector<Bucket> &all = bucketsOf(settings);
  std::vector<BucketPolicy> policies;
  policies.reserve(all.size());
  for (const Bucket &bucket : all)
    policies.push_back(bucket.leanest);

  // Frozen weights never change, so they need no gather at all where no bound objects.
  const SizeBounds &bounds = problem.options.bounds;
  const Extensions &extensions = problem.options.extensions;
  bool mayPersist = !extensions.quantizedFrozen && !extensions.quantizedWeights &&
                    !requiresSecondary(extensions) && settings.knobs[OffloadWeights] == 0 &&
                    !bounds.parameterPersistence && !bounds.modelPersistence && !bounds.maxLive &&
                    !bounds.maxReuseDistance;
  auto persists = [&](size_t i) { return mayPersist && all[i].kind == TensorKind::Frozen; };
  auto isGathered = [&](size_t i) { return policies[i].residency == Residency::Fetch; };
  chooseShare(
      all, settings.knobs[Resident], 0,
      [&](size_t i) { return isGathered(i) && (problem.options.accumulation > 1 || persists(i)); },
      [&](size_t i) {
        policies[i].residency = persists(i) ? Residency::Always : Residency::Step;
        policies[i].sharded = !persists(i);
      });
  chooseShare(all, settings.knobs[Keep], all.size() - 1, isGathered,
              [&](size_t i) { policies[i].keptForBackward = true; });
  auto isTrained = [&](size_t i) { return all[i].kind != TensorKind::Frozen; };
  chooseShare(all, settings.knobs[Defer], 0, isTrained,
              [&](size_t i) { policies[i].deferred = true; });
  auto isSharded = [&](size_t i) { return policies[i].residency != Residency::Always; };
  chooseShare(
      all, settings.knobs[Secondary], 0,
      [&](size_t i) { // A bound may yet turn a bucket that lasts the step into one that is gathered
                      // again.
        return isTrained(i) && !requiresSecondary(extensions) ? isGathered(i) : isSharded(i);
      },
      [&](size_t i) { policies[i].secondary = true; });
  chooseShare(all, settings.knobs[OffloadState], 0, isTrained,
              [&](size_t i) { policies[i].state = placeOf(extensions.optimizer); });
  chooseShare(all, settings.knobs[OffloadWeights], 0, isSharded,
              [&](size_t i) { policies[i].weights = placeOf(extensions.parameters); });
  return policies;
}

Schedule SearchSpace::scheduleOf(const Settings &settings) {
  return makeSchedule(
      problem, *pricer, usesOf(settings), policiesOf(settings),
      {settings.knobs[Gathers], settings.knobs[Reductions], settings.knobs[Updates]});
}

const BucketUses &SearchSpace::evalUsesOf(const Settings &settings) {
  std::array key{settings.stage, settings.knobs[Size], settings.knobs[Variant]};
  return evalUses.try_emplace(key, problem, evalTimeline, bucketsOf(settings)).first->second;
}

Schedule SearchSpace::evalScheduleOf(const Settings &settings, const Schedule &step) {
  return makeSchedule(problem, *pricer, evalUsesOf(settings), step.policies,
                      {.gathers = std::min(1, settings.knobs[Gathers])});
}

Estimate SearchSpace::estimateOf(const Settings &settings) {
  auto [found, fresh] = estimates.try_emplace(settings);
  Estimate &estimate = found->second;
  if (!fresh)
    return estimate;

  const BucketUses &used = usesOf(settings);
  Schedule schedule = scheduleOf(settings);
  estimate = {estimateTime(problem, used, schedule).seconds,
              estimateMemory(problem, used, schedule)};

  // Evaluation keeps the loss's usual chunks, so it can need more than a step that has shorter
  // ones.
  if (settings.knobs[Variant] > 0 && evalTimeline.size() > 0)
    estimate.bytes = std::max(estimate.bytes, estimateMemory(problem, evalUsesOf(settings),
                                                             evalScheduleOf(settings, schedule)));
  return estimate;
}

} // namespace zerocc::planner
