#include "kernels/cpu/Attention.h"
#include "kernels/Error.h"
#include "test/kernels/CpuTest.h"
#include "test/kernels/EmulatedAttention.h"
#include "test/kernels/LongRow.h"

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(Attention);

/// Hundreds of float32 operations on values near 1 go into each result.
constexpr double kSlack = 2e-5;

/// With the kernels that the workspace chooses, unless others are given.
void runBothPasses(cpu::Workspace &workspace, const AttentionGradArguments &args,
                   const cpu::AttentionKernels *kernels = nullptr) {
  auto runPass = [&](const auto &pass) {
    cpu::prepare(workspace, pass);
    spoilScratch(workspace);
    kernels ? cpu::run(workspace, *kernels, pass) : cpu::run(workspace, pass);
  };
  runPass(args.forward);
  runPass(args);
}

/// The most that each result moves if probabilities and the gradients of scores are rounded to
/// bf16. Each term of a result has one such factor, so this is a rounding of its terms' magnitudes.
AttentionResults roundingBounds(const AttentionProblem &problem, const Values &logSumExp) {
  const AttentionArguments &args = problem.args.forward;
  int64_t width = args.headSize;
  Values likeQ(problem.q.size()), likeK(problem.k.size());
  AttentionResults bounds = {.out = likeQ, .dq = likeQ, .dk = likeK, .dv = likeK};

  auto dot = [&](const Tensor &left, int64_t leftAt, const Tensor &right, int64_t rightAt) {
    double sum = 0;
    for (int64_t index = 0; index < width; ++index)
      sum += left[leftAt + index] * right[rightAt + index];
    return sum;
  };
  auto add = [&](Values &to, int64_t toAt, double factor, const Tensor &from, int64_t fromAt) {
    for (int64_t index = 0; index < width; ++index)
      to[toAt + index] += roundingError(FloatType::BF16) * std::abs(factor * from[fromAt + index]);
  };

  for (int64_t query = 0; query < std::ssize(logSumExp); ++query) {
    int64_t position = query % args.queryLength, head = query / args.queryLength % args.heads;
    int64_t batch = query / args.queryLength / args.heads;
    int64_t at = ((batch * args.queryLength + position) * args.heads + head) * width;
    int64_t kvHead = head / (args.heads / args.kvHeads);
    double delta = dot(problem.dOut, at, problem.out, at);

    for (int64_t key = 0; key < args.keyLength; ++key) {
      if (!isVisible(args, batch, position, key))
        continue;
      int64_t keyAt = ((batch * args.keyLength + key) * args.kvHeads + kvHead) * width;
      double kept =
          dropoutFactor(args, batch, (head * args.queryLength + position) * args.keyLength + key);
      Score score = scoreOf(args, dot(problem.q, at, problem.k, keyAt));
      double probability = std::exp(score.value - logSumExp[query]);
      double dScore = args.scale * score.slope * probability *
                      (kept * dot(problem.dOut, at, problem.v, keyAt) - delta);

      add(bounds.out, at, kept * probability, problem.v, keyAt);
      add(bounds.dq, at, dScore, problem.k, keyAt);
      add(bounds.dk, keyAt, dScore, problem.q, at);
      add(bounds.dv, keyAt, kept * probability, problem.dOut, at);
    }
  }
  return bounds;
}

void expectMatchesReference(const AttentionProblem &problem, double slack, bool rounds = false) {
  AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
  AttentionResults bounds =
      rounds ? roundingBounds(problem, expected.logSumExp) : AttentionResults{};

  // Compares with the nearest value that the bounds allow.
  auto matches = [&](const Tensor &actual, Values wanted, const Values &bound) {
    for (int64_t index = 0; index < std::ssize(bound); ++index)
      wanted[index] =
          std::clamp(actual[index], wanted[index] - bound[index], wanted[index] + bound[index]);
    return isClose(actual, wanted, slack);
  };
  EXPECT_TRUE(isClose(problem.logSumExp, expected.logSumExp, slack));
  EXPECT_TRUE(matches(problem.out, expected.out, bounds.out));
  EXPECT_TRUE(matches(problem.dq, expected.dq, bounds.dq));
  EXPECT_TRUE(matches(problem.dk, expected.dk, bounds.dk));
  EXPECT_TRUE(matches(problem.dv, expected.dv, bounds.dv));
}

// Seven threads are too many for one task a head, so this also compares the two backward schemes.
void expectSameBitsOnAnyThreads(cpu::Isa isa, FloatType type,
                                const cpu::AttentionKernels *kernels = nullptr) {
  cpu::Workspace one(1, isa), many(7, isa);
  for (const AttentionCase &shape : kAttentionCases) {
    AttentionProblem alone(shape, type), shared(shape, type);
    runBothPasses(one, alone.args, kernels);
    runBothPasses(many, shared.args, kernels);
    EXPECT_TRUE(alone.out == shared.out && alone.logSumExp == shared.logSumExp) << shape.name;
    EXPECT_TRUE(alone.dq == shared.dq && alone.dk == shared.dk && alone.dv == shared.dv)
        << shape.name;
  }
}

void expectOverflowsToShow(cpu::Isa isa, FloatType type,
                           const cpu::AttentionKernels *kernels = nullptr) {
  cpu::Workspace workspace(1, isa);
  for (double bad : {NAN, INFINITY}) {
    AttentionProblem problem({"small", 1, 10, 10, 1, 1, 1}, type);
    problem.q.set(9, bad);
    runBothPasses(workspace, problem.args, kernels);
    EXPECT_TRUE(std::isfinite(problem.out[8]));
    EXPECT_TRUE(std::isnan(problem.out[9]) && std::isnan(problem.dq[9]));
  }
}

TEST_P(Attention, MatchesTheReference) {
  cpu::Workspace workspace(1, GetParam());
  for (const AttentionCase &shape : kAttentionCases) {
    for (FloatType type : kFloatTypes) {
      SCOPED_TRACE(testing::Message() << shape.name << ", type " << int(type));
      AttentionProblem problem(shape, type);
      runBothPasses(workspace, problem.args);
      expectMatchesReference(problem, kSlack, cpu::attentionKernelsFor(GetParam(), type).rounds);
    }
  }
}

TEST_P(Attention, RoundsOnlyBf16AndOnlyForAFastDotProduct) {
  bool isFast = GetParam() == cpu::Isa::Avx512Bf16 && cpu::hasFastDotProduct();
  for (FloatType type : kFloatTypes)
    EXPECT_EQ(cpu::attentionKernelsFor(GetParam(), type).rounds, isFast && type == FloatType::BF16);
}

TEST_P(Attention, ScoresBeyondTheRangeOfFloat32Exponentials) {
  cpu::Workspace workspace(1, GetParam());
  AttentionProblem problem({"sharp", 1, 150, 150, 1, 1, 8}, FloatType::F32);
  problem.args.forward.scale = 12; // scores pass 150, with an error near 2e-5 that gradients scale
  runBothPasses(workspace, problem.args);
  expectMatchesReference(problem, 100 * kSlack);
}

// With one key, log_sum_exp is the score itself.
TEST_P(Attention, CapsScoresOfAnySizeToFloat32Precision) {
  constexpr int64_t kQueries = 4000;
  cpu::Workspace workspace(1, GetParam());
  AttentionProblem problem({"one key", 1, kQueries, 1, 1, 1, 1, false, 0, 0, 0, 2}, FloatType::F32);
  problem.k.set(0, 1);
  for (int64_t query = 0; query < kQueries; ++query) // dense near 1, and out to 1e-30 and 1e30
    problem.q.set(query,
                  std::pow(-1, query) * std::pow(1e30, std::pow(2.0 * query / kQueries - 1, 3)));

  runBothPasses(workspace, problem.args);
  for (int64_t query = 0; query < kQueries; ++query) {
    double wanted = scoreOf(problem.args.forward, problem.q[query]).value;
    ASSERT_NEAR(problem.logSumExp[query] / wanted, 1, 0x1p-22) << problem.q[query];
  }
}

// The cap makes an infinite score finite, but the key's gradient still has the query as a factor.
TEST_P(Attention, AnOverflowReachesTheGradientsThroughACap) {
  cpu::Workspace workspace(1, GetParam());
  for (double bad : {NAN, INFINITY}) {
    AttentionProblem problem({"small", 1, 10, 10, 1, 1, 1, true, 0, 0, 0, 2}, FloatType::F16);
    problem.q.set(9, bad);
    runBothPasses(workspace, problem.args);
    EXPECT_EQ(std::isnan(problem.out[9]), std::isnan(bad));
    EXPECT_TRUE(std::isnan(problem.dk[9]));
  }
}

TEST_P(Attention, BitsDoNotDependOnThreads) {
  for (FloatType type : {FloatType::F32, FloatType::BF16})
    expectSameBitsOnAnyThreads(GetParam(), type);
}

TEST_P(Attention, AnOverflowReachesTheGradients) {
  for (FloatType type : {FloatType::F16, FloatType::BF16})
    expectOverflowsToShow(GetParam(), type);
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

TEST_P(Attention, OffsetsAndCountersPass32Bits) {
  LongRow row(FloatType::F32);
  cpu::Workspace workspace(1, GetParam());
  cpu::prepare(workspace, row.args);

  int64_t tile = LongRow::kFirst / cpu::kTileSize;
  cpu::attentionKernelsFor(GetParam(), FloatType::F32)
      .forward(row.args, {.firstTile = tile, .endTile = tile + 1, .endKey = LongRow::kLength},
               workspace.scratch(0));
  row.expectLastQueries();
}

TEST_P(Attention, OrderedDocumentsMatchTheReferenceInSeparateTasks) {
  cpu::Workspace workspace(7, GetParam());
  for (bool causal : {true, false}) {
    AttentionProblem problem({"ordered", 2, 600, 600, 3, 1, 8, causal, 0, 1}, FloatType::F32);
    for (int token = 0; token < 1200; ++token)
      problem.segments[token] = token * token / 90000;
    runBothPasses(workspace, problem.args);
    expectMatchesReference(problem, kSlack);
  }
}

TEST(AttentionTasks, LookOnlyAtTheDocumentsThatTheyTouch) {
  constexpr int64_t kLength = 1 << 16, kDocument = 100;
  static std::atomic<int64_t> tilePairs;
  auto count = [](const auto &, const cpu::AttentionTask &task, void *) {
    tilePairs += (task.endTile - task.firstTile) * (task.endKey - task.firstKey) / cpu::kTileSize;
  };
  cpu::AttentionKernels counting = {.forward = count, .backward = count};

  AttentionProblem problem({"long", 1, kLength, kLength, 1, 1, 1, true, 0, 1}, FloatType::F32);
  for (int token = 0; token < kLength; ++token)
    problem.segments[token] = token / kDocument;
  cpu::Workspace workspace(2);
  tilePairs = 0;
  runBothPasses(workspace, problem.args, &counting);
  EXPECT_LT(tilePairs, 16 * kLength / cpu::kTileSize);
}

TEST_P(Attention, RefusesMisuse) {
  cpu::Workspace workspace(1, GetParam());
  AttentionProblem problem(kAttentionCases[0], FloatType::F32);
  EXPECT_THROW(cpu::run(workspace, problem.args), std::logic_error);
  problem.args.forward.kvHeads = 2;
  EXPECT_THROW(cpu::prepare(workspace, problem.args), Error);
}

TEST(EmulatedBf16Attention, MatchesTheReference) {
  cpu::Workspace workspace(1);
  for (const AttentionCase &shape : kAttentionCases) {
    SCOPED_TRACE(shape.name);
    AttentionProblem problem(shape, FloatType::BF16);
    runBothPasses(workspace, problem.args, &cpu::emulated::kAttention);
    expectMatchesReference(problem, kSlack, /*rounds=*/true);
  }
}

TEST(EmulatedBf16Attention, BitsDoNotDependOnThreads) {
  expectSameBitsOnAnyThreads(cpu::Isa::Baseline, FloatType::BF16, &cpu::emulated::kAttention);
}

TEST(EmulatedBf16Attention, AnOverflowReachesTheGradients) {
  expectOverflowsToShow(cpu::Isa::Baseline, FloatType::BF16, &cpu::emulated::kAttention);
}

void expectGradientsToBeSlopes(float softcap) {
  AttentionProblem problem({"small", 1, 6, 6, 4, 2, 3, true, 4, 5, 0.25F, softcap}, FloatType::F32);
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

TEST(AttentionReference, GradientsAreTheSlopesOfItsOutput) {
  expectGradientsToBeSlopes(/*softcap=*/0);
  expectGradientsToBeSlopes(/*softcap=*/1.5F);
}

} // namespace
} // namespace zerocc::kernels::test
