// Which reads of a bucket share a gather.

#ifndef ZEROCC_PASSES_PLANNER_FETCHES_H
#define ZEROCC_PASSES_PLANNER_FETCHES_H

#include "passes/planner/BucketUses.h"
#include "passes/planner/HeldElements.h"

namespace zerocc::planner {

/// One gather. It starts before position `start` and serves the bucket's reads in [first, last].
struct Fetch {
  int bucket, start, first, last;
  /// Whether the micro-batch has gathered the bucket before.
  bool again = false;
};

/// Keeps each bucket for as long as its policy asks and the bounds allow, weakens the policies that
/// ask for more, and counts what is kept in `live`. Each fetch's `start` is the earliest that makes
/// sense: just after the bucket's previous read.
std::vector<Fetch> groupReadsIntoFetches(const SizeBounds &bounds, const BucketUses &uses,
                                         std::vector<BucketPolicy> &policies, HeldElements &live);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_FETCHES_H
