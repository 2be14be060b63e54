// The time, traffic and memory of a whole step under a schedule, without building the step.

#ifndef ZEROCC_PASSES_PLANNER_ESTIMATE_H
#define ZEROCC_PASSES_PLANNER_ESTIMATE_H

#include "passes/planner/Schedule.h"

namespace zerocc::planner {

struct Estimate {
  double seconds = 0;
  /// The most device bytes alive at once.
  int64_t bytes = 0;
  /// It offloads activations or gradients, and the host has no room for them.
  bool overflowsHost = false;

  bool fits(int64_t limit) const { return bytes <= limit && !overflowsHost; }

  bool operator==(const Estimate &) const = default;
};

struct StepTime {
  double seconds = 0;
  /// A rank's collectives, and the bytes that it sends in them.
  int64_t collectives = 0, sentBytes = 0;
};

/// It leaves out Muon's rounds, which no decision changes.
StepTime estimateTime(const Problem &problem, const BucketUses &uses, const Schedule &schedule);

/// Placement can need more than this, since buffers leave gaps between them.
int64_t estimateMemory(const Problem &problem, const BucketUses &uses, const Schedule &schedule);

/// What the host holds when the backward pass starts.
int64_t estimateHostMemory(const BucketUses &uses, const Schedule &schedule);

/// A step has a first micro-batch, steady ones and a last, or as many of these kinds as it can.
struct MicroBatch {
  /// Its place in `BucketTrace::reductions`.
  size_t kind;
  bool isFirst, isLast;
  /// How many of this kind the step runs.
  int64_t count;
};

inline std::vector<MicroBatch> microBatchesOf(int64_t accumulation) {
  std::vector<MicroBatch> kinds{{0, /*isFirst=*/true, /*isLast=*/accumulation == 1, 1}};
  if (accumulation > 2)
    kinds.push_back({1, /*isFirst=*/false, /*isLast=*/false, accumulation - 2});
  if (accumulation > 1)
    kinds.push_back({kinds.size(), /*isFirst=*/false, /*isLast=*/true, 1});
  return kinds;
}

/// What a micro-batch does for one of the schedule's fetches.
inline const GatherTrace &gatherFor(const Schedule &schedule, const Fetch &fetch,
                                    MicroBatch microBatch) {
  const BucketTrace &trace = *schedule.costs[fetch.bucket].trace;
  return microBatch.isFirst && !fetch.again ? trace.firstGather : trace.laterGather;
}

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_ESTIMATE_H
