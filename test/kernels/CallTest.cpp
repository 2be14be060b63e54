// The definitions of library calls, and their way to the CPU's kernels.

#include "kernels/calls/Attention.h"
#include "kernels/cpu/Calls.h"
#include "test/kernels/CallSuite.h"

namespace zerocc::kernels::test {
namespace {

using enum ElementType;
using testing::HasSubstr;

struct OnCpu {
  static void run(const Call &call) {
    cpu::Workspace workspace(2);
    cpu::CallContext context(workspace);
    cpu::prepare(context, call)();
  }
};

Call matmul(int64_t m, int64_t n, int64_t k) {
  return {"matmul", {{"lhs", BF16, {m, k}}, {"rhs", BF16, {k, n}}, {"result", F32, {m, n}}}};
}

/// Causal, over 2 rows with 4 heads of 64.
Call attention(int64_t length, ElementType type = BF16) {
  Call call{"attention", {}, {{"scale", 1}, {"causal", 1}}};
  for (const char *name : {"query", "key", "value", "output"})
    call.operands.push_back({name, type, {2, length, 4, 64}});
  call.operands.push_back({"log_sum_exp", F32, {2, 4, length}});
  return call;
}

Call attentionGrad(int64_t length, ElementType type = BF16) {
  Call call = attention(length, type);
  call.kernel = "attention_grad";
  for (const char *name : {"d_output", "d_query", "d_key", "d_value"})
    call.operands.push_back({name, type, {2, length, 4, 64}});
  return call;
}

Call scatterAdd() {
  return {"scatter_add",
          {{"destination", F32, {100, 8}},
           {"indices", I32, {3}},
           {"updates", BF16, {3, 8}},
           {"result", F32, {100, 8}}}};
}

Work workOf(const Call &call) { return findCall(call.kernel)->work(call); }

int64_t workspaceOf(const Call &call, Target target) {
  return findCall(call.kernel)->workspaceBytes(call, target);
}

TEST(CallDefinition, IsFoundByItsName) {
  EXPECT_THAT(callNames(),
              testing::IsSupersetOf({"attention", "attention_grad", "matmul", "scatter_add"}));
  EXPECT_EQ(callTitle("attention_grad"), "AttentionGrad");
  EXPECT_EQ(findCall("Matmul"), nullptr);
}

TEST(CallDefinition, RefusesByName) {
  Call product = matmul(2, 3, 4), twice = product, unscaled = attention(8);
  twice.operands.push_back(product["lhs"]);
  unscaled.options.clear();

  const std::pair<Call, const char *> cases[] = {
      {{"matmul"}, "needs the operand `lhs`"},
      {twice, "has the operand `lhs` twice"},
      {with(product, {"bias"}), "takes no operand `bias`"},
      {with(product, {"rhs", I32, {4, 3}}), "cannot take `rhs` in i32"},
      {with(product, {"rhs", BF16, {-4, 3}}), "size of `rhs`"},
      {with(product, {"rhs", BF16, {0, INT64_MAX, INT64_MAX}}), "size of `rhs`"},
      {withOption(product, "gamma", 1), "takes no option `gamma`"},
      {withOption(product, "transpose_lhs", 2), "cannot take 2 for `transpose_lhs`"},
      {withOption(product, "alpha", 1e300), "for `alpha`"},
      {withOption(attention(8), "window", 0.5), "for `window`"},
      {withOption(attention(8), "scale", 1), "has the option `scale` twice"},
      {unscaled, "needs the option `scale`"},

      {with(product, {"result", F32, {6}}), "equal batch axes"},
      {with(product, {"rhs", BF16, {1, 4, 3}}), "equal batch axes"},
      {with(product, {"rhs", BF16, {5, 3}}), "cannot multiply 2 x 4 by 5 x 3 into 2x3xf32"},
      {with(product, {"rhs", F16, {4, 3}}), "of one element type"},
      {with(product, {"result", F16, {2, 3}}), "must give f32"},
      {withOption(with(product, {"addend", F32, {3}}), "beta", 2), "a beta of 1"},

      {with(attention(8), {"key", BF16, {2, 8, 4}}), "rows x length x heads x size"},
      {with(attention(8), {"key", BF16, {2, 8, 0, 64}}), "key heads"},
      {with(attention(8), {"key", F16, {2, 8, 4, 64}}), "of one element type"},
      {with(attention(8), {"value", BF16, {2, 7, 4, 64}}), "`value` of the key's type"},
      {with(attention(8), {"log_sum_exp", F32, {2, 8, 4}}), "log_sum_exp"},
      {with(attention(8), {"segments", I32, {2, 7}}), "segments"},
      {withOption(attention(8), "window", -1), "window"},
      {withOption(attention(8), "softcap", -1), "softcap"},
      {withOption(attention(8), "softcap", 1e-40), "softcap"},
      {withOption(attention(8), "softcap", 1e40), "softcap"},
      {withOption(attention(8), "softcap", INFINITY), "softcap"},
      {withOption(attentionGrad(8), "softcap", NAN), "softcap"},
      {withOption(attention(8), "dropout", 0.5), "keys of rows x 2"},
      {withOption(with(attention(8), {"keys", I32, {2, 2}}), "dropout", 1), "rate in [0, 1)"},
      {with(attentionGrad(8), {"d_key", F32, {2, 8, 4, 64}}), "`d_key`"},

      {with(scatterAdd(), {"result", F32, {99, 8}}), "`destination` and `result`"},
      {with(scatterAdd(), {"updates", F32, {3, 7}}), "one row of its width"},
  };
  for (const auto &[call, words] : cases)
    EXPECT_THAT(findCall(call.kernel)->check(call), HasSubstr(words));
}

TEST(CallDefinition, CountsItsWork) {
  using testing::FieldsAre;
  auto counts = [](const Work &work) {
    return std::tuple(work.kind, work.flops, work.bytes, work.half);
  };
  EXPECT_THAT(counts(workOf(matmul(2, 3, 4))), FieldsAre(WorkKind::Matmul, 48, 16 + 24 + 24, true));
  EXPECT_THAT(counts(workOf(scatterAdd())), FieldsAre(WorkKind::Streaming, 0, 24 * (2 + 8), false));

  // The three queries of each of 8 heads see 1, 2 and 3 keys, or with the window 1, 2 and 2.
  EXPECT_DOUBLE_EQ(workOf(attention(3)).flops, 8 * 6 * 4 * 64);
  EXPECT_DOUBLE_EQ(workOf(withOption(attention(3), "window", 2)).flops, 8 * 5 * 4 * 64);
  EXPECT_DOUBLE_EQ(workOf(attentionGrad(3)).flops, 8 * 6 * 10 * 64);
}

TEST(CallDefinition, AsksForAWorkspaceThatGrowsWithTheProblemUpToACap) {
  constexpr int64_t kLeast = cuda::kLeastLibraryWorkspaceBytes, kDelta = 2 * 4 * 128 * 4;
  EXPECT_EQ(workspaceOf(matmul(4096, 4096, 4096), Target::Cpu), 0);
  EXPECT_EQ(workspaceOf(matmul(2, 3, 64), Target::Cuda), kLeast + 2 * 6 * 4);
  EXPECT_EQ(workspaceOf(matmul(4096, 4096, 4096), Target::Cuda), cuda::kMaxMatmulWorkspaceBytes);

  EXPECT_EQ(workspaceOf(attentionGrad(128), Target::Cpu), kDelta);
  EXPECT_EQ(workspaceOf(attentionGrad(128, F32), Target::Cuda), kDelta) << "cuDNN is not asked";
  EXPECT_GT(workspaceOf(attentionGrad(128), Target::Cuda), kLeast + 12 * 2 * 128 * 4 * 64);
  EXPECT_LT(workspaceOf(attentionGrad(128), Target::Cuda), 2 * kLeast);
  EXPECT_EQ(workspaceOf(attentionGrad(1 << 17), Target::Cuda), cuda::kUsualAttentionWorkspaceBytes);
  EXPECT_EQ(workspaceOf(withOption(attentionGrad(128), "tiled", 1), Target::Cuda), kDelta);
  EXPECT_EQ(workspaceOf(withOption(attention(128), "tiled", 1), Target::Cuda), 0);
}

Call packed(const Call &call) { return with(call, {"segments", I32, {2, call["query"].shape[1]}}); }

Call withDropout(const Call &call) {
  return withOption(with(call, {"keys", I32, {2, 2}}), "dropout", 0.1);
}

TEST(CallDefinition, PlansTheLeastSliceOfLongRowsBeyondTheCap) {
  constexpr int64_t kLength = 1 << 20, kHeadBytes = 12 * kLength * 64;
  Call gradient = attentionGrad(kLength);
  EXPECT_NEAR(workspaceOf(gradient, Target::Cuda), kHeadBytes * 1.05, kHeadBytes * 0.05);
  EXPECT_NEAR(workspaceOf(packed(attentionGrad(kLength / 2)), Target::Cuda), kHeadBytes * 2.05,
              kHeadBytes * 0.05);
}

TEST(CallDefinition, PlansLittleWorkspaceForEachTokenOfLlamasLongRows) {
  for (auto [heads, longest] : {std::pair(32, 800'000), {4, 6'000'000}}) {
    for (bool isPacked : {false, true}) {
      int64_t before = 0;
      for (int64_t length = 1001; length < longest; length += length / 20) {
        AttentionArguments args{.batch = 1,
                                .queryLength = length,
                                .keyLength = length,
                                .heads = heads,
                                .kvHeads = heads / 4,
                                .headSize = 128,
                                .type = FloatType::BF16,
                                .causal = true};
        cuda::CudnnAttention gradient(args, isPacked, /*gradient=*/true);
        int64_t bytes = gradient.workspaceBytes();
        EXPECT_LE(bytes, std::max(cuda::kMostSliceWorkspaceBytes, 4096 * length)) << length;
        EXPECT_GE(bytes, before) << length;
        before = bytes;
        EXPECT_TRUE(!gradient.goesByHead() || !gradient.whyNotOn(90, /*reproducible=*/false));
      }
    }
  }
}

TEST(CallDefinition, KeepsOffsetsOfMoreThan31BitsFromCudnn) {
  EXPECT_FALSE(AttentionCall::onCudnn(attention((1 << 22) - 1)).goesByHead());
  EXPECT_TRUE(AttentionCall::onCudnn(attention(1 << 22)).goesByHead());
  EXPECT_THAT(AttentionCall().whyNotVendorKernel(attention(1 << 24), 90, /*reproducible=*/false),
              HasSubstr("2^31"));
}

TEST(CallDefinition, PricesDropoutOnTheTiledKernels) {
  constexpr double kPairs = 8 * 6;
  auto tiled = [](const Call &call) { return workOf(withOption(call, "tiled", 1)); };

  EXPECT_FALSE(workOf(attention(3)).tiled);
  EXPECT_TRUE(tiled(attention(3)).tiled);
  EXPECT_EQ(tiled(attention(3)).overheadFlops, 0);
  EXPECT_DOUBLE_EQ(tiled(withDropout(attention(3))).overheadFlops, 200 * kPairs);
  EXPECT_DOUBLE_EQ(tiled(withDropout(attentionGrad(3))).overheadFlops, 400 * kPairs);
  EXPECT_DOUBLE_EQ(tiled(withOption(attentionGrad(3), "softcap", 50)).overheadFlops, 400 * kPairs);
}

TEST(WhyNotCudnn, IsEmptyForOrdinaryJobs) {
  for (int architecture : {0, 80, 89, 90, 100, 120})
    for (const Call &call : {attention(2047), attentionGrad(2047), attentionGrad(1 << 20),
                             attentionGrad((1 << 20) + 1)})
      EXPECT_EQ(AttentionCall().whyNotVendorKernel(call, architecture, /*reproducible=*/false), "")
          << architecture;

  for (int architecture : {90, 100}) {
    EXPECT_EQ(AttentionCall().whyNotVendorKernel(attentionGrad(4096), architecture,
                                                 /*reproducible=*/true),
              "");
    for (const Call &call : {attention(2047), attentionGrad(1 << 20)})
      EXPECT_EQ(
          AttentionCall().whyNotVendorKernel(packed(call), architecture, /*reproducible=*/false),
          "");
  }
}

TEST(WhyNotCudnn, GivesAReason) {
  for (const auto &[call, architecture, reproducible, reason] :
       {std::tuple(attention(8, F32), 90, false, "bf16"),
        {withDropout(attention(8)), 90, false, "dropout"},
        {withOption(attention(8), "softcap", 50), 90, false, "soft cap"},
        {withOption(packed(attentionGrad(8)), "softcap", 50), 90, false, "soft cap"},
        {packed(attention(8)), 0, false, "only on sm_90"},
        {packed(attention(8)), 120, false, "only on sm_90"},
        {packed(attention(8)), 90, true, "not reproducible"},
        {attentionGrad(8), 80, true, "only on sm_90"},
        {attentionGrad(1 << 14), 90, true, "stores the scores"}})
    EXPECT_THAT(AttentionCall().whyNotVendorKernel(call, architecture, reproducible),
                HasSubstr(reason));
}

TEST(CallDefinition, KnowsWhatAGpuCannotRun) {
  const CallDefinition &definition = *findCall("attention");
  Call tooLong = attention(cuda::kMaxAttentionLength + 1);
  EXPECT_THAT(definition.checkTarget(tooLong, Target::Cuda), HasSubstr("--cutoff_len"));
  EXPECT_EQ(definition.checkTarget(tooLong, Target::Cpu), "");
  EXPECT_EQ(definition.checkTarget(attention(8), Target::Cuda), "");
}

TEST(StoredType, CountsWholeBlocksWithTheirScales) {
  EXPECT_EQ(StoredType(BF16).bytesFor(3), 6);
  EXPECT_EQ(kQ8.bytesFor(257), 2 * 260);
  EXPECT_EQ(kQ4.bytesFor(256), 132);
  EXPECT_EQ(StoredType(I4, 64, BF16).bytesFor(128), 2 * 34);
}

} // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Cpu, Calls, OnCpu);

} // namespace zerocc::kernels::test
