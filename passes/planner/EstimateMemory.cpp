// Finds the most device memory that is alive at once under a schedule.

#include "passes/planner/Estimate.h"

#include <deque>

namespace zerocc::planner {
namespace {

/// Memory is counted at four times for each position, in the order in which commands are issued.
constexpr int kTimesInPosition = 4;
/// Gathers have started, and those that the op needs have yet to arrive.
int before(int position) { return kTimesInPosition * position; }
int during(int position) { return before(position) + 1; }
/// The op's inputs may be gone, and compute adds the gradients that it has ended to their totals.
int whileAdding(int position) { return before(position) + 2; }
/// Their reductions have started, and none has been awaited here.
int after(int position) { return before(position) + 3; }

class MicroBatchMemory {
public:
  MicroBatchMemory(const BucketUses &uses, const Schedule &schedule, MicroBatch microBatch)
      : uses(uses), schedule(schedule), microBatch(microBatch),
        end(after(uses.timeline.size() - 1)), profile(end + 1) {}

  int64_t peak() {
    holdGatheredWeights();
    holdSecondaryShards();
    holdGradients();

    int64_t held = 0, most = 0;
    auto reach = [&](int time, int64_t activations) {
      held += profile.changeAt(time);
      most = std::max(most, held + activations);
    };

    const Timeline &timeline = uses.timeline;
    int64_t between = 0;
    for (int position = 0; position < timeline.size(); ++position) {
      reach(before(position), between);
      reach(during(position), timeline.activationBytes[position]);

      between = timeline.activationBytesAfter[position];
      reach(whileAdding(position), between);
      reach(after(position), between);
    }
    return most;
  }

private:
  bool lastsTheStep(const Fetch &fetch) const {
    return schedule.policies[fetch.bucket].residency == Residency::Step;
  }

  void holdGatheredWeights() {
    for (const Fetch &fetch : schedule.fetches) {
      const BucketCosts &costs = schedule.costs[fetch.bucket];
      int from = lastsTheStep(fetch) && !microBatch.isFirst ? 0 : before(fetch.start);
      int until = lastsTheStep(fetch) && !microBatch.isLast ? end : during(fetch.last);
      profile.hold(from, until, costs.bytes(costs.trace->gathered));

      profile.hold(before(fetch.start), before(fetch.first),
                   costs.bytes(gatherFor(schedule, fetch, microBatch).scratch));
    }
  }

  /// A secondary copy lasts from the step's first gather of its bucket to the last.
  void holdSecondaryShards() {
    struct Gathers {
      const Fetch *first = nullptr, *last = nullptr;
    };
    std::vector<Gathers> gathersOf(uses.buckets.size());
    for (const Fetch &fetch : schedule.fetches) {
      Gathers &gathers = gathersOf[fetch.bucket];
      gathers = {fetch.again ? gathers.first : &fetch, &fetch};
    }

    bool isOnlyMicroBatch = microBatch.isFirst && microBatch.isLast;
    for (auto [gathers, costs] : llvm::zip_equal(gathersOf, schedule.costs)) {
      if (!gathers.first || (isOnlyMicroBatch && gathers.first == gathers.last))
        continue;
      profile.hold(microBatch.isFirst ? before(gathers.first->start) : 0,
                   microBatch.isLast ? before(gathers.last->first) : end,
                   costs.bytes(costs.trace->secondary));
    }
  }

  /// Collectives run in order, so waiting for a later one on an activation ends a reduction too.
  int overtaken(const Reduction &reduction) const {
    const Timeline &timeline = uses.timeline;
    auto later = std::ranges::upper_bound(timeline.collectives, reduction.ready);
    return later == timeline.collectives.end() ? end : before(timeline.firstUse[*later]);
  }

  int timeOf(Moment moment, const Reduction &reduction) const {
    switch (moment) {
    case Moment::MicroBatchStart:
      return 0;
    case Moment::FirstWritten:
      return during(uses.gradientStart[reduction.bucket]);
    case Moment::RestWritten:
      return during(uses.restStart[reduction.bucket]);
    case Moment::Whole:
      return whileAdding(reduction.ready);
    case Moment::Sent:
      return after(reduction.ready);
    case Moment::Awaited:
      return std::min(after(reduction.awaited), overtaken(reduction));
    case Moment::MicroBatchEnd:
      break;
    }
    return end;
  }

  void holdGradients() {
    for (const Reduction &reduction : schedule.reductions) {
      const BucketCosts &costs = schedule.costs[reduction.bucket];
      for (auto [from, until, bytes] : costs.trace->reductions[microBatch.kind].buffers)
        profile.hold(timeOf(from, reduction), timeOf(until, reduction), costs.bytes(bytes));
    }
  }

  const BucketUses &uses;
  const Schedule &schedule;
  MicroBatch microBatch;
  int end;
  MemoryProfile profile;
};

/// The reduced gradients of the whole step, with which the update starts.
int64_t finalGradientBytes(const Schedule &schedule) {
  int64_t total = 0;
  for (const Reduction &reduction : schedule.reductions) {
    const BucketCosts &costs = schedule.costs[reduction.bucket];
    for (auto [from, until, bytes] : costs.trace->reductions.back().buffers)
      total += until == Moment::MicroBatchEnd ? costs.bytes(bytes) : 0;
  }
  return total;
}

int64_t updatePeak(const Schedule &schedule) {
  int64_t held = finalGradientBytes(schedule), most = held;
  for (const BucketCosts &costs : schedule.costs)
    most = std::max(most, held + costs.bytes(costs.trace->normScratch));

  // Only offloaded updates are awaited before the step ends.
  std::deque<int64_t> awaitingRelease;

  for (size_t part = 0; part < UpdatePartCount; ++part) {
    if (part == AfterRounds)
      for (const BucketCosts &costs : schedule.costs)
        most = std::max(most, held + costs.trace->orthogonalizationBytes);

    for (auto [costs, policy] : llvm::zip_equal(schedule.costs, schedule.policies)) {
      const UpdateTrace &update = costs.trace->updates[part];
      if (update.commands.empty())
        continue;

      held += costs.bytes(update.allocated);
      most = std::max(most, held);
      held -= costs.bytes(update.freed);

      if (policy.isOffloaded())
        awaitingRelease.push_back(costs.bytes(update.freedWhenAwaited));
      for (; std::ssize(awaitingRelease) > schedule.updateOverlap; awaitingRelease.pop_front())
        held -= awaitingRelease.front();
    }
  }
  return most;
}

} // namespace

int64_t estimateHostMemory(const BucketUses &uses, const Schedule &schedule) {
  int64_t bytes = 0;
  for (const BucketCosts &costs : schedule.costs)
    bytes += costs.bytes(costs.trace->onHost);
  for (const Eviction &eviction : uses.timeline.evictions)
    bytes += eviction.bytes;
  return bytes;
}

int64_t estimateMemory(const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
  // Evaluation reduces nothing, and has no update.
  int64_t temporaries = schedule.reductions.empty() ? 0 : updatePeak(schedule);
  for (MicroBatch microBatch : microBatchesOf(problem.options.accumulation))
    temporaries = std::max(temporaries, MicroBatchMemory(uses, schedule, microBatch).peak());

  int64_t state = 0;
  for (const BucketCosts &costs : schedule.costs) {
    state += costs.bytes(costs.trace->state);
    temporaries = std::max(temporaries, costs.bytes(costs.trace->outsideStep));
  }
  return problem.fixedBytes + state + temporaries;
}

} // namespace zerocc::planner
