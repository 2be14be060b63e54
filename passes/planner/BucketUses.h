// Where a timeline reads each bucket and writes its gradient.

#ifndef ZEROCC_PASSES_PLANNER_BUCKETUSES_H
#define ZEROCC_PASSES_PLANNER_BUCKETUSES_H

#include "passes/planner/Buckets.h"
#include "passes/planner/Timeline.h"

namespace zerocc::planner {

/// An op's read of a bucket, which is either kept since the previous read or gathered again.
struct BucketRead {
  int bucket, position;
  /// The position of the bucket's previous read, or -1.
  int previous = -1;

  /// The elements of other buckets that are read between two uses of one tensor. It is 0 where the
  /// bucket's next tensor is used for the first time.
  int64_t reuseDistance = 0;
  /// Whether the previous read was in the forward pass, and this one is not.
  bool crossesToBackward = false;

  bool isFirst() const { return previous < 0; }
};

struct BucketUses {
  BucketUses(const Problem &problem, const Timeline &timeline, const std::vector<Bucket> &buckets);

  const Timeline &timeline;
  const std::vector<Bucket> &buckets;
  /// The mean size of a bucket.
  int64_t typicalElements = 0;

  /// In order of position.
  std::vector<BucketRead> reads;
  /// For each bucket, its longest reuse distance, the one into the next micro-batch included.
  std::vector<int64_t> longestReuse;

  /// For each bucket, the positions that first write and that complete its gradient.
  std::vector<int> gradientStart, gradientEnd;
  /// As `gradientStart`, but without the tensors that can be accumulated in place.
  std::vector<int> restStart;
  /// The trainable buckets, in order of `gradientEnd`.
  std::vector<int> reductionOrder;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_BUCKETUSES_H
