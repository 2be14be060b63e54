// The plans that the search chooses among, and their estimates.

#ifndef ZEROCC_PASSES_PLANNER_SEARCHSPACE_H
#define ZEROCC_PASSES_PLANNER_SEARCHSPACE_H

#include "passes/planner/Estimate.h"
#include "passes/planner/Settings.h"

#include <array>
#include <map>

namespace zerocc::planner {

/// The values that a knob may take, both ends included.
struct Range {
  int lowest = 0, highest = 0;
};

/// Builds the parts of a plan on demand, and keeps those that plans share.
class SearchSpace {
public:
  explicit SearchSpace(const Problem &problem);
  /// For a problem that differs from that of `similar` only in its bounds. It saves probes.
  SearchSpace(const Problem &problem, const SearchSpace &similar);

  const Problem &getProblem() const { return problem; }
  BucketPricer &getPricer() { return *pricer; }
  Range rangeOf(int stage, Knob knob) const;

  /// Opens the knobs for what is offloaded only if needed. Returns whether there are any.
  bool allowOffload();

  /// Like FSDP2: a bucket a layer, one gather ahead, one reduction behind, and nothing kept.
  Settings fixedPolicy(int stage, bool recompute) const;

  const BucketUses &usesOf(const Settings &settings);
  Schedule scheduleOf(const Settings &settings);

  /// Evaluation keeps the policies of the step, and gathers at most one bucket ahead.
  const BucketUses &evalUsesOf(const Settings &settings);
  Schedule evalScheduleOf(const Settings &settings, const Schedule &step);

  Estimate estimateOf(const Settings &settings);

private:
  SearchSpace(const Problem &problem, std::shared_ptr<BucketPricer> pricer);

  const std::vector<Bucket> &bucketsOf(const Settings &settings);

  const Problem &problem;
  std::shared_ptr<BucketPricer> pricer;
  bool offloadAllowed = false;

  /// The values of the `Size` knob.
  std::vector<BucketSize> sizes;
  /// For each variant and level, the ops that are dropped.
  std::vector<std::vector<std::vector<bool>>> recomputation;

  // Caches, each keyed by the settings that its values depend on.
  std::map<std::array<int, 3>, std::vector<Bucket>> buckets;
  std::map<std::array<int, 3>, Timeline> timelines;
  std::map<std::array<int, 5>, BucketUses> uses;
  Timeline evalTimeline;
  std::map<std::array<int, 3>, BucketUses> evalUses;
  std::map<Settings, Estimate> estimates;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_SEARCHSPACE_H
