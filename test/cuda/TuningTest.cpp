#include "runtime/base/File.h"
#include "runtime/cuda/Device.h"
#include "test/cuda/SmallPlan.h"
#include "test/cuda/fake/Machine.h"
#include "test/kernels/Calls.h"
#include "test/kernels/Problems.h"

#include <unistd.h>

namespace zerocc::runtime::test {
namespace {

using fake::machine;
using kernels::FloatType;
using kernels::test::MatmulProblem;
using testing::ElementsAre;

class Tuning : public testing::Test {
protected:
  Tuning() {
    machine = {.matmulMilliseconds = {10, 0, 7, 6.9F, 8}};
    setenv("ZEROCC_CACHE", cache.c_str(), 1);
  }

  ~Tuning() override {
    unsetenv("ZEROCC_CACHE");
    std::filesystem::remove_all(cache);
  }

  static kernels::MatmulArguments shapeOf(int64_t m) {
    return {.batch = 1,
            .m = m,
            .n = 2,
            .k = 3,
            .inputType = FloatType::F32,
            .outputType = FloatType::F32,
            .alpha = 1};
  }

  /// A whole run of two equal matmuls. Returns how many were run to time them.
  size_t train(int64_t m = 1) {
    machine.matmulAlgorithms.clear();
    MatmulProblem &problem = problems.try_emplace(m, shapeOf(m)).first->second;
    cuda::CudaDevice device(*plan, 0, /*timeoutSeconds=*/1);

    Task first = device.prepare(0, kernels::test::callOf(problem.args));
    size_t timed = machine.matmulAlgorithms.size();
    Task second = device.prepare(0, kernels::test::callOf(problem.args));
    EXPECT_EQ(machine.matmulAlgorithms.size(), timed) << "equal problems are timed once";
    device.finishPreparing();

    machine.matmulAlgorithms.clear();
    first();
    second();
    return timed;
  }

  /// As in an arena, an operand is aligned alike in every run.
  std::map<int64_t, MatmulProblem> problems;
  SmallPlan plan{1};
  std::filesystem::path cache = testing::TempDir() + "tuning-" + std::to_string(getpid());
  std::filesystem::path file = cache / "matmuls-v1/Fake.json";
};

// The second refuses to run, and the fourth wins by less than the noise.
TEST_F(Tuning, TakesTheClearlyFastestAlgorithmThatRuns) {
  EXPECT_GT(train(), 0);
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(2, 2));
}

TEST_F(Tuning, TrustsTheHeuristicForAProductAsQuickAsALaunch) {
  machine.matmulMilliseconds = {0.01F, 0.005F};
  train();
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(0, 0));
}

TEST_F(Tuning, LaterRunsTimeOnlyNewProblems) {
  train(1);
  machine.matmulMilliseconds = {1, 2, 3, 4, 5};
  EXPECT_GT(train(2), 0);
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(0, 0));
  EXPECT_EQ(train(1), 0);
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(2, 2));
}

TEST_F(Tuning, AChoiceThatIsDamagedOrNoLongerOfferedIsMadeAgain) {
  train();
  writeFile(file, "{\"a");
  EXPECT_GT(train(), 0);
  EXPECT_EQ(train(), 0);

  machine.matmulMilliseconds = {9, 3};
  EXPECT_GT(train(), 0);
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(1, 1));
}

TEST_F(Tuning, ACacheThatCannotBeWrittenStopsNoRun) {
  writeFile(cache, "a file, and no folder");
  testing::internal::CaptureStderr();
  train();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("time its matmuls again"));
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(2, 2));
}

TEST_F(Tuning, AReproducibleRunNeitherTimesNorRemembers) {
  train();
  cuda::TunedMatmuls tuned("Fake");
  ASSERT_FALSE(tuned.choices.empty());

  machine.matmulAlgorithms.clear();
  MatmulProblem problem(shapeOf(1));
  kernels::cuda::Queue queue(nullptr, {.reproducible = true, .matmulChoices = &tuned.choices});
  queue.prepare(problem.args)();
  EXPECT_THAT(machine.matmulAlgorithms, ElementsAre(0));
}

} // namespace
} // namespace zerocc::runtime::test
