#include "passes/planner/Explain.h"
#include "test/passes/Synthetic.h"

#include <gmock/gmock.h>

namespace zerocc::planner {
namespace {

using testing::HasSubstr;
using testing::Not;

Choice choose(const Problem &problem, Choice (*policy)(SearchSpace &) = search) {
  SearchSpace space(problem);
  return policy(space);
}

Choice chooseUnder(Problem problem, int64_t limit) {
  problem.options.memoryLimit = limit;
  return choose(problem);
}

/// Calls `check(problems)`, which differ in their limits: from the least that fits to all of use.
template <typename Check>
void forDrawnSweeps(int sweeps, Check check) {
  constexpr int kSteps = 6;
  for (int seed = 0; seed < sweeps; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    Problem problem = drawProblem(draw);
    problem.options.bounds = seed % 2 == 0 ? SizeBounds{} : drawBounds(draw);
    int64_t least = chooseUnder(problem, 0).estimate.bytes;
    int64_t most = std::max(least, chooseUnder(problem, kUnlimited).estimate.bytes);
    std::vector<Problem> problems(kSteps + 1, problem);
    for (int step = 0; step <= kSteps; ++step)
      problems[step].options.memoryLimit = least + (most - least) * step / kSteps;
    check(problems);
  }
}

TEST(Search, MoreMemoryNeverGivesASlowerPlan) {
  forDrawnSweeps(24, [](const std::vector<Problem> &problems) {
    double fastest = std::numeric_limits<double>::infinity();
    for (const Problem &problem : problems) {
      Choice choice = choose(problem);
      EXPECT_LE(choice.estimate.bytes, problem.options.memoryLimit);
      EXPECT_LE(choice.fastest, fastest);
      fastest = choice.fastest;
      EXPECT_LE(choice.estimate.seconds, 1.01 * fastest);
    }
  });
}

TEST(Search, FixedPolicyIsNeverFaster) {
  int compared = 0;
  forDrawnSweeps(24, [&](const std::vector<Problem> &problems) {
    for (const Problem &problem : problems)
      if (Estimate fixed = choose(problem, chooseFixedPolicy).estimate;
          fixed.bytes <= problem.options.memoryLimit) {
        EXPECT_LE(choose(problem).estimate.seconds, 1.01 * fixed.seconds);
        ++compared;
      }
  });
  EXPECT_GT(compared, 50);
}

TEST(Search, FollowingKeepsTheBucketsAndUsesTheRoom) {
  int faster = 0;
  forDrawnSweeps(4, [&](const std::vector<Problem> &problems) {
    Choice leader = choose(problems.front());
    for (const Problem &problem : problems) {
      SearchSpace space(problem);
      Choice follower = follow(space, leader.settings);
      EXPECT_LE(follower.estimate.bytes, problem.options.memoryLimit);
      EXPECT_LE(follower.estimate.seconds, leader.estimate.seconds * kTimeTolerance);
      faster += follower.estimate.seconds < leader.estimate.seconds;
      for (Knob knob : {Variant, Recompute, Gathers, Reductions})
        follower.settings.knobs[knob] = leader.settings.knobs[knob];
      EXPECT_EQ(follower.settings, leader.settings);
    }
  });
  EXPECT_GT(faster, 0);
}

TEST(Search, AutomaticStageIsNeverBeaten) {
  forDrawnSweeps(8, [](const std::vector<Problem> &problems) {
    for (Problem problem : problems) {
      problem.options.stage.reset();
      Estimate automatic = choose(problem).estimate;
      EXPECT_LE(automatic.bytes, problem.options.memoryLimit);
      for (int stage = 0; stage <= 3; ++stage) {
        problem.options.stage = stage;
        Estimate given = choose(problem).estimate;
        EXPECT_TRUE(given.bytes > problem.options.memoryLimit ||
                    automatic.seconds <= 1.01 * given.seconds);
      }
    }
  });
}

Problem onASlowLink() {
  Problem problem = layeredProblem({});
  problem.options.accumulation = 8;
  problem.costs.rates.interNodeBandwidth = 5e9;
  return problem;
}

TEST(Search, SpendsMemoryOnASlowLink) {
  Problem problem = onASlowLink();
  EXPECT_LT(choose(problem).estimate.seconds,
            choose(problem, chooseFixedPolicy).estimate.seconds / 2);
}

TEST(Search, RecomputesOnlyWhenShortOfMemoryOrTold) {
  Problem problem = layeredProblem({.tokens = 32'768});
  auto extraRuns = [&] {
    SearchSpace space(problem);
    return std::ranges::count(space.usesOf(search(space).settings).timeline.runs, true,
                              &Timeline::Run::repeat);
  };
  int64_t unasked = extraRuns();
  problem.options.recompute = true;
  EXPECT_GT(extraRuns(), unasked);
  problem.options.recompute.reset();
  problem.options.memoryLimit = choose(problem).estimate.bytes * 2 / 3;
  EXPECT_GT(extraRuns(), unasked);
  problem.options.recompute = false;
  EXPECT_EQ(extraRuns(), 0);
}

TEST(Search, ReproducibleRunsDeferNoReduction) {
  Problem problem = onASlowLink();
  for (bool reproducible : {false, true}) {
    problem.options.reproducible = reproducible;
    SearchSpace space(problem);
    Schedule schedule = space.scheduleOf(search(space).settings);
    EXPECT_NE(std::ranges::any_of(schedule.policies, &BucketPolicy::deferred), reproducible);
  }
}

TEST(Search, OverlapsOffloadedUpdatesUnlessShortOfMemory) {
  Problem problem = layeredProblem({.tokens = 16});
  problem.options.stage = 2;
  problem.options.worldSize = problem.costs.ranksPerNode = 1;
  problem.options.extensions.optimizer = Offload::Host;
  problem.costs.rates.hostLinkBandwidth = 25e9;

  Choice roomy = choose(problem), tight = chooseUnder(problem, 0);
  EXPECT_GT(roomy.settings.knobs[Updates], 0);
  EXPECT_EQ(tight.settings.knobs[Updates], 0);

  // A master and two moments go each way. Even one update at a time overlaps its own slices.
  double inTurn = 0;
  for (const Tensor &tensor : problem.tensors)
    inTurn += 2.0 * 12 * tensor.elements / problem.costs.rates.hostLinkBandwidth;
  EXPECT_LT(roomy.estimate.seconds, 0.7 * inTurn);
  EXPECT_LT(roomy.estimate.seconds, tight.estimate.seconds);
  EXPECT_LT(tight.estimate.seconds, inTurn);
}

TEST(Explain, OnlyACostlyBoundIsNamed) {
  auto warning = [](SizeBounds bounds) {
    Problem problem = onASlowLink();
    problem.options.bounds = bounds;
    SearchSpace space(problem);
    return findCostlyBounds(space, search(space)).value_or("");
  };
  constexpr int64_t kAmple = 1'000'000'000;
  EXPECT_EQ(warning({.reduceBucket = kAmple, .maxLive = kAmple}), "");
  EXPECT_THAT(warning({.reduceBucket = kAmple, .maxLive = 10'000'000}),
              AllOf(HasSubstr("'stage3_max_live_parameters'"), Not(HasSubstr("reduce_bucket"))));
  EXPECT_THAT(warning({.maxLive = 10'000'000, .maxReuseDistance = 0}),
              AllOf(HasSubstr("max_live_parameters"), HasSubstr("max_reuse_distance")));
}

} // namespace
} // namespace zerocc::planner
