// When the gathers and reductions of one micro-batch happen.

#ifndef ZEROCC_PASSES_PLANNER_SCHEDULE_H
#define ZEROCC_PASSES_PLANNER_SCHEDULE_H

#include "passes/planner/BucketCosts.h"
#include "passes/planner/Fetches.h"

namespace zerocc::planner {

/// A reduction starts after position `ready`, and compute waits for it after `awaited`.
struct Reduction {
  int bucket, ready, awaited;
};

/// How far transfers may run ahead of, or behind, the compute that they belong to.
struct Overlap {
  /// Transfers do not overlap compute.
  static constexpr int kNone = 0;
  /// A transfer reaches to that of the neighbouring bucket.
  static constexpr int kNeighbour = 1;
  /// From this level on, a transfer takes the time that it needs, while 2^(level - kTimed) typical
  /// buckets or fewer are waiting.
  static constexpr int kTimed = 2;
  static constexpr int kLevels = 8;
  int gathers = kNeighbour, reductions = kNeighbour;

  /// How many later offloaded updates start before one is awaited. With two, a bucket is copied in,
  /// one is updated and one is copied out, all at once.
  static constexpr int kMostUpdates = 2;
  int updates = 0;
};

struct Schedule {
  /// What was asked for, less what the bounds forbid.
  std::vector<BucketPolicy> policies;
  std::vector<BucketCosts> costs;

  /// In order of `first`, and so of `start`. A bucket that is always whole has none.
  std::vector<Fetch> fetches;
  std::vector<Reduction> reductions;
  int updateOverlap = 0;
};

Schedule makeSchedule(const Problem &problem, BucketPricer &pricer, const BucketUses &uses,
                      std::vector<BucketPolicy> policies, Overlap overlap);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_SCHEDULE_H
