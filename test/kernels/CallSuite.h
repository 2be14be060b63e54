// That each library call reaches its kernel with the right operands, on any target.

#ifndef ZEROCC_TEST_KERNELS_CALLSUITE_H
#define ZEROCC_TEST_KERNELS_CALLSUITE_H

#include "test/kernels/Calls.h"
#include "test/kernels/GroupedProblem.h"
#include "test/kernels/LookupProblems.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"
#include "test/kernels/RoutingProblems.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {

/// `Runner::run` runs one call.
template <typename Runner>
class Calls : public testing::Test {
protected:
  void run(const Call &call) {
    ASSERT_EQ(findCall(call.kernel)->check(call), "");
    Runner::run(call);
  }
};

TYPED_TEST_SUITE_P(Calls);

TYPED_TEST_P(Calls, MatmulTakesTransposesAnAddendOrABias) {
  for (int variant = 0; variant < 8; ++variant) {
    bool hasBias = variant & 4;
    MatmulProblem problem({.batch = 2,
                           .m = 3,
                           .n = 5,
                           .k = 7,
                           .transposeA = (variant & 1) != 0,
                           .transposeB = (variant & 2) != 0,
                           .inputType = FloatType::BF16,
                           .outputType = FloatType::F32,
                           .alpha = 0.5F,
                           .beta = hasBias ? 0.F : -2.F});
    Tensor bias = Tensor::random(FloatType::F32, 5, /*seed=*/9);
    problem.args.bias = hasBias ? bias.data() : nullptr;

    Values expected = referenceMatmul(problem.args);
    this->run(callOf(problem.args));
    EXPECT_TRUE(isClose(problem.out, expected, problem.slack())) << variant;
  }
}

TYPED_TEST_P(Calls, GroupedMatmulTakesEveryForm) {
  for (GroupedForm form : kGroupedForms) {
    GroupedProblem problem({3, 20, 5, 8, form, FloatType::BF16, FloatType::F32, Addend::Apart},
                           Target::Cpu,
                           [this](const Call &call) { return [this, call] { this->run(call); }; });
    EXPECT_TRUE(problem.isRight({7, 0, 9}));
  }
}

TYPED_TEST_P(Calls, AttentionTakesEveryMask) {
  for (const AttentionCase &shape : {AttentionCase{"more keys", 2, 5, 21, 4, 2, 8, false},
                                     {"all masks", 2, 19, 19, 2, 1, 8, true, 5, 7, 0.25F},
                                     {"cap", 2, 19, 19, 2, 1, 8, true, 5, 7, 0.25F, 1.5F}}) {
    SCOPED_TRACE(shape.name);
    AttentionProblem problem(shape, FloatType::F32);
    this->run(callOf(problem.args.forward));
    this->run(callOf(problem.args));

    AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
    for (auto [actual, wanted] : {std::pair(&problem.out, &expected.out),
                                  {&problem.dq, &expected.dq},
                                  {&problem.dk, &expected.dk},
                                  {&problem.dv, &expected.dv}})
      EXPECT_TRUE(isClose(*actual, *wanted, 2e-5));
  }
}

TYPED_TEST_P(Calls, ScatterAddUpdatesItsTableInPlace) {
  using enum ElementType;
  std::vector<float> table = {1, 2, 3, 4, 5, 6}, updates = {10, 20, 30, 40, 50, 60, 70, 80};
  std::vector<int32_t> indices = {2, 0, -1, 2};

  this->run({"scatter_add",
             {{"destination", F32, {3, 2}, table.data()},
              {"indices", I32, {2, 2}, indices.data()},
              {"updates", F32, {2, 2, 2}, updates.data()},
              {"result", F32, {3, 2}, table.data()}}});
  EXPECT_THAT(table, testing::ElementsAre(31, 42, 3, 4, 85, 106));
}

TYPED_TEST_P(Calls, LookupGradSumsEachRowAndRoundsOnce) {
  for (const LookupGradCase &shape : kLookupGradCases) {
    LookupGradProblem problem(shape);
    this->run(problem.call);
    EXPECT_TRUE(isClose(problem.result, problem.expected, problem.slack())) << shape.rows;
  }
}

TYPED_TEST_P(Calls, CompactKeepsTheOrder) {
  for (auto [count, percent] : kCompactCases) {
    CompactProblem problem(count, percent);
    this->run(problem.call);
    problem.expectCompacted();
  }
}

TYPED_TEST_P(Calls, RoutingChoosesAndSorts) {
  TopKProblem choice({.rows = 12, .n = 40, .k = 3});
  this->run(choice.call);
  EXPECT_TRUE(choice.isRight());

  GroupByProblem sort(
      {.count = 300, .groups = 6, .rows = 600, .parts = 2, .lowest = -1, .highest = 6});
  this->run(sort.call);
  sort.expectGrouped();
}

REGISTER_TYPED_TEST_SUITE_P(Calls, MatmulTakesTransposesAnAddendOrABias,
                            GroupedMatmulTakesEveryForm, AttentionTakesEveryMask,
                            ScatterAddUpdatesItsTableInPlace, LookupGradSumsEachRowAndRoundsOnce,
                            CompactKeepsTheOrder, RoutingChoosesAndSorts);

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_CALLSUITE_H
