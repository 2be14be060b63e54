#include "kernels/cuda/Queue.h"
#include "test/cuda/AttentionCheck.h"
#include "test/cuda/fake/Cudnn.h"
#include "test/cuda/fake/Machine.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {
namespace {

using cuda::cudnn::Pass;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kWorkspaceBytes = 1 << 20;
constexpr AttentionCase kGrouped = {"grouped", 4, 12, 12, 8, 4, 8};

class FusedAttention : public testing::Test {
protected:
  FusedAttention() {
    fake::machine = {};
    fake::cudnn = {};
    openQueue();
  }

  void openQueue(bool reproducible = false) {
    auto announce = [this](const std::string &line) { said.push_back(line); };
    queue = std::make_unique<cuda::Queue>(nullptr, cuda::QueueOptions{reproducible, announce});
  }

  void check(const AttentionProblem &problem) {
    queue->prepare(problem.args.forward, {workspace.data(), kWorkspaceBytes})();
    queue->prepare(problem.args, {workspace.data(), kWorkspaceBytes})();
    expectReferenceAttention(problem);
  }

  std::vector<std::byte> workspace = std::vector<std::byte>(kWorkspaceBytes);
  std::vector<std::string> said;
  std::unique_ptr<cuda::Queue> queue;
};

TEST_F(FusedAttention, WhatIsDescribedMatchesTheReference) {
  int calls = 0;
  for (const AttentionCase &shape : {kGrouped,
                                     {"window", 2, 33, 33, 2, 1, 16, true, 5},
                                     {"window past 32 bits", 1, 9, 9, 1, 1, 8, true, 1L << 32 | 1},
                                     {"more keys", 2, 5, 21, 2, 2, 8, false},
                                     {"more queries", 2, 21, 5, 3, 1, 8}}) {
    for (FloatType type : {FloatType::BF16, FloatType::F16}) {
      SCOPED_TRACE(shape.name);
      check(AttentionProblem(shape, type));
      EXPECT_EQ(fake::cudnn.calls, calls += 2);
    }
  }
  EXPECT_THAT(said, ElementsAre("attention runs on cuDNN's fused kernels",
                                "attention's gradient runs on cuDNN's fused kernels"));
}

TEST_F(FusedAttention, EqualShapesShareTheirGraphs) {
  AttentionProblem first(kGrouped, FloatType::BF16), second(kGrouped, FloatType::BF16);
  second.q.set(0, 1.5);
  check(first);
  check(second);
  EXPECT_EQ(fake::cudnn.built.size(), 2U);
}

TEST_F(FusedAttention, EitherPassMayFallBackAlone) {
  for (Pass pass : {Pass::Forward, Pass::Backward}) {
    fake::cudnn = {.refused = {pass}};
    openQueue();
    check(AttentionProblem(kGrouped, FloatType::BF16));
    EXPECT_EQ(fake::cudnn.calls, 1);
  }
  EXPECT_THAT(said, ElementsAre(HasSubstr("a fake refusal"), HasSubstr("fused"), HasSubstr("fused"),
                                HasSubstr("a fake refusal")));
}

TEST_F(FusedAttention, SaysWhyItIsNotUsed) {
  for (auto [shape, type, reason] :
       {std::tuple(kGrouped, FloatType::F32, "only bf16 and fp16"),
        {{"", 1, 9, 9, 1, 1, 8, true, 0, 0, 0.5F}, FloatType::BF16, "dropout"},
        {{"", 1, 9, 9, 1, 1, 8, true, 0, 4}, FloatType::BF16, "segment"},
        {{"", 1, 9, 9, 1, 1, 8, false, 4}, FloatType::BF16, "not causal"}}) {
    said.clear();
    check(AttentionProblem(shape, type));
    EXPECT_THAT(said, ElementsAre(HasSubstr(reason), HasSubstr(reason)));
  }
  EXPECT_EQ(fake::cudnn.calls, 0);
}

TEST_F(FusedAttention, SlicesTheGradientToFitItsWorkspace) {
  // The problem has 4 rows of 4 key heads with 2 query heads each.
  for (auto [headsThatFit, calls] : {std::pair(32, 1), {31, 2}, {8, 4}, {7, 8}, {2, 16}, {1, 0}}) {
    fake::machine = {};
    fake::cudnn = {.workspacePerHead = kWorkspaceBytes / headsThatFit};
    openQueue();
    check(AttentionProblem(kGrouped, FloatType::BF16));
    EXPECT_EQ(fake::cudnn.calls, 1 + calls) << headsThatFit;
    EXPECT_EQ(fake::machine.gpus[0].freeBytes, fake::Gpu().freeBytes) << "it allocates nothing";
  }
  EXPECT_THAT(said.back(), HasSubstr("2 MiB of workspace"));
}

TEST_F(FusedAttention, LeavesAMisalignedSliceToTheTiledKernels) {
  fake::cudnn.workspacePerHead = kWorkspaceBytes;
  check(AttentionProblem({"odd statistics", 2, 9, 9, 1, 1, 8}, FloatType::BF16));
  EXPECT_THAT(said.back(), HasSubstr("aligned"));
}

TEST_F(FusedAttention, AReproducibleRunAsksForTheDeterministicGradient) {
  openQueue(/*reproducible=*/true);
  check(AttentionProblem(kGrouped, FloatType::BF16));
  EXPECT_EQ(fake::cudnn.built.back().pass, Pass::DeterministicBackward);
}

} // namespace
} // namespace zerocc::kernels::test
