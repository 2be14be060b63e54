// The checks that cuDNN's real frontend makes with no GPU.

#include "kernels/calls/Attention.h"
#include "kernels/cuda/FusedAttention.h"
#include "test/kernels/Calls.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::cuda::cudnn {
namespace {

using testing::HasSubstr;

Problem problemOf(Pass pass, int64_t heads, int64_t kvHeads, int64_t headSize, int64_t window = 0) {
  return describeAttention({.batch = 8,
                            .queryLength = 2048,
                            .keyLength = 2048,
                            .heads = heads,
                            .kvHeads = kvHeads,
                            .headSize = headSize,
                            .type = FloatType::BF16,
                            .scale = 0.125F,
                            .causal = true,
                            .window = window},
                           pass, {8, kvHeads});
}

TEST(CudnnFrontend, AcceptsEachFamilysAttention) {
  for (auto [architecture, pass] : {std::pair(80, Pass::Forward),
                                    {80, Pass::Backward},
                                    {90, Pass::Forward},
                                    {90, Pass::Backward},
                                    {90, Pass::DeterministicBackward}}) {
    EXPECT_EQ(refusalOn(architecture, problemOf(pass, 32, 8, 64)), "") << "Llama";
    EXPECT_EQ(refusalOn(architecture, problemOf(pass, 14, 2, 64)), "") << "Qwen";
    EXPECT_EQ(refusalOn(architecture, problemOf(pass, 32, 8, 128, 1024)), "") << "Mistral";
    EXPECT_EQ(refusalOn(architecture, problemOf(pass, 32, 32, 80)), "") << "Phi";
  }
}

TEST(CudnnFrontend, RefusesWithAReason) {
  EXPECT_THAT(refusalOn(90, problemOf(Pass::Forward, 2, 2, 12)), HasSubstr("multiple of 8"));
  EXPECT_THAT(refusalOn(80, problemOf(Pass::Backward, 2, 2, 256)), HasSubstr("128"));
  EXPECT_THAT(refusalOn(80, problemOf(Pass::DeterministicBackward, 2, 2, 64)), HasSubstr("sm_90"));
}

/// Several lengths with each mask.
std::vector<AttentionArguments> shapesWith(int64_t headSize) {
  AttentionArguments usual = {.batch = 2,
                              .queryLength = 256,
                              .keyLength = 256,
                              .heads = 4,
                              .kvHeads = 2,
                              .headSize = headSize,
                              .type = FloatType::BF16,
                              .scale = 0.125F,
                              .causal = true};
  std::vector<AttentionArguments> shapes;
  for (auto [queries, keys] : {std::pair(256, 256), {77, 77}, {1, 1}, {5, 300}, {300, 5}}) {
    for (auto [causal, window] : {std::pair(true, 0), {true, 3}, {false, 0}, {false, 3}}) {
      AttentionArguments &shape = shapes.emplace_back(usual);
      shape.queryLength = queries;
      shape.keyLength = keys;
      shape.causal = causal;
      shape.window = window;
    }
  }
  return shapes;
}

/// Returns whether the compiler would give the pass to cuDNN. The frontend must then take it.
bool expectNoSurprise(int architecture, const AttentionArguments &args, Pass pass, bool packed) {
  Call call = test::callOf(args);
  if (pass != Pass::Forward)
    call.kernel = "attention_grad";
  if (packed)
    call.operands.push_back({"segments", ElementType::I32, {args.batch, args.queryLength}});

  bool reproducible = pass == Pass::DeterministicBackward;
  bool chosen = AttentionCall().whyNotVendorKernel(call, architecture, reproducible).empty();
  EXPECT_TRUE(chosen ||
              !AttentionCall().whyNotVendorKernel(call, /*architecture=*/0, reproducible).empty());
  if (chosen) {
    Problem problem = describeAttention(args, pass, {args.batch, args.kvHeads}, packed);
    EXPECT_EQ(refusalOn(architecture, problem), "")
        << "sm_" << architecture << ", pass " << int(pass) << ", packed " << packed << ", "
        << findCall("attention")->describe(call) << ", window " << args.window;
  }
  return chosen;
}

TEST(CudnnFrontend, TakesAllThatTheCompilerGivesIt) {
  int dense = 0, packed = 0;
  for (int architecture : {80, 86, 89, 90, 100, 103, 120}) {
    for (int64_t headSize : {12, 24, 64, 128, 136, 192, 256}) {
      for (AttentionArguments args : shapesWith(headSize)) {
        args.q = args.k = &args; // a call has only the operands with an address
        for (Pass pass : {Pass::Forward, Pass::Backward, Pass::DeterministicBackward}) {
          dense += expectNoSurprise(architecture, args, pass, /*packed=*/false);
          if (args.queryLength == args.keyLength)
            packed += expectNoSurprise(architecture, args, pass, /*packed=*/true);
        }
      }
    }
  }
  EXPECT_GT(dense, 500);
  EXPECT_GT(packed, 50);
}

TEST(CudnnFrontend, RefusesPackedDocumentsOnItsOlderKernels) {
  AttentionArguments args = shapesWith(64).front();
  for (int architecture : {80, 89, 120})
    for (Pass pass : {Pass::Forward, Pass::Backward})
      EXPECT_THAT(refusalOn(architecture, describeAttention(args, pass, {2, 2}, /*packed=*/true)),
                  HasSubstr("sm_90"));
}

} // namespace
} // namespace zerocc::kernels::cuda::cudnn
