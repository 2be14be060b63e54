// The grouped matmul on the CPU, against float64.

#include "kernels/cpu/Calls.h"
#include "test/kernels/CpuTest.h"
#include "test/kernels/GroupedProblem.h"

#include <climits>

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(GroupedMatmul);

GroupedProblem problemOf(const GroupedCase &c, cpu::CallContext &context) {
  return {c, Target::Cpu, [&](const Call &call) { return cpu::prepare(context, call); }};
}

TEST_P(GroupedMatmul, EveryFormTypeAndAddend) {
  cpu::Workspace workspace(3, GetParam());
  cpu::CallContext context(workspace);
  const GroupSizes cases[] = {{0, 0, 0, 0},   {1, 0, 17, 3},     {16, 32, 0, 384},
                              {0, 805, 0, 0}, {385, 5, 400, 15}, {200, 201, 202, 202}};

  for (GroupedForm form : kGroupedForms) {
    for (FloatType input : kFloatTypes) {
      for (FloatType output : {input, FloatType::F32}) {
        for (Addend addend : {Addend::None, Addend::Apart, Addend::InPlace}) {
          GroupedProblem problem = problemOf({4, 805, 9, 21, form, input, output, addend}, context);
          for (const GroupSizes &sizes : cases)
            EXPECT_TRUE(problem.isRight(sizes));
        }
      }
    }
  }
}

/// On AVX2 these take our own kernel: with several bands, and sums in several parts.
TEST_P(GroupedMatmul, WideMatricesOfEveryHeight) {
  cpu::Workspace workspace(3, GetParam());
  cpu::CallContext context(workspace);
  const GroupSizes cases[] = {{0, 0, 0}, {1, 0, 7}, {97, 1203, -1}, {5, INT_MAX, 5}};

  for (GroupedForm form : kGroupedForms) {
    for (auto [type, addend] : {std::pair(FloatType::F32, Addend::InPlace),
                                {FloatType::BF16, Addend::Apart},
                                {FloatType::F32, Addend::None}}) {
      GroupedProblem problem = problemOf({3, 1300, 67, 75, form, type, type, addend}, context);
      for (const GroupSizes &sizes : cases)
        EXPECT_TRUE(problem.isRight(sizes));
    }
    EXPECT_TRUE(problemOf({3, 20, 790, 800, form, FloatType::F32, FloatType::F32}, context)
                    .isRight({7, 0, 4}));
  }
}

/// The last group has the same rows each time, at other places in it.
TEST_P(GroupedMatmul, ARowDoesNotDependOnItsNeighboursIfReproducible) {
  constexpr int32_t kRows = 450, kShared = 3;
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace, /*reproducible=*/true);

  for (GroupedForm form : {GroupedForm::Plain, GroupedForm::TransposedStack}) {
    for (auto [k, n] : {std::pair(24, 40), {64, 3}, {3, 64}, {600, 72}}) {
      GroupedProblem problem =
          problemOf({2, kRows, k, n, form, FloatType::F32, FloatType::F32}, context);
      Tensor alone = problem.run({kRows - kShared, kShared});

      for (int32_t size : {10, 70, 449}) {
        Tensor among = problem.run({kRows - size, size});
        for (int64_t at = (kRows - kShared) * n; at < alone.size(); ++at)
          ASSERT_EQ(alone[at], among[at]) << k << " x " << n << " among " << size;
      }
    }
  }
}

TEST_P(GroupedMatmul, BadSizesStayWithinTheBuffers) {
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace);
  const GroupSizes cases[] = {
      {-5, 7, INT_MIN}, {INT_MAX, INT_MAX, INT_MAX}, {30, 30, 30}, {36, -36, 2}, {-1, -1, 38}};

  for (GroupedForm form : kGroupedForms) {
    GroupedProblem problem =
        problemOf({3, 37, 5, 6, form, FloatType::F32, FloatType::F32}, context);
    for (const GroupSizes &sizes : cases)
      EXPECT_TRUE(problem.isRight(sizes));
  }
}

TEST_P(GroupedMatmul, RowsInNoGroupDoNotReachTheResult) {
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace);
  for (GroupedForm form : kGroupedForms) {
    GroupedProblem problem =
        problemOf({3, 64, 5, 6, form, FloatType::BF16, FloatType::BF16}, context);
    problem.spoilRowsFrom(23);
    problem.spoilMatrix(1);
    EXPECT_TRUE(problem.isRight({20, 0, 3}));
  }
}

/// A matmul that has not been prepared throws, and only preparing grows the scratch.
TEST_P(GroupedMatmul, IsPreparedForEverySize) {
  for (GroupedForm form : kGroupedForms) {
    for (FloatType output : {FloatType::BF16, FloatType::F32}) {
      cpu::Workspace workspace(1, GetParam());
      cpu::CallContext context(workspace);
      GroupedProblem problem = problemOf({1, 790, 2, 3, form, FloatType::BF16, output}, context);
      size_t scratch = workspace.scratchBytesPerThread();

      for (int32_t size = 0; size <= 790; size += 5)
        ASSERT_TRUE(problem.isRight({size}));
      EXPECT_EQ(workspace.scratchBytesPerThread(), scratch);
    }
  }
}

TEST_P(GroupedMatmul, ThreadsChangeNoBitIfReproducible) {
  auto runOn = [&](int threads, GroupedForm form, FloatType type) {
    cpu::Workspace workspace(threads, GetParam());
    cpu::CallContext context(workspace, /*reproducible=*/true);
    return problemOf({3, 500, 270, 300, form, type, type}, context).run({70, 401, 19});
  };
  for (GroupedForm form : kGroupedForms)
    for (FloatType type : {FloatType::F32, FloatType::BF16})
      EXPECT_TRUE(runOn(1, form, type) == runOn(3, form, type));
}

TEST(GroupedMatmulDefinition, CostsWhatAMatmulOfAllItsRowsDoes) {
  Call call{"grouped_matmul",
            {{"lhs", ElementType::BF16, {10, 3}},
             {"rhs", ElementType::BF16, {4, 3, 5}},
             {"sizes", ElementType::I32, {4}},
             {"result", ElementType::BF16, {10, 5}}}};
  Work work = findCall(call.kernel)->work(call);
  EXPECT_EQ(work.kind, WorkKind::Matmul);
  EXPECT_EQ(work.flops, 300);
  EXPECT_EQ(work.bytes, 2 * (30 + 60 + 50) + 16);
  EXPECT_TRUE(work.half);

  // Only a stored plan can hold this; the types of the IR have no empty axis.
  call.operands[0].shape = {0, 3};
  EXPECT_EQ(findCall(call.kernel)->check(call), "needs at least one group, row and column");
}

TEST(GroupedMatmulDefinition, IsPricedByTheExpectedRowsButWritesAll) {
  Call call{"grouped_matmul",
            {{"lhs", ElementType::BF16, {80, 3}},
             {"rhs", ElementType::BF16, {4, 3, 5}},
             {"sizes", ElementType::I32, {4}},
             {"result", ElementType::BF16, {80, 5}}},
            {{"expected_rows", 8}}};
  const CallDefinition &definition = *findCall(call.kernel);
  auto sizesOf = [](MatmulShape shape) { return Shape{shape.batch, shape.m, shape.n, shape.k}; };

  Work work = definition.work(call);
  EXPECT_EQ(work.flops, 240);
  EXPECT_EQ(work.bytes, 2 * (8 * 3 + 60 + 80 * 5) + 16);
  EXPECT_EQ(sizesOf(work.shape), (Shape{4, 2, 5, 3}));

  std::swap(call.operands[1].shape, call.operands[3].shape);
  call.options.push_back({"transpose_lhs", 1});
  work = definition.work(call);
  EXPECT_EQ(work.bytes, 2 * (8 * 3 + 8 * 5 + 60) + 16);
  EXPECT_EQ(sizesOf(work.shape), (Shape{4, 3, 5, 2}));

  call.options[0].value = 81;
  EXPECT_EQ(definition.check(call), "cannot expect 81 of 80 rows");
}

TEST(GroupedMatmulDefinition, EachTargetRefusesAWorkspaceThatIsTooSmallForIt) {
  Call call{"grouped_matmul",
            {{"lhs", ElementType::F32, {100, 8}},
             {"rhs", ElementType::F32, {4, 8, 8}},
             {"sizes", ElementType::I32, {4}},
             {"result", ElementType::F32, {100, 8}}}};
  GroupedMatmulCall definition;
  call.workspace.bytes = definition.leastWorkspaceBytes(call);

  EXPECT_NO_THROW(definition.requireWorkspace(call, Target::Cuda));
  EXPECT_THROW(definition.requireWorkspace(call, Target::Cpu), Error);
}

} // namespace
} // namespace zerocc::kernels::test
