// Plays a schedule's ops and its buckets' traces on the streams' clocks.

#include "passes/planner/Estimate.h"

#include <deque>

namespace zerocc::planner {
namespace {

using sched::Stream;

class TimeSimulation {
public:
  TimeSimulation(const Problem &problem, const BucketUses &uses, const Schedule &schedule)
      : problem(problem), timeline(uses.timeline), schedule(schedule), clocks(problem.costs.rates) {
  }

  StepTime run() && {
    for (MicroBatch microBatch : microBatchesOf(problem.options.accumulation)) {
      if (microBatch.count == 1)
        play(microBatch);
      else
        playLoop(microBatch);
    }
    playUpdate();

    total.seconds += clocks.now();
    return total;
  }

private:
  /// Returns when the last of them ends that is not on the compute stream, or 0.
  double issue(const Commands &commands, int64_t units) {
    double transfersEnd = 0;
    ends.clear();
    for (const Command &command : commands) {
      for (size_t earlier : command.after)
        clocks.await(ends[earlier], command.stream);

      if (command.stream == Stream::Compute)
        clocks.compute(command.seconds(units));
      else
        transfersEnd =
            std::max(transfersEnd, clocks.transfer(command.stream, command.seconds(units)));
      ends.push_back(clocks.of(command.stream));

      if (command.sentPerUnit > 0)
        countCollective(command.sentPerUnit * units);
    }
    return transfersEnd;
  }

  void countCollective(int64_t sent) {
    total.collectives += trips;
    total.sentBytes += trips * sent;
  }

  /// All streams meet before and after each trip of a loop, so every trip takes the same time.
  void playLoop(MicroBatch microBatch) {
    clocks.awaitAll();
    double start = clocks.now();

    trips = microBatch.count;
    play(microBatch);
    clocks.awaitAll();
    trips = 1;

    total.seconds += (microBatch.count - 1) * (clocks.now() - start);
  }

  void play(MicroBatch microBatch) {
    // The time that compute must wait for before each position, and at the end.
    std::vector<double> due(timeline.size() + 1);
    auto awaitBefore = [&](int position, double time) {
      due[position] = std::max(due[position], time);
    };

    auto fetch = schedule.fetches.begin();
    auto collective = timeline.collectives.begin();
    auto reduction = schedule.reductions.begin();
    auto leaving = timeline.evictions.begin();
    auto returning = timeline.restoreOrder.begin();
    for (int position = 0; position < timeline.size(); ++position) {
      for (; returning != timeline.restoreOrder.end() &&
             timeline.evictions[*returning].restored <= position;
           ++returning) {
        const Eviction &eviction = timeline.evictions[*returning];
        awaitBefore(eviction.needed, clocks.transfer(Stream::CopiesIn, eviction.seconds));
      }
      for (; fetch != schedule.fetches.end() && fetch->start <= position; ++fetch)
        awaitBefore(fetch->first, issue(gatherFor(schedule, *fetch, microBatch).commands,
                                        schedule.costs[fetch->bucket].units));

      if (due[position] > 0)
        clocks.await(due[position]);
      if (collective != timeline.collectives.end() && *collective == position)
        awaitBefore(timeline.firstUse[position], issueCollectiveAt(*collective++));
      else
        clocks.compute(timeline.seconds[position]);

      for (; leaving != timeline.evictions.end() && leaving->produced <= position; ++leaving)
        awaitBefore(leaving->awaited + 1, clocks.transfer(Stream::CopiesOut, leaving->seconds));
      for (; reduction != schedule.reductions.end() && reduction->ready <= position; ++reduction) {
        auto [trace, units] = schedule.costs[reduction->bucket];
        awaitBefore(reduction->awaited + 1,
                    issue(trace->reductions[microBatch.kind].commands, units));
      }
    }
    clocks.await(due.back());
  }

  double issueCollectiveAt(int position) {
    auto [kind, bytes, group] = timeline.at(position).collective.value_or(Collective());
    if (group.size == 1)
      return 0;

    countCollective(sentBytes(kind, bytes, group.size));
    return clocks.transfer(Stream::Collectives,
                           problem.costs.collective(kind, bytes, group).seconds());
  }

  void playUpdate() {
    clocks.awaitAll();
    for (auto [trace, units] : schedule.costs)
      issue(trace->norm, units);

    // Nothing overlaps the decision.
    auto trained = std::ranges::max(schedule.costs, {}, [](const BucketCosts &costs) {
      return costs.trace->oncePerStep.size();
    });
    for (const Command &command : trained.trace->oncePerStep)
      clocks.await(issue({command}, /*units=*/1));
    total.sentBytes +=
        sentBytes(zero::CollectiveKind::AllReduce, problem.metricBytes, problem.options.worldSize);

    std::deque<double> offloadedEnds;
    for (size_t part = 0; part < UpdatePartCount; ++part) {
      for (auto [costs, policy] : llvm::zip_equal(schedule.costs, schedule.policies)) {
        if (costs.trace->updates[part].commands.empty())
          continue;

        double end = issue(costs.trace->updates[part].commands, costs.units);
        if (policy.isOffloaded())
          offloadedEnds.push_back(end);
        for (; std::ssize(offloadedEnds) > schedule.updateOverlap; offloadedEnds.pop_front())
          clocks.await(offloadedEnds.front());
      }
    }
    clocks.awaitAll();
  }

  const Problem &problem;
  const Timeline &timeline;
  const Schedule &schedule;
  Clocks clocks;
  StepTime total;
  /// How often the step runs what is being played.
  int64_t trips = 1;
  /// When each command of the list that is being issued ends.
  std::vector<double> ends;
};

} // namespace

StepTime estimateTime(const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
  return TimeSimulation(problem, uses, schedule).run();
}

} // namespace zerocc::planner
