// Decides which reads share a gather, when each gather starts, and when each reduction is awaited.

#include "passes/planner/Schedule.h"

#include <limits>

namespace zerocc::planner {
namespace {

/// A transfer is given this many times its own duration, since gathers and reductions share a link.
constexpr double kSlack = 2.5;

/// Elements held at each position, against a bound.
class Budget {
public:
  Budget(int positions, std::optional<int64_t> bound)
      : held(bound ? positions : 0), bound(bound.value_or(0)) {}

  bool allows(int begin, int end, int64_t elements) const {
    if (held.empty() || begin >= end)
      return true;
    auto fits = [&](int64_t already) { return already <= bound - elements; };
    if (begin <= fullest && fullest < end)
      return fits(held[fullest]);
    return std::all_of(held.begin() + begin, held.begin() + end, fits);
  }

  void take(int begin, int end, int64_t elements) {
    for (int position = begin; position < end && !held.empty(); ++position) {
      held[position] += elements;
      if (held[position] > held[fullest])
        fullest = position;
    }
  }

private:
  std::vector<int64_t> held;
  int64_t bound;
  int fullest = 0;
};

class Scheduler {
public:
  Scheduler(const Problem &problem, const BucketUses &uses, std::vector<BucketPolicy> policies)
      : problem(problem), uses(uses), timeline(uses.timeline), kept(uses.gaps.size()),
        live(timeline.size(), problem.options.bounds.maxLive) {
    schedule.policies = std::move(policies);
    for (const Bucket &bucket : uses.buckets)
      typicalElements += bucket.elements / std::ssize(uses.buckets);
  }

  Schedule run(BucketPricer &pricer, Overlap overlap) && {
    for (const Gap &gap : uses.gaps)
      if (BucketPolicy &asked = policyOf(gap.bucket);
          asked.residency == Residency::Step && !mayKeepForStep(gap.bucket)) {
        asked.residency = Residency::Fetch;
        asked.keptForBackward = true;
      }
    keepWhatIsAsked();
    makeFetches();

    // The policies are settled now, and the rest depends on what they cost.
    for (auto [bucket, policy] : llvm::zip_equal(uses.buckets, schedule.policies)) {
      policy.hostUpdate = pricer.prefersHostUpdate(bucket, policy);
      schedule.costs.push_back(pricer.costsOf(bucket, policy));
    }

    schedule.updateOverlap = overlap.updates;
    startGathers(overlap.gathers);
    awaitReductions(overlap.reductions);
    return std::move(schedule);
  }

private:
  BucketPolicy &policyOf(int bucket) { return schedule.policies[bucket]; }
  int64_t elementsOf(int bucket) const { return uses.buckets[bucket].elements; }
  bool withinReuse(int64_t distance) const {
    return distance <= problem.options.bounds.maxReuseDistance.value_or(distance);
  }
  bool mayKeepForStep(int bucket) const { return withinReuse(uses.longestReuse[bucket]); }

  void keepWhatIsAsked() {
    for (const Gap &gap : uses.gaps)
      if (policyOf(gap.bucket).residency != Residency::Always)
        live.take(gap.after, gap.after + 1, elementsOf(gap.bucket));
    // What is kept for long must leave room under the bound for a gather on its way.
    int64_t headroom = typicalElements;
    keepGaps([](const Gap &gap) { return !gap.crossesToBackward || gap.reuseDistance == 0; }, 0);
    keepGaps(
        [&](const Gap &gap) {
          const BucketPolicy &asked = policyOf(gap.bucket);
          return asked.keptForBackward || asked.residency == Residency::Step;
        },
        headroom);

    // To last the step, a bucket must also be kept from its last read round to its first.
    std::vector<int> first(uses.buckets.size()), last(uses.buckets.size());
    for (size_t i = 0; i < uses.gaps.size(); ++i) {
      const Gap &gap = uses.gaps[i];
      last[gap.bucket] = gap.after;
      if (gap.crossesToBackward)
        policyOf(gap.bucket).keptForBackward = kept[i];
      if (gap.before < 0)
        first[gap.bucket] = gap.after;
      if (gap.before >= 0 && !kept[i] && policyOf(gap.bucket).residency == Residency::Step)
        policyOf(gap.bucket).residency = Residency::Fetch;
    }
    for (int bucket = 0; bucket < std::ssize(uses.buckets); ++bucket) {
      if (policyOf(bucket).residency != Residency::Step)
        continue;
      int64_t elements = elementsOf(bucket);
      if (live.allows(0, first[bucket], elements + headroom) &&
          live.allows(last[bucket] + 1, timeline.size(), elements + headroom)) {
        live.take(0, first[bucket], elements);
        live.take(last[bucket] + 1, timeline.size(), elements);
      } else {
        policyOf(bucket).residency = Residency::Fetch;
      }
    }
  }

  template <typename Predicate>
  void keepGaps(Predicate wanted, int64_t headroom) {
    for (size_t i = 0; i < uses.gaps.size(); ++i) {
      const Gap &gap = uses.gaps[i];
      if (kept[i] || gap.before < 0 || policyOf(gap.bucket).residency == Residency::Always ||
          !wanted(gap) || !withinReuse(gap.reuseDistance) ||
          !live.allows(gap.before + 1, gap.after, elementsOf(gap.bucket) + headroom))
        continue;
      live.take(gap.before + 1, gap.after, elementsOf(gap.bucket));
      kept[i] = true;
    }
  }

  void makeFetches() {
    std::vector<size_t> current(uses.buckets.size());
    for (size_t i = 0; i < uses.gaps.size(); ++i) {
      const Gap &gap = uses.gaps[i];
      if (policyOf(gap.bucket).residency == Residency::Always)
        continue;
      if (!kept[i]) {
        current[gap.bucket] = schedule.fetches.size();
        // Until it is placed, `start` is the earliest that makes sense.
        schedule.fetches.push_back(
            {gap.bucket, gap.before + 1, gap.after, gap.after, gap.before >= 0});
      }
      schedule.fetches[current[gap.bucket]].last = gap.after;
    }
  }

  int64_t window(int level) const { return level < 2 ? 0 : typicalElements << (level - 2); }

  /// The last position that starts by `time`.
  int positionAt(double time) const {
    auto later = std::ranges::upper_bound(timeline.idealStart, time);
    return std::max<int>(0, later - timeline.idealStart.begin() - 1);
  }

  double gatherSeconds(const Fetch &fetch) const {
    const BucketCosts &costs = schedule.costs[fetch.bucket];
    return costs.transferSeconds(
        (fetch.again ? costs.trace->laterGather : costs.trace->firstGather).commands);
  }

  double reductionSeconds(int bucket) const {
    const BucketCosts &costs = schedule.costs[bucket];
    return costs.transferSeconds(costs.trace->reductions.back().commands);
  }

  void startGathers(int level) {
    std::vector<Fetch> &fetches = schedule.fetches;
    std::vector<int> latest(fetches.size(), 0);
    double deadline = std::numeric_limits<double>::infinity();
    for (size_t i = fetches.size(); i-- > 0 && level >= 2;) {
      deadline = std::min(deadline, timeline.idealStart[fetches[i].first]) -
                 kSlack * gatherSeconds(fetches[i]);
      latest[i] = positionAt(deadline);
    }

    Budget ahead(timeline.size(), problem.options.bounds.prefetch);
    int64_t waiting = 0;
    // The fetches from `oldest` up to the one being placed are on their way together.
    size_t oldest = 0;
    for (size_t i = 0; i < fetches.size(); ++i) {
      Fetch &fetch = fetches[i];
      int64_t elements = elementsOf(fetch.bucket);
      for (; oldest < i && waiting > window(level); ++oldest)
        waiting -= elementsOf(fetches[oldest].bucket);
      waiting += elements;
      int earliest =
          std::max({level == 0 ? fetch.first : fetch.start, latest[i],
                    i > 0 ? fetches[i - 1].start : 0, oldest > 0 ? fetches[oldest - 1].first : 0});
      bool counted = policyOf(fetch.bucket).residency == Residency::Step;
      fetch.start = problem.options.bounds.maxLive || problem.options.bounds.prefetch
                        ? fetch.first
                        : std::min(earliest, fetch.first);
      while (fetch.start > earliest && ahead.allows(fetch.start - 1, fetch.start, elements) &&
             (counted || live.allows(fetch.start - 1, fetch.start, elements)))
        --fetch.start;
      ahead.take(fetch.start, fetch.first, elements);
      live.take(fetch.start, counted ? fetch.start : fetch.first, elements);
    }
  }

  void awaitReductions(int level) {
    const std::vector<int> &order = uses.reductionOrder;
    double linkFree = 0;
    int64_t behind = 0;
    // The reductions after the one being placed and before `newest` may start before it is awaited.
    size_t newest = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      int bucket = order[i], ready = uses.gradientEnd[bucket];
      if (newest > i)
        behind -= elementsOf(bucket);
      for (newest = std::max(newest, i + 1);
           newest < order.size() && behind + elementsOf(order[newest]) <= window(level); ++newest)
        behind += elementsOf(order[newest]);
      int awaited = newest < order.size() ? uses.gradientEnd[order[newest]] : timeline.size() - 1;
      linkFree =
          std::max(linkFree, timeline.idealStart[ready + 1]) + kSlack * reductionSeconds(bucket);
      if (level != 1)
        awaited = level == 0 ? ready : std::clamp(positionAt(linkFree), ready, awaited);

      // `zero.await_gradient` is placed before any op is repeated, so it cannot stand among
      // repeats.
      while (timeline.runs[awaited].repeat)
        ++awaited;
      schedule.reductions.push_back({bucket, ready, awaited});
    }
  }

  const Problem &problem;
  const BucketUses &uses;
  const Timeline &timeline;
  Schedule schedule;
  std::vector<bool> kept;
  Budget live;
  int64_t typicalElements = 0;
};

} // namespace

Schedule makeSchedule(const Problem &problem, BucketPricer &pricer, const BucketUses &uses,
                      std::vector<BucketPolicy> policies, Overlap overlap) {
  return Scheduler(problem, uses, std::move(policies)).run(pricer, overlap);
}

} // namespace zerocc::planner
