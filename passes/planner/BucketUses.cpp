// Finds where a timeline reads each bucket and writes its gradient.

#include "passes/planner/Schedule.h"

namespace zerocc::planner {
namespace {

void findGaps(const Problem &problem, const std::vector<int> &bucketOf, BucketUses &uses) {
  const Timeline &timeline = uses.timeline;
  size_t count = uses.buckets.size();
  std::vector<int> lastPosition(count, -1);
  std::vector<int64_t> readAtFirstUse(count), readAtLastUse(count);
  // A tensor is read in up to three passes: forward, repeated and backward.
  auto passOf = [&](int position) {
    return timeline.runs[position].repeat ? 1 : timeline.at(position).backward ? 2 : 0;
  };
  std::vector<int> lastPass(problem.tensors.size(), -1);

  // A step computes the head in its backward pass. Evaluation must not keep a tied embedding until
  // then unless the step does, or it would need more memory.
  bool isEvaluation = timeline.size() > 0 && !timeline.isBackward(timeline.size() - 1);

  int64_t read = 0;
  for (int position = 0; position < timeline.size(); ++position) {
    int pass = passOf(position);
    for (int tensor : timeline.at(position).reads) {
      int bucket = bucketOf[tensor], before = lastPosition[bucket];
      if (before < 0) {
        readAtFirstUse[bucket] = read;
        uses.gaps.push_back({bucket, before, position, 0, false});
      } else if (before != position) {
        bool continuesVisit = passOf(before) == pass && lastPass[tensor] != pass;
        int64_t distance = continuesVisit ? 0 : read - readAtLastUse[bucket];
        bool crosses = isEvaluation ? distance > 0
                                    : timeline.isBackward(position) && !timeline.isBackward(before);
        uses.gaps.push_back({bucket, before, position, distance, crosses});
        uses.longestReuse[bucket] = std::max(uses.longestReuse[bucket], distance);
      }
      if (uses.buckets[bucket].leanest.residency == Residency::Fetch)
        read += problem.tensors[tensor].elements;
      lastPass[tensor] = pass;
      lastPosition[bucket] = position;
    }
    for (int tensor : timeline.at(position).reads)
      readAtLastUse[bucketOf[tensor]] = read;
  }
  for (size_t bucket = 0; bucket < count; ++bucket)
    uses.longestReuse[bucket] =
        std::max(uses.longestReuse[bucket], read - readAtLastUse[bucket] + readAtFirstUse[bucket]);
}

} // namespace

BucketUses::BucketUses(const Problem &problem, const Timeline &timeline,
                       const std::vector<Bucket> &buckets)
    : timeline(timeline), buckets(buckets), longestReuse(buckets.size()),
      gradientStart(buckets.size(), timeline.size()), gradientEnd(buckets.size(), -1) {
  std::vector<int> bucketOf = bucketOfTensors(problem, buckets);
  findGaps(problem, bucketOf, *this);
  for (int position = timeline.size() - 1; position >= 0; --position) {
    for (int tensor : timeline.at(position).writesGradients)
      gradientStart[bucketOf[tensor]] = position;
    for (int tensor : timeline.at(position).gradients)
      if (int bucket = bucketOf[tensor]; gradientEnd[bucket] < 0) {
        gradientEnd[bucket] = position;
        gradientStart[bucket] = std::min(gradientStart[bucket], position);
        reductionOrder.push_back(bucket);
      }
  }
  std::ranges::reverse(reductionOrder);
}

} // namespace zerocc::planner
