// `top_k` and `group_by`: their definitions, and their kernels on the CPU.

#include "kernels/cpu/Calls.h"
#include "test/kernels/RoutingProblems.h"

namespace zerocc::kernels::test {
namespace {

using enum ElementType;

Refusal check(const Call &call) { return findCall(call.kernel)->check(call); }

void run(const Call &call) {
  ASSERT_EQ(check(call), "");
  cpu::Workspace workspace(2);
  cpu::CallContext context(workspace);
  cpu::prepare(context, call)();
}

TEST(TopK, AgreesWithAStableSort) {
  for (const TopKCase &shape : kTopKCases) {
    TopKProblem problem(shape);
    run(problem.call);
    EXPECT_TRUE(problem.isRight());
  }
}

TEST(TopK, RefusesShapesThatDoNotFit) {
  auto refusal = [](const Shape &input, const Shape &values, const Shape &indices) {
    return check(
        {"top_k", {{"input", F32, input}, {"values", F32, values}, {"indices", I32, indices}}});
  };
  EXPECT_EQ(refusal({3, 4}, {3, 5}, {3, 5}), "cannot choose 5 of 4 elements");
  EXPECT_EQ(refusal({3, 4}, {3, 0}, {3, 0}), "cannot choose 0 of 4 elements");
  EXPECT_EQ(refusal({3, 4}, {3, 2}, {3, 1}), "needs an index for each value");
  EXPECT_NE(refusal({3, 4}, {2, 2}, {2, 2}), "");
  EXPECT_NE(refusal({4}, {2}, {2}), "");
  EXPECT_NE(refusal({1, int64_t{1} << 31}, {1, 1}, {1, 1}), "");
}

TEST(GroupBy, AgreesWithAStableSort) {
  for (const GroupByCase &shape : kGroupByCases) {
    GroupByProblem problem(shape, Target::Cpu);
    run(problem.call);
    problem.expectGrouped();
  }
}

TEST(GroupBy, RefusesShapesThatDoNotFit) {
  auto refusal = [](int64_t groups, int64_t rows, int64_t places, double parts) {
    return check({"group_by",
                  {{"keys", I32, {8}},
                   {"sizes", I32, {groups}},
                   {"sources", I32, {rows}},
                   {"places", I32, {places}}},
                  {{"parts", parts}}});
  };
  EXPECT_EQ(refusal(4, 16, 8, 2), "");
  EXPECT_EQ(refusal(4, 9, 8, 2), "cannot divide 4 groups and 9 rows into 2 parts");
  EXPECT_EQ(refusal(4, 9, 8, 3), "cannot divide 4 groups and 9 rows into 3 parts");
  EXPECT_EQ(refusal(4, 8, 8, 0), "cannot divide 4 groups and 8 rows into 0 parts");
  EXPECT_EQ(refusal(4, 8, 7, 1), "needs a place for each key");
  EXPECT_NE(refusal(0, 8, 8, 1), "");
  EXPECT_NE(refusal(4, int64_t{1} << 31, 8, 1), "");
}

} // namespace
} // namespace zerocc::kernels::test
