#include "test/cuda/AttentionCheck.h"
#include "test/cuda/CudaTest.h"

namespace zerocc::kernels::test {
namespace {

/// Several tiles, with a ragged edge, of each of the three widths.
constexpr AttentionCase kTilingCases[] = {
    {"head of 64", 1, 140, 140, 2, 1, 64, true, 90, 0, 0.25F},
    {"head of 80", 2, 70, 70, 2, 1, 80},
    {"head of 128", 1, 135, 135, 1, 1, 128, true, 0, 70},
    {"odd head of 131", 1, 70, 70, 1, 1, 131, false},
    {"head of 256", 1, 41, 41, 2, 1, 256, true, 30, 0, 0.5F},
    {"capped head of 128", 1, 70, 70, 1, 1, 128, true, 0, 0, 0, 1.5F},
    {"capped head of 256", 1, 41, 41, 2, 1, 256, true, 30, 0, 0.5F, 1.5F},
};

class CudaAttention : public CudaTest {
protected:
  void runBothPasses(const AttentionProblem &problem, Order order = Order::Ascending) {
    run(problem.args.forward, order);
    run(problem.args, order);
  }

  void check(const AttentionProblem &problem, double slack = kAttentionSlack) {
    runBothPasses(problem);
    expectReferenceAttention(problem, slack);
  }
};

TEST_F(CudaAttention, EveryMaskMatchesTheReference) {
  int turn = 0;
  for (const AttentionCase &shape : kAttentionCases) {
    SCOPED_TRACE(shape.name);
    check(AttentionProblem(shape, FloatType::F32));
    check(AttentionProblem(shape, turn++ % 3 == 0 ? FloatType::BF16 : FloatType::F16));
  }
}

TEST_F(CudaAttention, SegmentsMayComeInAnyOrder) {
  for (bool causal : {true, false}) {
    AttentionProblem problem({"scattered", 1, 200, 200, 2, 1, 8, causal, 0, 1}, FloatType::F16);
    constexpr int32_t kIds[] = {INT32_MAX, 7, INT32_MIN, -1, 0};
    for (int position = 0; position < 200; ++position)
      problem.segments[position] = position / 64 == 1 ? 3 : kIds[position * position / 50 % 5];
    check(problem);
  }
}

TEST_F(CudaAttention, TakesANegativeScale) {
  AttentionProblem problem({"small", 1, 40, 40, 1, 1, 8}, FloatType::F16);
  problem.args.forward.scale = -0.5F;
  check(problem);
}

// One key, so each output is a value or zero. The rate is exactly one element's number.
TEST_F(CudaAttention, DropoutKeepsANumberThatEqualsItsRate) {
  AttentionProblem problem({"one key", 1, 40, 1, 1, 1, 8, false, 0, 0, 0.5F}, FloatType::F16);
  AttentionArguments &args = problem.args.forward;
  float number = uniform(args.rowKeys[0], args.rowKeys[1], args.salt, /*element=*/3);

  for (float rate : {number, std::nextafter(number, 1.F)}) {
    args.dropout = rate;
    run(args);
    EXPECT_EQ(problem.out[3 * 8] != 0, rate == number);
  }
}

TEST_F(CudaAttention, EveryTilingMatchesTheReferenceWithTheSameBitsInAnyOrder) {
  for (const AttentionCase &shape : kTilingCases) {
    for (FloatType type : kFloatTypes) {
      SCOPED_TRACE(testing::Message() << shape.name << ", type " << int(type));
      AttentionProblem up(shape, type), down(shape, type);
      check(up);
      if (type == FloatType::F16)
        continue;
      runBothPasses(down, Order::Descending);
      EXPECT_TRUE(up.out == down.out && up.logSumExp == down.logSumExp && up.dq == down.dq &&
                  up.dk == down.dk && up.dv == down.dv);
    }
  }
}

TEST_F(CudaAttention, ScoresBeyondTheRangeOfFloat32Exponentials) {
  for (FloatType type : kFloatTypes) {
    AttentionProblem problem({"sharp", 1, 150, 150, 1, 1, 8}, type);
    problem.args.forward.scale = 12;
    check(problem, 100 * kAttentionSlack);
  }
}

// Zero times NaN is NaN, so a hidden tile that was read would show.
TEST_F(CudaAttention, SkipsTilesThatAMaskHides) {
  for (auto [shape, spoiled, query] :
       {std::tuple(AttentionCase{"causal", 1, 128, 128, 1, 1, 1}, 64, 63),
        {{"window", 1, 128, 128, 1, 1, 1, true, 10}, 54, 64},
        {{"segments", 1, 128, 128, 1, 1, 1, false, 0, 64}, 63, 64}}) {
    for (FloatType type : {FloatType::F32, FloatType::BF16}) {
      AttentionProblem problem(shape, type);
      problem.v.set(spoiled, NAN);
      run(problem.args.forward);
      EXPECT_TRUE(std::isnan(problem.out[spoiled])) << shape.name;
      EXPECT_TRUE(std::isfinite(problem.out[query])) << shape.name;
    }
  }
}

TEST_F(CudaAttention, AnOverflowReachesTheGradients) {
  for (double bad : {NAN, INFINITY}) {
    AttentionProblem problem({"small", 1, 10, 10, 1, 1, 1}, FloatType::F16);
    problem.q.set(9, bad);
    runBothPasses(problem);
    EXPECT_TRUE(std::isfinite(problem.out[8]) && std::isnan(problem.out[9]) &&
                std::isnan(problem.dq[9]));
  }
}

TEST_F(CudaAttention, RefusesAHeadThatIsTooWide) {
  AttentionProblem problem({"wide", 1, 1, 1, 1, 1, cuda::kMaxHeadSize + 1}, FloatType::F32);
  EXPECT_THROW(queue.prepare(problem.args.forward), Error);
  EXPECT_THROW(queue.prepare(problem.args), Error);
}

} // namespace
} // namespace zerocc::kernels::test
