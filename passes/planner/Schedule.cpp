// Decides when each gather starts, and when each reduction is awaited.

#include "passes/planner/Schedule.h"

#include <limits>

namespace zerocc::planner {
namespace {

/// A transfer is given this many times its own duration, since gathers and reductions share a link.
constexpr double kSlack = 2.5;

/// The elements of other buckets that may be waiting along with a transfer, at a level of overlap.
int64_t windowAt(int level, const BucketUses &uses) {
  return level < Overlap::kTimed ? 0 : uses.typicalElements << (level - Overlap::kTimed);
}

double gatherSeconds(const Schedule &schedule, const Fetch &fetch) {
  const BucketCosts &costs = schedule.costs[fetch.bucket];
  const GatherTrace &gather = fetch.again ? costs.trace->laterGather : costs.trace->firstGather;
  return costs.transferSeconds(gather.commands);
}

double reductionSeconds(const Schedule &schedule, int bucket) {
  const BucketCosts &costs = schedule.costs[bucket];
  return costs.transferSeconds(costs.trace->reductions.back().commands);
}

/// For each fetch, the latest start at which it and all later ones arrive in time, one after
/// another. To start sooner would only hold memory.
std::vector<int> findTimelyStarts(const Timeline &timeline, const Schedule &schedule) {
  std::vector<int> starts(schedule.fetches.size());
  double time = std::numeric_limits<double>::infinity();
  for (size_t i = starts.size(); i-- > 0;) {
    const Fetch &fetch = schedule.fetches[i];
    double deadline = std::min(time, timeline.idealStart[fetch.first]);
    time = deadline - kSlack * gatherSeconds(schedule, fetch);
    starts[i] = timeline.positionAt(time);
  }
  return starts;
}

void startGathers(const SizeBounds &bounds, const BucketUses &uses, int level, HeldElements &live,
                  Schedule &schedule) {
  std::vector<Fetch> &fetches = schedule.fetches;
  std::vector<int> timelyStart = level >= Overlap::kTimed
                                     ? findTimelyStarts(uses.timeline, schedule)
                                     : std::vector<int>(fetches.size());
  HeldElements prefetched(uses.timeline.size(), bounds.prefetch);

  // The fetches from `oldest` up to the one being placed are on their way together.
  size_t oldest = 0;
  int64_t waiting = 0, window = windowAt(level, uses);

  for (size_t i = 0; i < fetches.size(); ++i) {
    Fetch &fetch = fetches[i];
    int64_t elements = uses.buckets[fetch.bucket].elements;
    for (; oldest < i && waiting > window; ++oldest)
      waiting -= uses.buckets[fetches[oldest].bucket].elements;
    waiting += elements;

    // Gathers start in order, and not before those that have left the window are in use.
    int earliest = level == Overlap::kNone ? fetch.first : std::max(fetch.start, timelyStart[i]);
    if (i > 0)
      earliest = std::max(earliest, fetches[i - 1].start);
    if (oldest > 0)
      earliest = std::max(earliest, fetches[oldest - 1].first);

    // A bucket that lasts the step is counted as live everywhere already.
    bool isCounted = schedule.policies[fetch.bucket].residency == Residency::Step;
    auto hasRoomAt = [&](int position) {
      return prefetched.hasRoom(position, position + 1, elements) &&
             (isCounted || live.hasRoom(position, position + 1, elements));
    };

    // Under a bound, the start moves ahead of the first read only as far as there is room.
    bool isBounded = bounds.maxLive || bounds.prefetch;
    fetch.start = isBounded ? fetch.first : std::min(earliest, fetch.first);
    while (fetch.start > earliest && hasRoomAt(fetch.start - 1))
      --fetch.start;

    prefetched.hold(fetch.start, fetch.first, elements);
    if (!isCounted)
      live.hold(fetch.start, fetch.first, elements);
  }
}

void awaitReductions(const BucketUses &uses, int level, Schedule &schedule) {
  const Timeline &timeline = uses.timeline;
  const std::vector<int> &order = uses.reductionOrder;
  auto elementsAt = [&](size_t i) { return uses.buckets[order[i]].elements; };

  // The reductions between the one being placed and `windowEnd` may start before it is awaited.
  size_t windowEnd = 0;
  int64_t waiting = 0, window = windowAt(level, uses);
  double linkFreeAt = 0;

  for (size_t i = 0; i < order.size(); ++i) {
    if (windowEnd > i)
      waiting -= elementsAt(i);
    windowEnd = std::max(windowEnd, i + 1);
    for (; windowEnd < order.size() && waiting + elementsAt(windowEnd) <= window; ++windowEnd)
      waiting += elementsAt(windowEnd);

    int bucket = order[i], ready = uses.gradientEnd[bucket];
    linkFreeAt = std::max(linkFreeAt, timeline.idealStart[ready + 1]) +
                 kSlack * reductionSeconds(schedule, bucket);

    // At the latest, it is awaited when the first reduction beyond the window is ready.
    int awaited =
        windowEnd < order.size() ? uses.gradientEnd[order[windowEnd]] : timeline.size() - 1;
    if (level == Overlap::kNone)
      awaited = ready;
    else if (level >= Overlap::kTimed)
      awaited = std::clamp(timeline.positionAt(linkFreeAt), ready, awaited);

    // `zero.await_gradient` is placed before any op is repeated, so it cannot stand among repeats.
    while (timeline.runs[awaited].repeat)
      ++awaited;
    schedule.reductions.push_back({.bucket = bucket, .ready = ready, .awaited = awaited});
  }
}

} // namespace

Schedule makeSchedule(const Problem &problem, BucketPricer &pricer, const BucketUses &uses,
                      std::vector<BucketPolicy> policies, Overlap overlap) {
  const SizeBounds &bounds = problem.options.bounds;
  HeldElements live(uses.timeline.size(), bounds.maxLive);

  Schedule schedule;
  schedule.policies = std::move(policies);
  schedule.fetches = groupReadsIntoFetches(bounds, uses, schedule.policies, live);
  schedule.updateOverlap = overlap.updates;

  // The policies are settled now, and the rest depends on what they cost.
  for (auto [bucket, policy] : llvm::zip_equal(uses.buckets, schedule.policies)) {
    policy.hostUpdate = pricer.prefersHostUpdate(bucket, policy, /*pipelined=*/overlap.updates > 0);
    schedule.costs.push_back(pricer.costsOf(bucket, policy));
  }

  startGathers(bounds, uses, overlap.gathers, live, schedule);
  awaitReductions(uses, overlap.reductions, schedule);
  return schedule;
}

} // namespace zerocc::planner
