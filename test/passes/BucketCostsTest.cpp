// What the planner learns from its probes.

#include "passes/planner/BucketCosts.h"

#include "test/passes/Synthetic.h"

#include <gtest/gtest.h>

namespace zerocc::planner {
namespace {

/// On each of 8 ranks, in bfloat16.
constexpr int64_t kShard = 1 << 16, kWhole = 8 * kShard;
constexpr size_t kSteady = 1, kLast = 2;
const BucketPolicy kStage3{.residency = Residency::Fetch, .sharded = true};

Problem accumulating() {
  Problem problem = layeredProblem({.kind = TensorKind::Muon});
  problem.options.accumulation = 3;
  return problem;
}

int64_t sentBytes(const BucketCosts &costs, size_t microBatch) {
  int64_t sent = 0;
  for (const Command &command : costs.trace->reductions[microBatch].commands)
    sent += command.sentPerUnit * costs.units;
  return sent;
}

int64_t totalBytes(const BucketCosts &costs, size_t microBatch) {
  int64_t total = 0;
  for (auto [from, until, bytes] : costs.trace->reductions[microBatch].buffers)
    total += until == Moment::MicroBatchEnd ? costs.bytes(bytes) : 0;
  return total;
}

TEST(BucketCosts, StateIsWhatTheZeroPaperCounts) {
  Problem problem = accumulating();
  BucketPricer pricer(problem);
  auto state = [&](TensorKind kind, BucketPolicy policy) {
    BucketCosts costs = pricer.costsOf({.elements = kWhole, .kind = kind}, policy);
    return costs.bytes(costs.trace->state);
  };

  EXPECT_EQ(state(TensorKind::Elementwise, {}), kWhole * (2 + 12));
  EXPECT_EQ(state(TensorKind::Elementwise, {.sharded = true}), kWhole * 2 + kShard * 12);
  EXPECT_EQ(state(TensorKind::Elementwise, kStage3), kShard * (2 + 12));
  EXPECT_EQ(state(TensorKind::Muon, kStage3), kShard * (2 + 8));
  EXPECT_EQ(state(TensorKind::Frozen, kStage3), kShard * 2);
}

TEST(BucketCosts, DeferringTradesAWholeTotalForTheLink) {
  Problem problem = accumulating();
  BucketPricer pricer(problem);
  BucketPolicy deferring = kStage3;
  deferring.deferred = true;
  BucketCosts eager = pricer.costsOf({.elements = kWhole}, kStage3);
  BucketCosts deferred = pricer.costsOf({.elements = kWhole}, deferring);

  EXPECT_EQ(totalBytes(eager, kSteady), kShard * 4);
  EXPECT_EQ(sentBytes(eager, kSteady), 7 * kShard * 2);

  EXPECT_EQ(totalBytes(deferred, kSteady), kWhole * 4);
  EXPECT_EQ(sentBytes(deferred, kSteady), 0);
  EXPECT_EQ(sentBytes(deferred, kLast), 7 * kShard * 2);
}

TEST(BucketCosts, OnlyBfloat16GradientsAccumulateInPlace) {
  auto secondsSaved = [](bool isFloat16) {
    Problem problem = accumulating();
    if (isFloat16)
      problem.weightType = problem.gradientType =
          mlir::Float16Type::get(problem.weightType.getContext());
    BucketPricer pricer(problem);

    auto seconds = [&](int64_t inPlace) {
      BucketCosts costs =
          pricer.costsOf({.elements = kWhole, .inPlaceElements = inPlace}, {.deferred = true});
      double total = 0;
      for (const Command &command : costs.trace->reductions[kSteady].commands)
        total += command.seconds(costs.units);
      return total;
    };
    return 1 - seconds(kWhole) / seconds(0);
  };

  EXPECT_GT(secondsSaved(/*isFloat16=*/false), 0.3);
  EXPECT_NEAR(secondsSaved(/*isFloat16=*/true), 0, 1e-6);
}

} // namespace
} // namespace zerocc::planner
