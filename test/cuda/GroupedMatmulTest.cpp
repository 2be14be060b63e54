// The grouped matmul's own kernels, against float64, and the choice between them and CUTLASS.

#include "test/cuda/CudaTest.h"
#include "test/kernels/GroupedProblem.h"

#include <climits>

namespace zerocc::kernels::test {
namespace {

using enum FloatType;

class CudaGroupedMatmul : public CudaTest {
protected:
  GroupedProblem problemOf(const GroupedCase &c, Order order = Order::Ascending) {
    return {c, Target::Cuda, [this, order](const Call &call) -> cuda::Task {
              return [this, order, args = GroupedMatmulCall::arguments(call)] { run(args, order); };
            }};
  }

  static GroupedProblem onTwoBlocks(const GroupedCase &c) {
    return {c, Target::Cuda, [](const Call &call) -> cuda::Task {
              return [args = GroupedMatmulCall::arguments(call)] { runOnTwoBlocks(args); };
            }};
  }
};

TEST_F(CudaGroupedMatmul, EveryFormTypeAndAddend) {
  for (GroupedForm form : kGroupedForms) {
    for (auto [input, output] :
         {std::pair(F32, F32), {BF16, BF16}, {BF16, F32}, {F16, F16}, {F16, F32}}) {
      for (Addend addend : {Addend::None, Addend::Apart, Addend::InPlace}) {
        GroupedProblem problem = problemOf({4, 70, 24, 40, form, input, output, addend});
        EXPECT_TRUE(problem.isRight({0, 37, 0, 20}));
        EXPECT_TRUE(problem.isRight({0, 0, 0, 0}));
      }
    }
  }
}

TEST_F(CudaGroupedMatmul, TakesRowsThatAreNotAligned) {
  for (GroupedForm form : kGroupedForms)
    for (FloatType type : {F32, BF16})
      for (auto [k, n] : {std::pair(3, 64), {64, 3}, {1, 1}, {131, 69}})
        EXPECT_TRUE(problemOf({3, 50, k, n, form, type, type, Addend::Apart}).isRight({33, 1, 9}))
            << k << " x " << n;
}

/// The depth goes round the stages in shared memory, and a block takes several tiles.
TEST_F(CudaGroupedMatmul, SeveralTilesGiveTheSameBitsInAnyOrder) {
  const GroupSizes sizes = {170, 0, 128, 1};
  for (GroupedForm form : kGroupedForms) {
    for (FloatType type : {F32, F16}) { // bf16 would go to CUTLASS
      GroupedCase shape = {4, 300, 168, 136, form, type, F32};
      Tensor looping = onTwoBlocks(shape).run(sizes);
      GroupedProblem problem = problemOf(shape);
      EXPECT_TRUE(problem.isRight(looping, sizes));
      EXPECT_TRUE(problem.run(sizes) == looping);
    }
  }
}

TEST_F(CudaGroupedMatmul, FindsTilesAmongManyGroupsAndInSeveralBands) {
  GroupSizes sizes(70);
  sizes[2] = sizes[31] = sizes[32] = sizes[69] = 3;
  EXPECT_TRUE(problemOf({70, 20, 8, 8, GroupedForm::IntoStack, F32, F32}).isRight(sizes));

  sizes[40] = 1200;
  EXPECT_TRUE(problemOf({70, 1300, 2, 130, GroupedForm::Plain, F32, F32}).isRight(sizes));
}

TEST_F(CudaGroupedMatmul, BadSizesStayWithinTheBuffers) {
  const GroupSizes cases[] = {
      {-5, 7, INT_MIN}, {INT_MAX, INT_MAX, INT_MAX}, {30, 30, 30}, {36, -36, 2}, {-1, -1, 38}};

  for (GroupedForm form : kGroupedForms) {
    GroupedProblem problem = problemOf({3, 37, 8, 16, form, BF16, BF16}, Order::Descending);
    for (const GroupSizes &sizes : cases)
      EXPECT_TRUE(problem.isRight(sizes));
  }
}

TEST_F(CudaGroupedMatmul, WhatNoGroupUsesDoesNotReachTheResult) {
  for (GroupedForm form : kGroupedForms) {
    for (auto [type, side] : {std::pair(F32, 8), {BF16, 8}, {BF16, 5}}) {
      GroupedProblem problem = problemOf({3, 64, side, side, form, type, type});
      problem.spoilRowsFrom(23);
      problem.spoilMatrix(1);
      EXPECT_TRUE(problem.isRight({20, 0, 3}));
    }
  }
}

/// The last group has the same rows both times, at other places in their tiles.
TEST_F(CudaGroupedMatmul, ARowDoesNotDependOnItsNeighbours) {
  constexpr int64_t kRows = 150, kShared = 100, kWidth = 24;
  for (FloatType type : {F32, BF16}) {
    GroupedProblem problem = problemOf({2, kRows, 72, kWidth, GroupedForm::Plain, type, F32});
    Tensor first = problem.run({kRows - kShared, kShared}), second = problem.run({3, kRows - 3});
    for (int64_t at = (kRows - kShared) * kWidth; at < first.size(); ++at)
      ASSERT_EQ(first[at], second[at]);
  }
}

#ifndef ZEROCC_MIRRORED // test/gpu/LibrariesTest.cpp has the real CUTLASS

TEST_F(CudaGroupedMatmul, DescribesEachGroupToCutlass) {
  for (auto [form, output] : kCutlassVariants) {
    for (Addend addend : {Addend::None, Addend::Apart, Addend::InPlace}) {
      GroupedProblem problem = problemOf({4, 20, 128, 136, form, BF16, output, addend});
      problem.spoilRowsFrom(12);
      EXPECT_TRUE(problem.isRight({0, 9, -3, 3}));
    }
  }
  EXPECT_EQ(fake::machine.cutlassLaunches, 12);
}

TEST_F(CudaGroupedMatmul, KeepsOffCutlassWhatThatDoesNotSuit) {
  auto takesCutlass = [](const GroupedCase &c, int major, bool reproducible, bool tiled = false) {
    fake::machine = {.gpus = std::vector<fake::Gpu>(8, {.major = major})};
    cuda::Queue chooser(nullptr, {.reproducible = reproducible});
    GroupedProblem problem(c, Target::Cuda, [&](Call call) {
      call.options.push_back({"tiled", tiled ? 1.0 : 0.0});
      return chooser.prepare(GroupedMatmulCall::arguments(call));
    });
    EXPECT_TRUE(problem.isRight({2}));
    return fake::machine.cutlassLaunches > 0;
  };

  constexpr GroupedForm kPlain = GroupedForm::Plain;
  GroupedCase usual = {1, 2, 128, 128, kPlain, BF16, BF16};
  EXPECT_TRUE(takesCutlass(usual, 9, /*reproducible=*/false));
  EXPECT_FALSE(takesCutlass(usual, 9, /*reproducible=*/true));
  EXPECT_FALSE(takesCutlass(usual, 9, /*reproducible=*/false, /*tiled=*/true));
  for (int major : {8, 10, 12})
    EXPECT_FALSE(takesCutlass(usual, major, /*reproducible=*/false));

  for (const GroupedCase &other : {GroupedCase{1, 2, 128, 128, kPlain, F16, F16},
                                   {1, 2, 128, 128, kPlain, BF16, F32},
                                   {1, 2, 132, 128, kPlain, BF16, BF16},
                                   {1, 2, 128, 16, kPlain, BF16, BF16}})
    EXPECT_FALSE(takesCutlass(other, 9, /*reproducible=*/false));
}

#endif

} // namespace
} // namespace zerocc::kernels::test
