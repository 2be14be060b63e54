#include "test/kernels/CpuTest.h"

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(Update);

void check(cpu::Workspace &workspace, UpdateProblem &problem) {
  constexpr double kSlack = 5e-7; // a few float32 operations on values near 1
  const UpdateArguments &args = problem.args;
  UpdateResults expected = referenceUpdate(args);
  cpu::run(workspace, args);
  EXPECT_TRUE(!args.master || isClose(problem.master, expected.master, kSlack));
  EXPECT_TRUE(!args.firstMoment || isClose(problem.first, expected.first, kSlack));
  EXPECT_TRUE(!args.secondMoment || isClose(problem.second, expected.second, kSlack));
  EXPECT_TRUE(!args.copy || isClose(problem.copy, expected.copy, kSlack));
}

TEST_P(Update, EveryAlgorithmMatchesTheReference) {
  cpu::Workspace workspace(1, GetParam());
  for (Algorithm algorithm : kAlgorithms) {
    for (FloatType type : kFloatTypes) {
      SCOPED_TRACE(testing::Message() << "algorithm " << int(algorithm) << ", type " << int(type));
      UpdateProblem problem(algorithm, type, 7);
      check(workspace, problem);
      problem.args.copy = nullptr;
      problem.args.undecayedRanges = 0;
      check(workspace, problem);
    }
  }
}

TEST_P(Update, EveryKindOfSgd) {
  cpu::Workspace workspace(1, GetParam());
  for (int64_t update : {1, 2}) {
    for (auto [momentum, nesterov] : {std::pair(0.0, false), {0.9, false}, {0.9, true}}) {
      UpdateProblem problem(Algorithm::Sgd, FloatType::F32, 2);
      problem.decision.update = update;
      problem.hyperparameters.momentum = momentum;
      problem.hyperparameters.nesterov = nesterov;
      if (momentum == 0)
        problem.args.firstMoment = nullptr;
      check(workspace, problem);
    }
  }
}

TEST_P(Update, PaddingStaysZero) {
  cpu::Workspace workspace(1, GetParam());
  const Tensor zeros(FloatType::F32, Values(kBlockElements));
  for (Algorithm algorithm : kAlgorithms) {
    UpdateProblem problem(algorithm, FloatType::F32, 1);
    for (Tensor *tensor : {&problem.gradient, &problem.master, &problem.first, &problem.second})
      std::fill_n(tensor->floats(), kBlockElements, 0.0F);
    cpu::run(workspace, problem.args);
    EXPECT_TRUE(problem.master == zeros && problem.copy == zeros) << int(algorithm);
  }
}

TEST_P(Update, ASkippedStepOnlyWritesTheCopy) {
  cpu::Workspace workspace(1, GetParam());
  for (Algorithm algorithm : kAlgorithms) {
    UpdateProblem problem(algorithm, FloatType::BF16, 2), before(algorithm, FloatType::BF16, 2);
    problem.gradient.set(5, NAN);
    problem.decision.skipped = true;
    cpu::run(workspace, problem.args);
    EXPECT_TRUE(problem.master == before.master && problem.first == before.first &&
                problem.second == before.second);
    Values weights = valuesOf(problem.args.master, FloatType::F32, problem.args.elements);
    EXPECT_TRUE(problem.copy == Tensor(FloatType::BF16, weights));
  }
}

TEST_P(Update, BitsDoNotDependOnShardsOrThreads) {
  constexpr int64_t kBlocks = 300;
  cpu::Workspace workspace(3, GetParam());
  UpdateProblem whole(Algorithm::AdamW, FloatType::F32, kBlocks);
  UpdateProblem sharded(Algorithm::AdamW, FloatType::F32, kBlocks);
  cpu::run(workspace, whole.args);
  for (int64_t first = 0; first < kBlocks * kBlockElements; first += kBlockElements) {
    UpdateArguments args = sharded.args;
    args.gradient = sharded.gradient.floats() + first;
    args.copy = sharded.copy.floats() + first;
    args.master += first;
    args.firstMoment = sharded.first.floats() + first;
    args.secondMoment = sharded.second.floats() + first;
    args.firstElement += first;
    args.elements = kBlockElements;
    cpu::run(workspace, args);
  }
  EXPECT_TRUE(whole.master == sharded.master && whole.first == sharded.first &&
              whole.second == sharded.second && whole.copy == sharded.copy);
}

} // namespace
} // namespace zerocc::kernels::test
