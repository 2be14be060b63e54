// Finds where a timeline reads each bucket and writes its gradient.

#include "passes/planner/BucketUses.h"

namespace zerocc::planner {
namespace {

/// The passes over the model in which a tensor can be read.
enum class Phase { None, Forward, Recomputation, Backward };

Phase phaseAt(const Timeline &timeline, int position) {
  if (timeline.runs[position].repeat)
    return Phase::Recomputation;
  return timeline.at(position).backward ? Phase::Backward : Phase::Forward;
}

bool crossesToBackward(const Timeline &timeline, const BucketRead &read) {
  // A step computes the head in its backward pass. Evaluation must not keep a tied embedding until
  // then unless the step does, or it would need more memory.
  bool isEvaluation = !timeline.isBackward(timeline.size() - 1);
  if (isEvaluation)
    return read.reuseDistance > 0;
  return timeline.isBackward(read.position) && !timeline.isBackward(read.previous);
}

void findReads(const Problem &problem, const std::vector<int> &bucketOf, BucketUses &uses) {
  const Timeline &timeline = uses.timeline;
  size_t count = uses.buckets.size();
  std::vector<int> lastPosition(count, -1);
  std::vector<Phase> lastPhase(problem.tensors.size(), Phase::None);

  // Reuse distances are differences of this running count of gathered elements.
  int64_t elementsRead = 0;
  std::vector<int64_t> countAtFirstRead(count), countAtLastRead(count);

  // No run of tiles reaches across attention, or from the forward pass into the backward pass.
  int lastBoundary = -1;

  for (int position = 0; position < timeline.size(); ++position) {
    Phase phase = phaseAt(timeline, position);
    if (timeline.at(position).isAttention())
      lastBoundary = position;
    else if (position > 0 && timeline.isBackward(position) != timeline.isBackward(position - 1))
      lastBoundary = position - 1;

    for (int tensor : timeline.at(position).reads) {
      int bucket = bucketOf[tensor];
      BucketRead read{.bucket = bucket, .position = position, .previous = lastPosition[bucket]};

      if (read.isFirst()) {
        countAtFirstRead[bucket] = elementsRead;
        uses.reads.push_back(read);
      } else if (read.previous != position) {
        bool isNextTensor = phaseAt(timeline, read.previous) == phase && lastPhase[tensor] != phase;
        bool isNextTile = timeline.program.tiles > 1 && read.previous > lastBoundary;
        read.reuseDistance =
            isNextTensor || isNextTile ? 0 : elementsRead - countAtLastRead[bucket];
        read.crossesToBackward = crossesToBackward(timeline, read);
        uses.reads.push_back(read);
        uses.longestReuse[bucket] = std::max(uses.longestReuse[bucket], read.reuseDistance);
      }

      if (uses.buckets[bucket].leanest.residency == Residency::Fetch)
        elementsRead += problem.tensors[tensor].elements;
      lastPhase[tensor] = phase;
      lastPosition[bucket] = position;
    }

    for (int tensor : timeline.at(position).reads)
      countAtLastRead[bucketOf[tensor]] = elementsRead;
  }

  for (size_t bucket = 0; bucket < count; ++bucket) {
    int64_t intoNextMicroBatch = elementsRead - countAtLastRead[bucket] + countAtFirstRead[bucket];
    uses.longestReuse[bucket] = std::max(uses.longestReuse[bucket], intoNextMicroBatch);
  }
}

void findGradients(const std::vector<int> &bucketOf, BucketUses &uses) {
  const Timeline &timeline = uses.timeline;

  // Going backwards, the first gradient that is met of a bucket is the one that completes it.
  for (int position = timeline.size() - 1; position >= 0; --position) {
    for (int tensor : timeline.at(position).writesGradients) {
      uses.gradientStart[bucketOf[tensor]] = position;
      if (!timeline.program.accumulatedInPlace.contains(tensor))
        uses.restStart[bucketOf[tensor]] = position;
    }

    for (int tensor : timeline.at(position).gradients) {
      int bucket = bucketOf[tensor];
      if (uses.gradientEnd[bucket] >= 0)
        continue;
      uses.gradientEnd[bucket] = position;
      uses.gradientStart[bucket] = std::min(uses.gradientStart[bucket], position);
      uses.restStart[bucket] = std::min(uses.restStart[bucket], position);
      uses.reductionOrder.push_back(bucket);
    }
  }
  std::ranges::reverse(uses.reductionOrder);
}

} // namespace

BucketUses::BucketUses(const Problem &problem, const Timeline &timeline,
                       const std::vector<Bucket> &buckets)
    : timeline(timeline), buckets(buckets), longestReuse(buckets.size()),
      gradientStart(buckets.size(), timeline.size()), gradientEnd(buckets.size(), -1),
      restStart(gradientStart) {
  for (const Bucket &bucket : buckets)
    typicalElements += bucket.elements / std::ssize(buckets);

  std::vector<int> bucketOf = bucketOfTensors(problem, buckets);
  findReads(problem, bucketOf, *this);
  findGradients(bucketOf, *this);
}

} // namespace zerocc::planner
