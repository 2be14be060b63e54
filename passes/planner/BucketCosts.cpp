// Runs the applying passes on probes, and keeps their traces.

#include "passes/planner/BucketCosts.h"

#include "passes/Pipelines.h"
#include "passes/planner/Probe.h"

namespace zerocc::planner {
namespace {

/// Packs values below 256 into one key. The search looks up a trace for each bucket of each plan.
template <typename... Fields>
uint64_t pack(Fields... fields) {
  uint64_t key = 0;
  ((key = key << 8 | static_cast<uint64_t>(fields)), ...);
  return key;
}

/// None or all are exact; any other share is rounded to one between them.
GradientMix mixOf(const Problem &problem, const Bucket &bucket, const BucketPolicy &policy) {
  // This only saves probes: where a gradient travels first, nothing is added in place.
  bool addsLocally =
      policy.deferred || peersWithin(problem, shardGroup(problem), bucket.distinct) == 1;
  if (problem.options.accumulation == 1 || !addsLocally || bucket.inPlaceElements == 0)
    return {};

  int64_t shares = bucket.inPlaceElements * GradientMix::kShares / bucket.elements;
  return {.inPlaceShares = std::max<int64_t>(1, shares),
          .lookupShares = bucket.lookupElements * GradientMix::kShares / bucket.elements,
          .restIsPadding = bucket.otherElements == 0};
}

} // namespace

double BucketCosts::transferSeconds(const Commands &commands) const {
  double seconds = 0;
  for (const Command &command : commands)
    if (command.stream != sched::Stream::Compute)
      seconds += command.seconds(units);
  return seconds;
}

BucketPricer::BucketPricer(const Problem &problem)
    : problem(problem), passes(problem.weightType.getContext()) {
  addStepPasses(passes, problem.options);
  addCommandPasses(passes, problem.options);
  passes.enableVerifier(false);
}

BucketCosts BucketPricer::costsOf(const Bucket &bucket, const BucketPolicy &policy) {
  GradientMix mix = mixOf(problem, bucket, policy);
  int flags = policy.sharded | policy.deferred << 1 | policy.secondary << 2 |
              policy.hostUpdate << 3 | bucket.distinct << 4 | bucket.format.stored << 5 |
              bucket.format.smallMoments << 6 | policy.hostGradient << 7;
  auto [found, isNew] =
      traces.try_emplace(pack(bucket.kind, policy.residency, policy.state, policy.weights, flags,
                              mix.inPlaceShares, mix.lookupShares, mix.restIsPadding));

  if (isNew) {
    Probe probe = buildProbe(problem, bucket, policy, mix);
    if (failed(passes.run(*probe.module)))
      llvm::reportFatalInternalError("the passes after zero-plan failed on the planner's probe");
    found->second = readProbe(probe, problem.costs);
  }
  return {&found->second, bucket.elements / bucketUnit(problem)};
}

bool BucketPricer::prefersHostUpdate(const Bucket &bucket, BucketPolicy policy, bool pipelined) {
  // The host's arithmetic need not give the device's bits.
  if (policy.state == Place::Device || problem.options.addsInFixedOrder())
    return false;

  auto updateSeconds = [&](bool onHost) {
    policy.hostUpdate = onHost;
    BucketCosts costs = costsOf(bucket, policy);

    llvm::SmallDenseMap<sched::Stream, double, 8> busy;
    for (const UpdateTrace &update : costs.trace->updates)
      for (const Command &command : update.commands)
        busy[command.stream] += command.seconds(costs.units);

    auto seconds = llvm::make_second_range(busy);
    return pipelined ? *llvm::max_element(seconds) : llvm::sum_of(seconds);
  };
  return updateSeconds(/*onHost=*/true) < updateSeconds(/*onHost=*/false);
}

} // namespace zerocc::planner
