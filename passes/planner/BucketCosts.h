// Prices a bucket under a policy, from the trace of a probe with that policy.

#ifndef ZEROCC_PASSES_PLANNER_BUCKETCOSTS_H
#define ZEROCC_PASSES_PLANNER_BUCKETCOSTS_H

#include "passes/planner/BucketTrace.h"
#include "passes/planner/Buckets.h"

#include "mlir/Pass/PassManager.h"

#include <map>

namespace zerocc::planner {

/// A trace, and the size to read it at.
struct BucketCosts {
  const BucketTrace *trace;
  int64_t units;

  int64_t bytes(Bytes buffers) const { return buffers.of(units); }

  /// The time of those commands that do not run on the compute stream, one after another.
  double transferSeconds(const Commands &commands) const;
};

/// Runs a probe for each policy that it is asked about, once.
class BucketPricer {
public:
  /// It serves every problem that differs from this one only in its bounds and limits.
  explicit BucketPricer(const Problem &problem);

  BucketCosts costsOf(const Bucket &bucket, const BucketPolicy &policy);

  /// Whether sending the gradient to the offloaded state is quicker than the reverse. Updates that
  /// are `pipelined` follow each other at the pace of their busiest stream.
  bool prefersHostUpdate(const Bucket &bucket, BucketPolicy policy, bool pipelined);

private:
  const Problem &problem;
  mlir::PassManager passes;
  std::map<uint64_t, BucketTrace> traces;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_BUCKETCOSTS_H
