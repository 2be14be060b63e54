// Finds the bounds of a config that cost time, by planning again without them.

#include "passes/planner/Explain.h"

#include <fmt/format.h>

namespace zerocc::planner {
namespace {

/// The share of a step's time that is worth a warning.
constexpr double kCostly = 0.02;

/// A bound, and its key in the config.
struct BoundKey {
  const char *name;
  std::optional<int64_t> SizeBounds::*bound;
};

constexpr BoundKey kBoundKeys[] = {
    {"reduce_bucket_size", &SizeBounds::reduceBucket},
    {"allgather_bucket_size", &SizeBounds::allGatherBucket},
    {"stage3_prefetch_bucket_size", &SizeBounds::prefetch},
    {"stage3_max_live_parameters", &SizeBounds::maxLive},
    {"stage3_max_reuse_distance", &SizeBounds::maxReuseDistance},
    {"stage3_param_persistence_threshold", &SizeBounds::parameterPersistence},
    {"stage3_model_persistence_threshold", &SizeBounds::modelPersistence},
};

/// Whether putting one bound back, alone, spoils the best plan without bounds. To take one away
/// instead would miss bounds that hide each other, as the live and reuse bounds do.
bool isToBlame(BoundKey key, const SearchSpace &bounded, const Choice &best) {
  Problem problem = bounded.getProblem();
  problem.options.bounds = {};
  problem.options.bounds.*key.bound = bounded.getProblem().options.bounds.*key.bound;
  SearchSpace space(problem, bounded);

  auto isWorse = [&](Estimate estimate) {
    return estimate.seconds * (1 - kCostly) > best.estimate.seconds ||
           estimate.bytes > problem.options.memoryLimit;
  };
  // The first test only saves a search.
  return isWorse(space.estimateOf(best.settings)) && isWorse(search(space).estimate);
}

} // namespace

std::optional<std::string> findCostlyBounds(const SearchSpace &bounded, const Choice &choice) {
  const Problem &problem = bounded.getProblem();
  std::vector<BoundKey> given;
  for (BoundKey key : kBoundKeys)
    if ((problem.options.bounds.*key.bound).has_value())
      given.push_back(key);
  if (given.empty())
    return {};

  Problem unbounded = problem;
  unbounded.options.bounds = {};
  SearchSpace unboundedSpace(unbounded, bounded);
  Choice best = search(unboundedSpace);
  double gain = 1 - best.estimate.seconds / choice.estimate.seconds;
  if (gain <= kCostly || best.estimate.bytes > problem.options.memoryLimit)
    return {};

  std::vector<std::string> blamed;
  for (BoundKey key : given)
    if (isToBlame(key, bounded, best))
      blamed.push_back(fmt::format("'{}'", key.name));

  // If none is to blame alone, they all are together.
  if (blamed.empty())
    for (BoundKey key : given)
      blamed.push_back(fmt::format("'{}'", key.name));

  return {fmt::format("the config's {} {} the plan back; with \"auto\" the step is predicted to "
                      "take {:.1f}% less time",
                      fmt::join(blamed, " and "), blamed.size() > 1 ? "hold" : "holds",
                      100 * gain)};
}

} // namespace zerocc::planner
