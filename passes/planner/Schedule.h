// When the gathers and reductions of one micro-batch happen.

#ifndef ZEROCC_PASSES_PLANNER_SCHEDULE_H
#define ZEROCC_PASSES_PLANNER_SCHEDULE_H

#include "passes/planner/BucketCosts.h"
#include "passes/planner/Timeline.h"

namespace zerocc::planner {

/// The positions between two reads of a bucket, over which it is either kept or gathered again.
struct Gap {
  int bucket;
  /// -1 before its first read.
  int before;
  int after;
  /// The elements of other buckets that are read between two uses of one tensor. It is 0 where the
  /// bucket's next tensor is used for the first time.
  int64_t reuseDistance;
  bool crossesToBackward;
};

/// Where a timeline uses each bucket.
struct BucketUses {
  BucketUses(const Problem &problem, const Timeline &timeline, const std::vector<Bucket> &buckets);

  const Timeline &timeline;
  const std::vector<Bucket> &buckets;
  /// In order of `after`.
  std::vector<Gap> gaps;
  /// For each bucket: the longest reuse distance, the one into the next micro-batch included, and
  /// the positions that first write and that end its gradient.
  std::vector<int64_t> longestReuse;
  std::vector<int> gradientStart, gradientEnd;
  /// The trainable buckets, in order of `gradientEnd`.
  std::vector<int> reductionOrder;
};

/// One gather. It starts before position `start` and serves the bucket's reads in [first, last].
struct Fetch {
  int bucket, start, first, last;
  /// Whether the micro-batch has gathered the bucket before.
  bool again = false;
};

/// A reduction starts after position `ready`, and compute waits for it after `awaited`.
struct Reduction {
  int bucket, ready, awaited;
};

/// How far transfers may run ahead of, or behind, the compute that they belong to. At 0 they do not
/// overlap it, at 1 they reach to their neighbour, and from 2 on they take the time that they need
/// while 2^(level - 2) typical buckets or fewer are waiting.
struct Overlap {
  static constexpr int kLevels = 8;
  int gathers = 1, reductions = 1;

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
