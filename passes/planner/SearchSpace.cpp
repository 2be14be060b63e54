// What each knob may be set to, and the schedule and estimate of each plan.

#include "passes/planner/SearchSpace.h"

#include "passes/planner/Policies.h"

namespace zerocc::planner {
namespace {

/// Some fractions of the model, from the smallest, and then a bucket a layer.
std::vector<BucketSize> bucketSizesFor(const Problem &problem) {
  constexpr int64_t kSmallestBucket = 1 << 18;
  int64_t total = 0;
  for (const Tensor &tensor : problem.tensors)
    total += tensor.elements;

  std::vector<BucketSize> sizes;
  for (int64_t parts : {1024, 256, 64, 16}) {
    int64_t elements = std::max(total / parts, kSmallestBucket);
    if (sizes.empty() || elements > sizes.back().elements)
      sizes.push_back({.elements = elements, .ramps = true});
  }
  sizes.push_back(layerSize(problem));
  return sizes;
}

Range shareRange(bool isPossible, bool isRequired = false) {
  if (!isPossible)
    return {};
  return {.lowest = isRequired ? kShareLevels : 0, .highest = kShareLevels};
}

Range offloadRange(Offload offload, bool allowsAuto) {
  bool isRequired = offload == Offload::Host || offload == Offload::Disk;
  return shareRange(isRequired || (offload == Offload::Auto && allowsAuto), isRequired);
}

} // namespace

SearchSpace::SearchSpace(const Problem &problem)
    : SearchSpace(problem, std::make_shared<BucketPricer>(problem)) {}

SearchSpace::SearchSpace(const Problem &problem, const SearchSpace &similar)
    : SearchSpace(problem, similar.pricer) {}

SearchSpace::SearchSpace(const Problem &problem, std::shared_ptr<BucketPricer> pricer)
    : problem(problem), pricer(std::move(pricer)), sizes(bucketSizesFor(problem)),
      evalTimeline(problem.infer, problem.costs, std::vector<bool>(problem.infer.ops.size())) {
  for (const Program &program : problem.train)
    recomputation.push_back(
        recomputationLevels(program, /*everyLayer=*/problem.options.longRows || program.tiles > 1));
}

Range SearchSpace::rangeOf(int stage, Knob knob) const {
  const StepOptions &options = problem.options;
  const Extensions &extensions = options.extensions;
  bool reduces = options.worldSize > 1, accumulates = options.accumulation > 1;
  bool gathers = stage == 3 && !hasOwnCopies(problem);

  switch (knob) {
  case Variant:
    return {0, static_cast<int>(problem.train.size()) - 1};
  case Size:
    return {0, static_cast<int>(sizes.size()) - 1};
  case Recompute: {
    int deepest = 0;
    for (const auto &levels : recomputation)
      deepest = std::max<int>(deepest, std::ssize(levels) - 1);
    return {options.recompute == true ? deepest : 0, options.recompute == false ? 0 : deepest};
  }

  case Gathers:
    return {0, gathers ? Overlap::kLevels - 1 : 0};
  case Reductions:
    return {0, reduces ? Overlap::kLevels - 1 : 0};
  case Updates: {
    bool mayOffload =
        rangeOf(stage, OffloadState).highest > 0 || rangeOf(stage, OffloadWeights).highest > 0;
    return {0, mayOffload && problem.options.overlapsUpdates ? Overlap::kMostUpdates : 0};
  }

  case Keep:
    return shareRange(gathers);
  case Resident: {
    bool hasFrozen = std::ranges::count(problem.tensors, TensorKind::Frozen, &Tensor::kind) > 0;
    return shareRange(gathers && (accumulates || hasFrozen));
  }
  case Defer:
    return shareRange(reduces && stage >= 2 && accumulates && !options.addsInFixedOrder());
  case Secondary:
    return shareRange(gathers && secondaryGroup(problem), requiresSecondary(extensions));
  case OffloadState:
    return offloadRange(extensions.optimizer, offloadAllowed);
  case OffloadWeights:
    return gathers ? offloadRange(extensions.parameters, offloadAllowed) : Range{};

  case OffloadGradients:
    return shareRange(options.longRows && rangeOf(stage, OffloadState).highest > 0 &&
                      !extensions.quantizedGradients);
  case OffloadActivations:
    return shareRange(options.longRows);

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
    settings.knobs[knob] = std::min(Overlap::kNeighbour, rangeOf(stage, knob).highest);
  return settings;
}

const std::vector<Bucket> &SearchSpace::bucketsOf(const Settings &settings) {
  int variant = settings.knobs[Variant], size = settings.knobs[Size];
  auto [found, isNew] = buckets.try_emplace({settings.stage, size, variant});
  if (!isNew)
    return found->second;

  found->second = makeBuckets(problem, settings.stage, sizes[size]);
  for (Bucket &bucket : found->second) {
    for (int tensor : bucket.tensors) {
      const Program &program = problem.train[variant];
      int64_t elements = problem.tensors[tensor].elements;

      bool isInPlace = program.accumulatedInPlace.contains(tensor);
      (isInPlace ? bucket.inPlaceElements : bucket.otherElements) += elements;
      bucket.lookupElements += program.lookedUp.contains(tensor) ? elements : 0;
    }
  }
  return found->second;
}

const BucketUses &SearchSpace::usesOf(const Settings &settings) {
  int variant = settings.knobs[Variant];
  int level = std::min<int>(settings.knobs[Recompute], recomputation[variant].size() - 1);
  const std::vector<bool> &dropped = recomputation[variant][level];

  int evicted = settings.knobs[OffloadActivations];
  auto timeline = timelines
                      .try_emplace({variant, level, evicted}, problem.train[variant], problem.costs,
                                   dropped, 1.0 * evicted / kShareLevels)
                      .first;
  std::array key{variant, level, evicted, settings.stage, settings.knobs[Size]};
  return uses.try_emplace(key, problem, timeline->second, bucketsOf(settings)).first->second;
}

Schedule SearchSpace::scheduleOf(const Settings &settings) {
  const BucketUses &used = usesOf(settings);
  Overlap overlap{.gathers = settings.knobs[Gathers],
                  .reductions = settings.knobs[Reductions],
                  .updates = settings.knobs[Updates]};
  return makeSchedule(problem, *pricer, used, choosePolicies(problem, used.buckets, settings),
                      overlap);
}

const BucketUses &SearchSpace::evalUsesOf(const Settings &settings) {
  std::array key{settings.stage, settings.knobs[Size], settings.knobs[Variant]};
  return evalUses.try_emplace(key, problem, evalTimeline, bucketsOf(settings)).first->second;
}

Schedule SearchSpace::evalScheduleOf(const Settings &settings, const Schedule &step) {
  return makeSchedule(problem, *pricer, evalUsesOf(settings), step.policies,
                      {.gathers = std::min(Overlap::kNeighbour, settings.knobs[Gathers])});
}

Estimate SearchSpace::estimateOf(const Settings &settings) {
  auto [found, isNew] = estimates.try_emplace(settings);
  Estimate &estimate = found->second;
  if (!isNew)
    return estimate;

  const BucketUses &used = usesOf(settings);
  Schedule schedule = scheduleOf(settings);
  estimate = {estimateTime(problem, used, schedule).seconds,
              estimateMemory(problem, used, schedule)};

  if (settings.knobs[OffloadActivations] > 0 || settings.knobs[OffloadGradients] > 0)
    estimate.overflowsHost =
        estimateHostMemory(used, schedule) >
        problem.costs.roomOnHost(problem.options.hostMemoryLimit, estimate.bytes);

  // Evaluation keeps the loss's usual chunks, so it can need more than a step with shorter ones.
  if (settings.knobs[Variant] > 0 && evalTimeline.size() > 0)
    estimate.bytes = std::max(estimate.bytes, estimateMemory(problem, evalUsesOf(settings),
                                                             evalScheduleOf(settings, schedule)));
  return estimate;
}

} // namespace zerocc::planner
