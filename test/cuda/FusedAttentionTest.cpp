#include "kernels/cuda/Calls.h"
#include "kernels/cuda/HeadByHead.h"
#include "test/cuda/AttentionCheck.h"
#include "test/cuda/fake/Cudnn.h"
#include "test/cuda/fake/Machine.h"
#include "test/kernels/Calls.h"
#include "test/kernels/LongRow.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {
namespace {

using cuda::cudnn::Pass;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kWorkspaceBytes = 1 << 20;
constexpr AttentionCase kGrouped = {"grouped", 4, 12, 12, 8, 4, 8};

/// It has 12 slots.
constexpr AttentionCase kPacked = {"packed", 3, 101, 101, 4, 2, 16, true, 0, 1};

class FusedAttention : public testing::Test {
protected:
  FusedAttention() {
    fake::machine = {};
    fake::cudnn = {};
    openQueue();
  }

  void openQueue(bool reproducible = false) {
    queue = std::make_unique<cuda::Queue>(nullptr, cuda::QueueOptions{reproducible});
  }

  void check(const AttentionProblem &problem) {
    queue->prepareOnCudnn(problem.args.forward, poisonedWorkspace())();
    queue->prepareOnCudnn(problem.args, poisonedWorkspace())();
    expectReferenceAttention(problem);
  }

  void expectRefusal(const AttentionProblem &problem, const std::string &reason) {
    EXPECT_THAT([&] { check(problem); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(HasSubstr(reason), HasSubstr("--attention_kernel tiled"))));
  }

  /// Returns the tokens that cuDNN was given in each call.
  std::vector<int64_t> checkPacked(const AttentionProblem &problem) {
    fake::cudnn.packedTokens.clear();
    check(problem);
    return fake::cudnn.packedTokens;
  }

  Scratch poisonedWorkspace() {
    std::ranges::fill(workspace, std::byte{0xff});
    return {workspace.data(), kWorkspaceBytes};
  }

  std::vector<std::byte> workspace = std::vector<std::byte>(kWorkspaceBytes);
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
}

TEST_F(FusedAttention, EqualShapesShareTheirGraphs) {
  AttentionProblem first(kGrouped, FloatType::BF16), second(kGrouped, FloatType::BF16);
  second.q.set(0, 1.5);
  check(first);
  check(second);
  EXPECT_EQ(fake::cudnn.built.size(), 2U);
}

TEST_F(FusedAttention, EitherPassMayBeTiledAloneWithItsPlannedWorkspace) {
  for (const AttentionCase &shape : {kGrouped, kPacked}) {
    for (bool forwardIsTiled : {true, false}) {
      AttentionProblem problem(shape, FloatType::BF16);
      if (shape.segmentLength > 0)
        pack(problem, {{101}, {50, 51}, {1, 100}});

      fake::cudnn = {};
      for (Call call : {callOf(problem.args.forward), callOf(problem.args)}) {
        call.options.push_back({"tiled", 1.0 * (forwardIsTiled == (call.kernel == "attention"))});
        std::vector<std::byte> planned(findCall(call.kernel)->workspaceBytes(call, Target::Cuda));
        call.workspace = {planned.data(), std::ssize(planned)};
        cuda::prepare(*queue, call)();
      }
      expectReferenceAttention(problem);
      EXPECT_EQ(fake::cudnn.calls, 1);
    }
  }
}

TEST_F(FusedAttention, ARefusalIsAnErrorThatNamesTheShape) {
  fake::cudnn.refused = {Pass::Backward};
  expectRefusal(AttentionProblem(kGrouped, FloatType::BF16),
                "attention's gradient for 4 rows of 12 queries and 12 keys, with 8 heads of 8 and "
                "4 key heads: a fake refusal");
}

TEST_F(FusedAttention, RefusesWhatCudnnWouldComputeWrongly) {
  for (auto [shape, type, reason] :
       {std::tuple(kGrouped, FloatType::F32, "only bf16 and fp16"),
        {{"", 1, 9, 9, 1, 1, 8, true, 0, 0, 0.5F}, FloatType::BF16, "dropout"},
        {{"", 1, 9, 9, 1, 1, 8, true, 0, 0, 0, 50}, FloatType::BF16, "soft cap"},
        {{"", 1, 9, 9, 1, 1, 16, true, 0, 4, 0, 50}, FloatType::BF16, "soft cap"},
        {{"", 1, 9, 9, 1, 1, 16, false, 0, 4}, FloatType::BF16, "causal packed"},
        {{"", 1, 9, 9, 1, 1, 8, false, 4}, FloatType::BF16, "causal windows"}})
    expectRefusal(AttentionProblem(shape, type), reason);
  EXPECT_EQ(fake::cudnn.calls, 0);
}

TEST_F(FusedAttention, SlicesTheGradientToFitItsWorkspace) {
  // The problem has 4 rows of 4 key heads with 2 query heads each.
  for (auto [headsThatFit, calls] : {std::pair(32, 1), {31, 2}, {8, 4}, {7, 8}, {2, 16}}) {
    fake::machine = {};
    fake::cudnn = {.workspacePerHead = kWorkspaceBytes / headsThatFit};
    openQueue();
    check(AttentionProblem(kGrouped, FloatType::BF16));
    EXPECT_EQ(fake::cudnn.calls, 1 + calls) << headsThatFit;
    EXPECT_EQ(fake::machine.gpus[0].freeBytes, fake::Gpu().freeBytes) << "it allocates nothing";
  }
}

TEST_F(FusedAttention, GoesHeadByHeadIfNoSliceFits) {
  fake::cudnn.workspacePerHead = kWorkspaceBytes * 3 / 4;
  check(AttentionProblem(kGrouped, FloatType::BF16));
  EXPECT_EQ(fake::cudnn.calls, 1 + 8 * 4);
}

TEST_F(FusedAttention, EitherPassMatchesTheReferenceHeadByHead) {
  for (const AttentionCase &shape : {kGrouped,
                                     kPacked,
                                     {"three to a key head", 1, 37, 37, 6, 2, 16, true, 9},
                                     {"more keys, ungrouped", 3, 5, 21, 2, 2, 8, false}}) {
    SCOPED_TRACE(shape.name);
    AttentionProblem problem(shape, FloatType::F16);
    if (shape.segmentLength > 0)
      pack(problem, {{1, 100}, {50, 51}, std::vector(101, 1)});

    cuda::HeadWorkspace copies(problem.args.forward, /*gradient=*/true);
    fake::cudnn.workspacePerHead = (kWorkspaceBytes - copies.bytes) / 5;
    cuda::prepareHeadByHead({.forward = problem.args.forward}, /*gradient=*/false,
                            poisonedWorkspace(), nullptr, [&](const auto &head, Scratch rest) {
                              return queue->prepareOnCudnn(head.forward, rest);
                            })();
    cuda::prepareHeadByHead(
        problem.args, /*gradient=*/true, poisonedWorkspace(), nullptr,
        [&](const auto &head, Scratch rest) { return queue->prepareOnCudnn(head, rest); })();
    expectReferenceAttention(problem);
  }
}

// It is only prepared, so its tensors need no memory.
TEST_F(FusedAttention, GivesCudnnOneDenseHeadOfALongRowUnlessThePlanHasNoRoom) {
  LongRow row(FloatType::BF16);
  row.args.dropout = 0;
  row.args.logSumExp = static_cast<float *>(row.out.data());
  int64_t planned = cuda::CudnnAttention(row.args, false, false).workspaceBytes();

  queue->prepareOnCudnn(row.args, {row.v.data(), planned});
  EXPECT_THAT(fake::cudnn.built.back().queries.strides, ElementsAre(640'000'000, 128, 128, 1));
  queue->prepareOnCudnn(row.args, poisonedWorkspace());
  EXPECT_EQ(fake::cudnn.built.back().queries.dims[1], LongRow::kHeads);
}

TEST_F(FusedAttention, RefusesAWorkspaceThatHoldsNoSlice) {
  fake::cudnn.workspacePerHead = kWorkspaceBytes;
  expectRefusal(AttentionProblem(kGrouped, FloatType::BF16),
                "1048576 bytes of workspace for one key head");
  expectRefusal(AttentionProblem(kPacked, FloatType::BF16), "for one row");
}

TEST_F(FusedAttention, SlicesRowsOfAnyLength) {
  // The problem has 2 rows of 3 key heads. A slice is a row, or one head.
  for (auto [headsThatFit, calls] : {std::pair(4.0, 2), {1.5, 6}}) {
    for (int64_t length : {9, 10, 11}) {
      fake::cudnn = {.workspacePerHead = static_cast<int64_t>(kWorkspaceBytes / headsThatFit)};
      openQueue();
      check(AttentionProblem({"odd statistics", 2, length, length, 3, 3, 8}, FloatType::BF16));
      EXPECT_EQ(fake::cudnn.calls, 1 + calls) << length;
    }
  }
}

TEST_F(FusedAttention, RefusesAMisalignedOperand) {
  AttentionProblem problem(kGrouped, FloatType::BF16);
  ++problem.args.forward.logSumExp;
  expectRefusal(problem, "aligned");
}

TEST_F(FusedAttention, AReproducibleRunAsksForTheDeterministicGradient) {
  openQueue(/*reproducible=*/true);
  check(AttentionProblem(kGrouped, FloatType::BF16));
  EXPECT_EQ(fake::cudnn.built.back().pass, Pass::DeterministicBackward);
}

TEST_F(FusedAttention, GivesCudnnTheRowsWhoseDocumentsFitItsSlots) {
  std::vector<int> ten = {11, 10, 10, 10, 10, 10, 10, 10, 10, 10}, singles(101, 1);
  fake::cudnn.workspacePerHead = 1000;

  for (const auto &[documents, tokens] : {std::pair(Documents{{101}, {101}, {101}}, 303),
                                          {{{1, 99, 1}, {64, 37}, {30, 70, 1}}, 303},
                                          {{{101}, ten, {101}}, 303},
                                          {{{101}, ten, {100, 1}}, 202},
                                          {{{50, 51}, ten, {101}}, 202},
                                          {{{101}, singles, {101}}, 101},
                                          {{singles, {101}, {101}}, 1}}) {
    SCOPED_TRACE(testing::PrintToString(documents));
    AttentionProblem problem(kPacked, FloatType::F16);
    pack(problem, documents);
    EXPECT_THAT(checkPacked(problem), ElementsAre(tokens, tokens));
  }
  EXPECT_EQ(fake::cudnn.built.size(), 2U) << "one graph for each pass takes any documents";
}

TEST_F(FusedAttention, KeepsFromCudnnARowInWhichASegmentMayReturn) {
  fake::machine.order = cuda::Order::Descending;
  for (auto [row, tokens] : {std::pair(0, 1), {1, 101}, {2, 202}}) {
    AttentionProblem problem(kPacked, FloatType::BF16);
    problem.args.forward.window = 40;
    pack(problem, {{90, 11}, {90, 11}, {90, 11}});
    problem.segments[row * 101 + 100] = 0;
    EXPECT_THAT(checkPacked(problem), ElementsAre(tokens, tokens));
  }
}

TEST_F(FusedAttention, SlicesPackedDocumentsByRows) {
  fake::cudnn.workspacePerHead = kWorkspaceBytes / 6;
  AttentionProblem problem(kPacked, FloatType::F16);
  pack(problem, {{1, 100}, {20, 20, 20, 20, 21}, {60, 41}}); // a row alone has 4 slots
  EXPECT_THAT(checkPacked(problem), ElementsAre(303, 101, 1, 101));
}

} // namespace
} // namespace zerocc::kernels::test
