#include "passes/planner/SearchSpace.h"
#include "test/passes/Synthetic.h"

#include <gtest/gtest.h>

#include <set>

namespace zerocc::planner {
namespace {

/// Calls `check(problem, uses, schedule)` at drawn points of drawn problems with drawn bounds.
template <typename Check>
void forDrawnSchedules(Check check) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    Problem problem = drawProblem(draw);
    problem.options.bounds = drawBounds(draw);
    SearchSpace space(problem);
    for (int trial = 0; trial < 4; ++trial) {
      Settings settings{.stage = 3};
      for (Knob knob : {Size, Recompute, Keep, Resident, Defer, Gathers, Reductions}) {
        Range range = space.rangeOf(3, knob);
        settings.knobs[knob] = static_cast<int>(draw.between(range.lowest, range.highest));
      }
      check(problem, space.usesOf(settings), space.scheduleOf(settings));
    }
  }
}

bool lastsTheStep(const Schedule &schedule, const Fetch &fetch) {
  return schedule.policies[fetch.bucket].residency == Residency::Step;
}

TEST(Schedule, EveryReadIsServedByOneGather) {
  forDrawnSchedules([](const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
    EXPECT_TRUE(std::ranges::is_sorted(schedule.fetches, {}, &Fetch::start));
    std::vector<int> bucketOf = bucketOfTensors(problem, uses.buckets);
    for (int position = 0; position < uses.timeline.size(); ++position)
      for (int tensor : uses.timeline.at(position).reads) {
        auto serves = [&](const Fetch &fetch) {
          return fetch.bucket == bucketOf[tensor] && fetch.start <= position &&
                 position <= fetch.last;
        };
        EXPECT_EQ(std::ranges::count_if(schedule.fetches, serves),
                  schedule.policies[bucketOf[tensor]].residency != Residency::Always);
      }
  });
}

TEST(Schedule, EveryGradientIsReducedOnceItIsWhole) {
  forDrawnSchedules([](const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
    std::vector<int> bucketOf = bucketOfTensors(problem, uses.buckets);
    for (int position = 0; position < uses.timeline.size(); ++position)
      for (int tensor : uses.timeline.at(position).gradients) {
        auto carries = [&](const Reduction &reduction) {
          return reduction.bucket == bucketOf[tensor] && position <= reduction.ready &&
                 reduction.ready <= reduction.awaited && reduction.awaited < uses.timeline.size();
        };
        EXPECT_EQ(std::ranges::count_if(schedule.reductions, carries), 1);
      }
  });
}

TEST(Schedule, KeepsTheLiveAndPrefetchBounds) {
  forDrawnSchedules([](const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
    std::vector<int> bucketOf = bucketOfTensors(problem, uses.buckets);
    for (int position = 0; position < uses.timeline.size(); ++position) {
      int64_t live = 0, ahead = 0, needed = 0;
      for (const Fetch &fetch : schedule.fetches) {
        int64_t elements = uses.buckets[fetch.bucket].elements;
        bool started = fetch.start <= position;
        live += lastsTheStep(schedule, fetch) || (started && position <= fetch.last) ? elements : 0;
        ahead += started && position < fetch.first ? elements : 0;
      }
      // What the running step reads is gathered, whatever the bound.
      for (int tensor : uses.timeline.at(position).reads)
        if (schedule.policies[bucketOf[tensor]].residency != Residency::Always)
          needed += uses.buckets[bucketOf[tensor]].elements;
      ASSERT_LE(live, std::max(needed, problem.options.bounds.maxLive.value_or(live))) << position;
      ASSERT_LE(ahead, problem.options.bounds.prefetch.value_or(ahead)) << position;
    }
  });
}

TEST(Schedule, NoTensorIsKeptBeyondTheReuseDistance) {
  forDrawnSchedules([](const Problem &problem, const BucketUses &uses, const Schedule &schedule) {
    std::vector<int> bucketOf = bucketOfTensors(problem, uses.buckets);
    for (const Fetch &fetch : schedule.fetches) {
      int64_t others = 0;
      std::set<int> seen;
      for (int position = fetch.first; position <= fetch.last; ++position)
        for (int tensor : uses.timeline.at(position).reads) {
          if (bucketOf[tensor] == fetch.bucket) {
            bool again = !seen.insert(tensor).second;
            ASSERT_TRUE(!again ||
                        others <= problem.options.bounds.maxReuseDistance.value_or(others))
                << "tensor " << tensor << " waits for " << others;
            others = 0;
          } else if (schedule.policies[bucketOf[tensor]].residency != Residency::Always) {
            others += problem.tensors[tensor].elements;
          }
        }
    }
  });
}

TEST(Recomputation, EachLevelRepeatsMoreAndSavesNoMore) {
  for (int layers = 1; layers <= 40; ++layers) {
    SCOPED_TRACE(layers);
    Problem problem = layeredProblem({.layers = layers});
    const Program &program = problem.train[0];
    std::vector<int64_t> saved, peaks;
    std::vector<double> seconds;
    for (const std::vector<bool> &dropped : recomputationLevels(program)) {
      for (size_t step = 0; step < dropped.size(); ++step)
        EXPECT_TRUE(!dropped[step] || program.ops[step].repeatable);
      Timeline timeline(program, problem.costs, dropped);
      saved.push_back(timeline.activationBytes[problem.infer.ops.size() - 2]);
      peaks.push_back(std::ranges::max(timeline.activationBytes));
      seconds.push_back(timeline.idealStart.back());
    }
    EXPECT_TRUE(std::ranges::is_sorted(seconds));
    EXPECT_TRUE(std::ranges::is_sorted(saved, std::greater()));
    // The peak may rise from one level to the next, as a whole recomputed stretch is alive at once.
    EXPECT_EQ(std::ranges::max(peaks), peaks.front());
    EXPECT_TRUE(layers < 16 || peaks.back() < peaks.front() / 3);
  }
}

} // namespace
} // namespace zerocc::planner
