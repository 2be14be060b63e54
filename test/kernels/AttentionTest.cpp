#include "kernels/Error.h"
#include "test/kernels/CpuTest.h"

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(Attention);

/// Hundreds of float32 operations on values near 1 go into each result.
constexpr double kSlack = 2e-5;

void runBothPasses(cpu::Workspace &workspace, const AttentionGradArguments &args) {
  cpu::prepare(workspace, args.forward);
  cpu::prepare(workspace, args);
  spoilScratch(workspace);
  cpu::run(workspace, args.forward);
  spoilScratch(workspace);
  cpu::run(workspace, args);
}

void expectMatchesReference(const AttentionProblem &problem, double slack) {
  AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
  EXPECT_TRUE(isClose(problem.out, expected.out, slack));
  EXPECT_TRUE(isClose(problem.logSumExp, expected.logSumExp, slack));
  EXPECT_TRUE(isClose(problem.dq, expected.dq, slack));
  EXPECT_TRUE(isClose(problem.dk, expected.dk, slack));
  EXPECT_TRUE(isClose(problem.dv, expected.dv, slack));
}

TEST_P(Attention, MatchesTheReference) {
  cpu::Workspace workspace(1, GetParam());
  for (const AttentionCase &shape : kAttentionCases) {
    for (FloatType type : kFloatTypes) {
      SCOPED_TRACE(testing::Message() << shape.name << ", type " << int(type));
      AttentionProblem problem(shape, type);
      runBothPasses(workspace, problem.args);
      expectMatchesReference(problem, kSlack);
    }
  }
}

TEST_P(Attention, ScoresBeyondTheRangeOfFloat32Exponentials) {
  cpu::Workspace workspace(1, GetParam());
  AttentionProblem problem({"sharp", 1, 150, 150, 1, 1, 8}, FloatType::F32);
  problem.args.forward.scale = 12; // scores pass 150, with an error near 2e-5 that gradients scale
  runBothPasses(workspace, problem.args);
  expectMatchesReference(problem, 100 * kSlack);
}

// Seven threads are too many for one task a head, so this also compares the two backward schemes.
TEST_P(Attention, BitsDoNotDependOnThreads) {
  cpu::Workspace one(1, GetParam()), many(7, GetParam());
  for (const AttentionCase &shape : kAttentionCases) {
    AttentionProblem alone(shape, FloatType::F32), shared(shape, FloatType::F32);
    runBothPasses(one, alone.args);
    runBothPasses(many, shared.args);
    EXPECT_TRUE(alone.out == shared.out && alone.logSumExp == shared.logSumExp) << shape.name;
    EXPECT_TRUE(alone.dq == shared.dq && alone.dk == shared.dk && alone.dv == shared.dv)
        << shape.name;
  }
}

TEST_P(Attention, AnOverflowReachesTheGradients) {
  cpu::Workspace workspace(1, GetParam());
  for (double bad : {NAN, INFINITY}) {
    AttentionProblem problem({"small", 1, 10, 10, 1, 1, 1}, FloatType::F16);
    problem.q.set(9, bad);
    runBothPasses(workspace, problem.args);
    EXPECT_TRUE(std::isfinite(problem.out[8]));
    EXPECT_TRUE(std::isnan(problem.out[9]) && std::isnan(problem.dq[9]));
  }
}

TEST_P(Attention, ScratchDoesNotGrowWithTheLength) {
  cpu::Workspace workspace(1, GetParam());
  for (int64_t length = 512; length <= 1 << 20; length *= 2)
    cpu::prepare(workspace, AttentionGradArguments{.forward = {.batch = 1,
                                                               .queryLength = length,
                                                               .keyLength = length,
                                                               .heads = 32,
                                                               .kvHeads = 8,
                                                               .headSize = 128}});
  EXPECT_LT(workspace.scratchBytesPerThread(), size_t{9} << 20);
}

TEST_P(Attention, RefusesMisuse) {
  cpu::Workspace workspace(1, GetParam());
  AttentionProblem problem(kAttentionCases[0], FloatType::F32);
  EXPECT_THROW(cpu::run(workspace, problem.args), std::logic_error);
  problem.args.forward.kvHeads = 2;
  EXPECT_THROW(cpu::prepare(workspace, problem.args), Error);
}

TEST(AttentionReference, GradientsAreTheSlopesOfItsOutput) {
  AttentionProblem problem({"small", 1, 6, 6, 4, 2, 3, true, 4, 5, 0.25F}, FloatType::F32);
  problem.args.forward.out = nullptr;
  auto loss = [&] {
    Values out = referenceAttention(problem.args.forward, nullptr).out;
    double sum = 0;
    for (int64_t index = 0; index < std::ssize(out); ++index)
      sum += out[index] * problem.dOut[index];
    return sum;
  };
  AttentionResults results = referenceAttention(problem.args.forward, problem.args.dOut);
  for (auto [input, gradient] :
       {std::pair(&problem.q, &results.dq), {&problem.k, &results.dk}, {&problem.v, &results.dv}}) {
    for (int64_t index = 0; index < input->size(); ++index) {
      double middle = (*input)[index], before = loss();
      input->set(index, middle + 1e-6);
      EXPECT_NEAR((loss() - before) / ((*input)[index] - middle), (*gradient)[index], 1e-5);
      input->set(index, middle);
    }
  }
}

} // namespace
} // namespace zerocc::kernels::test
