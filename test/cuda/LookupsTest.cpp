#include "test/cuda/CudaTest.h"
#include "test/kernels/LookupProblems.h"

namespace zerocc::kernels::test {
namespace {

using CudaLookups = CudaTest;

// Another order gives a row another slot.
TEST_F(CudaLookups, TheGradientMatchesTheReferenceWithTheSameBitsInAnyOrder) {
  for (const LookupGradCase &shape : kLookupGradCases) {
    LookupGradProblem up(shape), down(shape);
    run(LookupGradCall::arguments(up.call), Order::Ascending);
    run(LookupGradCall::arguments(down.call), Order::Descending);
    EXPECT_TRUE(isClose(up.result, up.expected, up.slack())) << shape.rows;
    EXPECT_TRUE(up.result == down.result) << shape.rows;
  }
}

TEST_F(CudaLookups, CompactKeepsTheOrder) {
  for (auto [count, percent] : kCompactCases) {
    CompactProblem problem(count, percent);
    run(CompactCall::arguments(problem.call), Order::Descending);
    problem.expectCompacted();
  }
}

} // namespace
} // namespace zerocc::kernels::test
