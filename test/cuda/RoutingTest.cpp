#include "test/cuda/CudaTest.h"
#include "test/kernels/RoutingProblems.h"

namespace zerocc::kernels::test {
namespace {

using CudaRouting = CudaTest;

TEST_F(CudaRouting, TopKAgreesWithAStableSort) {
  for (const TopKCase &shape : kTopKCases) {
    TopKProblem problem(shape), looping(shape);
    run(TopKCall::arguments(problem.call));
    runOnTwoBlocks(TopKCall::arguments(looping.call));
    EXPECT_TRUE(problem.isRight());
    EXPECT_TRUE(looping.isRight());
  }
}

TEST_F(CudaRouting, GroupByAgreesWithAStableSort) {
  for (const GroupByCase &shape : kGroupByCases) {
    GroupByProblem problem(shape), looping(shape);
    run(GroupByCall::arguments(problem.call));
    runOnTwoBlocks(GroupByCall::arguments(looping.call));
    problem.expectGrouped();
    looping.expectGrouped();
  }
}

TEST_F(CudaRouting, GroupByMakesDoWithTheLeastWorkspace) {
  GroupByProblem problem({.count = 1000, .groups = 8, .rows = 1000, .parts = 1, .highest = 7},
                         Target::Cpu);
  run(GroupByCall::arguments(problem.call));
  problem.expectGrouped();
}

TEST_F(CudaRouting, GroupBySortsTheChoicesOfAMicroBatch) {
  constexpr int64_t kChoices = int64_t{4096} * 8;
  GroupByProblem problem(
      {.count = kChoices, .groups = 128, .rows = kChoices, .parts = 1, .highest = 127});
  run(GroupByCall::arguments(problem.call), Order::Descending);
  problem.expectGrouped();
}

} // namespace
} // namespace zerocc::kernels::test
