#include "kernels/Decide.h"

#include <gtest/gtest.h>

#include <span>
#include <vector>

namespace zerocc::kernels::test {
namespace {

/// Steps of two ranks with two micro-batches each.
class Decide : public testing::Test {
protected:
  static constexpr int64_t kRanks = 2, kAccumulation = 2;

  /// The mean gradient is one element on each rank: 3 and 4 times `size`.
  StepDecision step(float size) {
    std::vector<int64_t> statistics(statisticsWords(kRanks, kAccumulation), -1);
    beginStep({&state, &expectedCount, &seed, statistics.data(), std::ssize(statistics)});
    float count = 0;
    for (int64_t index = 0; index < std::ssize(losses); ++index) {
      recordLoss({&losses[index].sum, &losses[index].count, statistics.data(), index / kRanks,
                  index % kRanks, kRanks});
      count += losses[index].count;
    }
    for (int64_t rank = 0; rank < kRanks; ++rank) {
      float stored = static_cast<float>(3 + rank) * size * count * seed;
      storeNorm(statistics.data(), rank,
                normOfBlock(magnitudeBits(stored), normTerm(stored, stored, 2), 2));
    }
    StepDecision decision;
    decideStep({statistics.data(), &hyper, evaluates ? nullptr : &state, &expectedCount, &decision,
                kRanks, kAccumulation});
    return decision;
  }

  /// The scale that each step used; 'x' overflows.
  std::vector<float> scalesOf(std::string_view steps) {
    std::vector<float> scales;
    for (char kind : steps)
      scales.push_back(step(kind == 'x' ? INFINITY : 1).lossScale);
    return scales;
  }

  Hyperparameters hyper = {.learningRate = 4,
                           .muonLearningRate = 8,
                           .beta1 = 0.5,
                           .beta2 = 0.75,
                           .schedule = {.totalSteps = 4}};
  StepState state = {.lossScale = 64};
  std::vector<LossRecord> losses = {{1, 1}, {6, 2}, {0, 0}, {9, 5}};
  float expectedCount = 32, seed = 0;
  bool evaluates = false;
};

TEST_F(Decide, ReportsTheFirstMicroBatchThatFailedACheck) {
  EXPECT_EQ(step(1).failedCheck, 0);
  losses[1].count = 3 * kFailedCheckCount;
  losses[3].count = 2 * kFailedCheckCount;
  StepDecision decision = step(1);
  EXPECT_EQ(decision.failedCheck, 3);
  EXPECT_EQ(decision.failedMicroBatch, 1);
  EXPECT_TRUE(decision.skipped);
}

TEST_F(Decide, TakesMeansOverTheTrueCount) {
  StepDecision decision = step(1);
  EXPECT_EQ(seed, 2);
  EXPECT_EQ(decision.count, 8);
  EXPECT_EQ(decision.loss, 2);
  EXPECT_EQ(decision.gradNorm, 5);
  EXPECT_EQ(decision.gradientScale, 1.0F / 16);
  EXPECT_FALSE(decision.skipped);
}

TEST_F(Decide, AddsLossesInGlobalOrder) {
  losses = {{0x1p80F, 1}, {1, 1}, {-0x1p80F, 1}, {8, 1}};
  EXPECT_EQ(step(1).loss, 2);
}

TEST_F(Decide, ClipsOnlyAboveTheLimit) {
  hyper.maxGradNorm = 10;
  EXPECT_EQ(step(1).gradientScale, 1.0F / 16);
  StepDecision decision = step(4);
  EXPECT_EQ(decision.gradNorm, 20);
  EXPECT_EQ(decision.gradientScale, static_cast<float>(10 / (20 + 1e-6) / 16));
}

TEST_F(Decide, ASkipAdvancesNeitherTheScheduleNorAdam) {
  EXPECT_EQ(step(1).learningRate, 4);
  for (float bad : {INFINITY, NAN}) {
    StepDecision decision = step(bad);
    EXPECT_TRUE(decision.skipped && !decision.overflowAtMinScale);
    EXPECT_FALSE(std::isfinite(decision.gradNorm));
  }
  StepDecision decision = step(1);
  EXPECT_EQ(decision.update, 2);
  EXPECT_EQ(decision.learningRate, 3);
  EXPECT_EQ(decision.muonLearningRate, 6);
  EXPECT_EQ(decision.biasCorrection1, 0.75);
  EXPECT_EQ(decision.biasCorrection2, 0.4375);
  EXPECT_EQ(decision.lossScale, 64);
}

TEST_F(Decide, AStepWithNoTargetChangesNothing) {
  hyper.lossScaling = {.dynamic = true, .window = 1, .hysteresis = 1};
  losses.assign(4, {0, 0});
  for (float size : {1.0F, 1.0F, 1.0F, NAN}) {
    StepDecision decision = step(size);
    EXPECT_TRUE(decision.skipped && decision.loss == 0 && !std::isfinite(decision.gradNorm));
    EXPECT_TRUE(state.lossScale == 64 && state.updates == 0);
  }
}

TEST_F(Decide, EvaluationReportsOnlyTheLoss) {
  evaluates = true;
  StepDecision decision = step(NAN);
  EXPECT_TRUE(decision.loss == 2 && decision.count == 8 && !decision.skipped);
  EXPECT_EQ(state.attempts, 0);
}

TEST_F(Decide, TheScaleFirstDoublesAfterTheWindowPlusOneAndUnscalesByTheOldOne) {
  hyper.lossScaling = {.dynamic = true, .window = 2};
  for (float scale : {64, 64, 64, 128, 128, 256}) {
    StepDecision decision = step(1);
    EXPECT_EQ(decision.lossScale, scale);
    EXPECT_EQ(decision.gradNorm, 5);
  }
}

TEST_F(Decide, OnlyADoublingRefillsTheHysteresis) {
  hyper.lossScaling = {.dynamic = true, .window = 2, .hysteresis = 2};
  EXPECT_EQ(scalesOf("x.xx...xx."), (std::vector<float>{64, 64, 64, 32, 16, 16, 16, 32, 32, 16}));
}

TEST_F(Decide, ConsecutiveHysteresisIsRefilledByAnyCleanStep) {
  hyper.lossScaling = {.dynamic = true, .consecutiveHysteresis = true, .hysteresis = 2};
  EXPECT_EQ(scalesOf("x.x.xx."), (std::vector<float>{64, 64, 64, 64, 64, 64, 32}));
}

TEST_F(Decide, ReportsAnOverflowAtTheSmallestScale) {
  hyper.lossScaling = {.dynamic = true, .hysteresis = 1, .minScale = 48};
  EXPECT_FALSE(step(INFINITY).overflowAtMinScale);
  EXPECT_TRUE(step(INFINITY).overflowAtMinScale);
  EXPECT_EQ(state.lossScale, 48);
}

TEST(Scores, EachRowHasItsOwnWordAfterTheLoads) {
  constexpr int64_t kRanks = 2, kAccumulation = 2, kLoads = 1, kRows = 3;
  const float routing[] = {7, 1}, one = 1;

  std::vector<int64_t> statistics(statisticsWords(kRanks, kAccumulation, kLoads, kRows));
  std::vector<RowScores> scores(kRanks * kAccumulation * kRows);
  for (float next = 0; RowScores &row : scores) {
    ++next;
    row = {-next, next / 2};
  }

  for (int64_t index = 0; index < kRanks * kAccumulation; ++index)
    for (int thread : {0, 1})
      recordLoss({&one, &one, statistics.data(), index / kRanks, index % kRanks, kRanks, routing,
                  kLoads, kAccumulation, &scores[index * kRows], kRows},
                 thread, 2);

  std::span<const int64_t> words = std::span(statistics).last(scores.size() + 1);
  EXPECT_EQ(words.front(), 7 * kRanks * kAccumulation);
  for (size_t row = 0; row < scores.size(); ++row)
    EXPECT_EQ(words[row + 1], bitCast<int64_t>(scores[row]));
}

TEST(Routing, LoadsAddUpAndEmptyMicroBatchesDoNotCountInTheBalanceLoss) {
  constexpr int64_t kRanks = 2, kAccumulation = 2, kLoads = 3;
  const float routings[][kLoads + 1] = {{1, 5, 0, 2.5}, {2, 4, 0, 1.5}, {0, 3, 3, 2}, {}}, one = 1;

  std::vector<int64_t> statistics(statisticsWords(kRanks, kAccumulation, kLoads));
  for (int64_t index = 0; index < kRanks * kAccumulation; ++index)
    for (int thread : {0, 1})
      recordLoss({&one, &one, statistics.data(), index / kRanks, index % kRanks, kRanks,
                  routings[index], kLoads, kAccumulation},
                 thread, 2);

  StepDecision decision;
  decideStep({.statistics = statistics.data(),
              .decision = &decision,
              .worldSize = kRanks,
              .accumulation = kAccumulation,
              .loads = kLoads});
  EXPECT_EQ(decision.count, 4);
  EXPECT_EQ(decision.balanceLoss, 2);
  EXPECT_EQ(decision.mostExpertLoad, 2);
}

} // namespace
} // namespace zerocc::kernels::test
