// Decides, for each read of a bucket, whether the bucket is kept for it or gathered again.

#include "passes/planner/Fetches.h"

namespace zerocc::planner {
namespace {

class ReadGrouper {
public:
  ReadGrouper(const SizeBounds &bounds, const BucketUses &uses, std::vector<BucketPolicy> &policies,
              HeldElements &live)
      : bounds(bounds), uses(uses), policies(policies), live(live), isKept(uses.reads.size()) {}

  std::vector<Fetch> run() {
    applyReuseBound();

    // Whatever the bound, a bucket is whole while it is read.
    for (const BucketRead &read : uses.reads)
      if (!isAlwaysWhole(read.bucket))
        live.hold(read.position, read.position + 1, elementsOf(read.bucket));

    // Reads within one pass have the first claim on the room. What is kept for longer must leave
    // some for a gather on its way.
    auto isWithinPass = [](const BucketRead &read) {
      return !read.crossesToBackward || read.reuseDistance == 0;
    };
    auto isAskedFor = [&](const BucketRead &read) {
      return policies[read.bucket].keptForBackward || lastsForStep(read.bucket);
    };
    keepUntilReads(isWithinPass, /*headroom=*/0);
    keepUntilReads(isAskedFor, /*headroom=*/uses.typicalElements);

    matchPoliciesToWhatIsKept();
    keepBetweenMicroBatches(/*headroom=*/uses.typicalElements);
    return makeFetches();
  }

private:
  int64_t elementsOf(int bucket) const { return uses.buckets[bucket].elements; }
  bool isAlwaysWhole(int bucket) const { return policies[bucket].residency == Residency::Always; }
  bool lastsForStep(int bucket) const { return policies[bucket].residency == Residency::Step; }
  bool isWithinReuseBound(int64_t distance) const {
    return distance <= bounds.maxReuseDistance.value_or(distance);
  }

  /// A bucket whose reads are too far apart to last the step may still be kept for backward.
  void applyReuseBound() {
    for (const BucketRead &read : uses.reads)
      if (lastsForStep(read.bucket) && !isWithinReuseBound(uses.longestReuse[read.bucket])) {
        policies[read.bucket].residency = Residency::Fetch;
        policies[read.bucket].keptForBackward = true;
      }
  }

  /// Keeps the bucket of each wanted read since its previous read, where the bounds allow.
  template <typename Predicate>
  void keepUntilReads(Predicate isWanted, int64_t headroom) {
    for (size_t i = 0; i < uses.reads.size(); ++i) {
      const BucketRead &read = uses.reads[i];
      if (isKept[i] || read.isFirst() || isAlwaysWhole(read.bucket) || !isWanted(read))
        continue;

      int64_t elements = elementsOf(read.bucket);
      if (isWithinReuseBound(read.reuseDistance) &&
          live.hasRoom(read.previous + 1, read.position, elements + headroom)) {
        live.hold(read.previous + 1, read.position, elements);
        isKept[i] = true;
      }
    }
  }

  void matchPoliciesToWhatIsKept() {
    for (size_t i = 0; i < uses.reads.size(); ++i) {
      const BucketRead &read = uses.reads[i];
      if (read.crossesToBackward)
        policies[read.bucket].keptForBackward = isKept[i];
      if (!read.isFirst() && !isKept[i] && lastsForStep(read.bucket))
        policies[read.bucket].residency = Residency::Fetch;
    }
  }

  /// To last the step, a bucket must also be kept from its last read round to its first.
  void keepBetweenMicroBatches(int64_t headroom) {
    std::vector<int> firstRead(uses.buckets.size()), lastRead(uses.buckets.size());
    for (const BucketRead &read : uses.reads) {
      if (read.isFirst())
        firstRead[read.bucket] = read.position;
      lastRead[read.bucket] = read.position;
    }

    int end = uses.timeline.size();
    for (int bucket = 0; bucket < std::ssize(uses.buckets); ++bucket) {
      if (!lastsForStep(bucket))
        continue;

      int64_t elements = elementsOf(bucket);
      if (live.hasRoom(0, firstRead[bucket], elements + headroom) &&
          live.hasRoom(lastRead[bucket] + 1, end, elements + headroom)) {
        live.hold(0, firstRead[bucket], elements);
        live.hold(lastRead[bucket] + 1, end, elements);
      } else {
        policies[bucket].residency = Residency::Fetch;
      }
    }
  }

  std::vector<Fetch> makeFetches() const {
    std::vector<Fetch> fetches;
    std::vector<size_t> latestFetch(uses.buckets.size());

    for (size_t i = 0; i < uses.reads.size(); ++i) {
      const BucketRead &read = uses.reads[i];
      if (isAlwaysWhole(read.bucket))
        continue;
      if (isKept[i]) {
        fetches[latestFetch[read.bucket]].last = read.position;
        continue;
      }

      latestFetch[read.bucket] = fetches.size();
      fetches.push_back({.bucket = read.bucket,
                         .start = read.previous + 1,
                         .first = read.position,
                         .last = read.position,
                         .again = !read.isFirst()});
    }
    return fetches;
  }

  const SizeBounds &bounds;
  const BucketUses &uses;
  std::vector<BucketPolicy> &policies;
  HeldElements &live;
  /// For each read, whether its bucket is still whole from the previous one.
  std::vector<bool> isKept;
};

} // namespace

std::vector<Fetch> groupReadsIntoFetches(const SizeBounds &bounds, const BucketUses &uses,
                                         std::vector<BucketPolicy> &policies, HeldElements &live) {
  return ReadGrouper(bounds, uses, policies, live).run();
}

} // namespace zerocc::planner
