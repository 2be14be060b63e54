// cuBLASLt, CUTLASS and cuDNN, at shapes for which they use tensor cores.

#include "kernels/calls/Attention.h"
#include "test/cuda/AttentionCheck.h"
#include "test/gpu/GpuTest.h"
#include "test/kernels/Calls.h"
#include "test/kernels/GroupedProblem.h"
#include "test/kernels/ScaledProducts.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <limits>

namespace zerocc::kernels::test {
namespace {

using Libraries = CudaTest;

constexpr AttentionCase kFusedCases[] = {
    {"as Llama", 2, 256, 256, 4, 1, 64},
    {"as Qwen, ragged", 1, 150, 150, 7, 1, 64},
    {"window", 1, 192, 192, 2, 2, 128, true, 70},
    {"as Phi", 1, 128, 128, 2, 2, 80},
};

/// By CUTLASS on sm_90, and else by our own kernels. No side is a multiple of a tile.
TEST_F(Libraries, ExpertsProductsMatchTheReference) {
  // The scheduler of CUTLASS looks at 32 groups at a time.
  GroupSizes ragged(40), oneBusy(40), none(40);
  for (auto [group, size] : {std::pair(1, 1), {2, 129}, {5, 63}, {33, 270}, {38, 7}})
    ragged[group] = size;
  oneBusy.back() = 470;

  for (auto [form, output] : kCutlassVariants) {
    for (Addend addend : {Addend::None, Addend::Apart, Addend::InPlace}) {
      GroupedProblem problem(
          {40, 500, 136, 264, form, FloatType::BF16, output, addend}, Target::Cuda,
          [&](const Call &call) { return queue.prepare(GroupedMatmulCall::arguments(call)); });
      problem.spoilRowsFrom(470);
      problem.spoilMatrix(0);

      for (const GroupSizes &sizes : {ragged, oneBusy, none})
        EXPECT_TRUE(problem.isRight(sizes));
    }
  }
}

TEST_F(Libraries, ALinearLayersProductsMatchTheReference) {
  for (FloatType input : kFloatTypes) {
    for (auto [transposeA, transposeB, output, beta] : {std::tuple(false, true, input, 0.F),
                                                        {false, false, input, 1.F},
                                                        {true, false, FloatType::F32, 1.F}}) {
      MatmulProblem problem({.batch = 1,
                             .m = 128,
                             .n = 192,
                             .k = 256,
                             .transposeA = transposeA,
                             .transposeB = transposeB,
                             .inputType = input,
                             .outputType = output,
                             .alpha = 1,
                             .beta = beta});
      Values expected = referenceMatmul(problem.args);
      run(problem.args);
      // Tensor cores truncate their sums, so the errors lean one way. TF32 would still fail.
      EXPECT_TRUE(isClose(problem.out, expected, 8 * problem.slack()))
          << "types " << int(input) << int(output) << ", transposes " << transposeA << transposeB;
    }
  }
}

TEST_F(Libraries, Fp8ProductsMatchTheReferenceOrAreRefused) {
  if (cuda::hasFp8())
    checkEveryScaledProduct(runCall);
  else
    EXPECT_THROW(checkProduct({}, runCall), Error);
}

TEST_F(Libraries, AProjectionAddsItsBias) {
  for (FloatType type : {FloatType::BF16, FloatType::F16}) {
    MatmulProblem problem({.batch = 1,
                           .m = 128,
                           .n = 192,
                           .k = 256,
                           .transposeB = true,
                           .inputType = type,
                           .outputType = type,
                           .alpha = 1});
    Tensor bias = Tensor::random(type, problem.args.n, /*seed=*/5);
    problem.args.bias = bias.data();
    Values expected = referenceMatmul(problem.args);
    run(problem.args);
    EXPECT_TRUE(isClose(problem.out, expected, 8 * problem.slack())) << "type " << int(type);
  }
}

int architectureOfGpu() {
  cudaDeviceProp gpu = {};
  cuda::check(cudaGetDeviceProperties(&gpu, 0), "describe the GPU");
  return 10 * gpu.major + gpu.minor;
}

/// Runs attention as a plan for this GPU would. On sm_90 and sm_100 all of these cases get cuDNN,
/// which must make do with the workspace that the compiler plans.
class PlannedAttention {
public:
  explicit PlannedAttention(bool reproducible)
      : reproducible(reproducible), queue(nullptr, {.reproducible = reproducible}) {}

  void run(const auto &args) {
    Call call = callOf(args);
    bool tiled =
        !AttentionCall().whyNotVendorKernel(call, architectureOfGpu(), reproducible).empty();
    EXPECT_FALSE(tiled && cuda::CudnnAttention::hasNewerKernels(architectureOfGpu()));

    int64_t bytes = findCall(call.kernel)->workspaceBytes(call, Target::Cuda);
    bytes = std::min(bytes, mostWorkspaceBytes);

    // An arena holds anything.
    cuda::DeviceMemory workspace = cuda::allocateOnDevice(bytes);
    cuda::check(cudaMemsetAsync(workspace.get(), 0xff, bytes, nullptr), "fill the workspace");
    mirrored(args, [&](const auto &copies) {
      return tiled ? queue.prepare(copies) : queue.prepareOnCudnn(copies, {workspace.get(), bytes});
    })();
  }

  int64_t mostWorkspaceBytes = std::numeric_limits<int64_t>::max();

private:
  bool reproducible;
  cuda::Queue queue;
};

void checkFused(PlannedAttention &fused, const AttentionProblem &problem) {
  fused.run(problem.args.forward);
  fused.run(problem.args);

  AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
  EXPECT_TRUE(isClose(problem.logSumExp, expected.logSumExp, 1e-3));
  // cuDNN rounds the probabilities and their gradients to 16 bits.
  for (auto [actual, wanted] : {std::pair(&problem.out, &expected.out),
                                {&problem.dq, &expected.dq},
                                {&problem.dk, &expected.dk},
                                {&problem.dv, &expected.dv}})
    EXPECT_TRUE(
        isClose(*actual, *wanted, 4 * roundingError(actual->type) * std::ranges::max(*wanted)));
}

void checkFused(FloatType type, bool deterministic) {
  PlannedAttention fused(deterministic);
  for (const AttentionCase &shape : kFusedCases) {
    SCOPED_TRACE(shape.name);
    checkFused(fused, AttentionProblem(shape, type));
  }
}

TEST_F(Libraries, FusedAttentionInBf16) { checkFused(FloatType::BF16, false); }
TEST_F(Libraries, FusedAttentionInFp16) { checkFused(FloatType::F16, false); }
TEST_F(Libraries, DeterministicFusedAttention) { checkFused(FloatType::BF16, true); }

TEST_F(Libraries, FusedAttentionWithTheWidestHeads) {
  if (architectureOfGpu() / 10 != 9)
    GTEST_SKIP() << "only on sm_90 does cuDNN get these";
  PlannedAttention fused(/*reproducible=*/false);
  checkFused(fused, AttentionProblem({"as Gemma", 1, 96, 96, 2, 1, 256}, FloatType::BF16));
}

TEST_F(Libraries, FusedAttentionInEverSmallerSlices) {
  // With 63 tokens, a slice's statistics are misaligned.
  for (auto [length, segmentLength] : {std::pair<int64_t, int64_t>(64, 0), {63, 0}, {64, 40}}) {
    PlannedAttention fused(/*reproducible=*/false);
    int sizes = 0;
    try {
      for (int64_t bytes = int64_t{8} << 20; bytes >= 1024; bytes /= 2, ++sizes) {
        SCOPED_TRACE(testing::Message()
                     << bytes << " bytes, rows of " << length << ", segments of " << segmentLength);
        AttentionProblem problem({"slices", 2, length, length, 4, 2, 64, true, 0, segmentLength},
                                 FloatType::BF16);
        fused.mostWorkspaceBytes = bytes;
        checkFused(fused, problem);
      }
    } catch (const Error &error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("bytes of workspace"));
    }
    EXPECT_GT(sizes, 0);
  }
}

// With Qwen's heads, a document's statistics are aligned only to 8 bytes.
TEST_F(Libraries, FusedAttentionWithMostSlotsEmpty) {
  AttentionProblem problem({"as Qwen", 8, 24, 24, 14, 2, 64, true, 0, 1}, FloatType::BF16);
  pack(problem, {{1, 23}, {24}, {24}, {7, 17}, {24}, {24}, {24}, {24}});
  PlannedAttention fused(/*reproducible=*/false);
  checkFused(fused, problem);
}

TEST_F(Libraries, FusedAttentionOverPackedDocuments) {
  // Each shape has 12 slots. cuDNN takes every row, then two, then none.
  PlannedAttention fused(/*reproducible=*/false);
  for (auto [shape, type] :
       {std::pair(AttentionCase{"as Llama", 3, 150, 150, 4, 2, 64, true, 0, 1}, FloatType::BF16),
        {{"window", 3, 150, 150, 1, 1, 128, true, 40, 1}, FloatType::F16}}) {
    for (const Documents &documents : {Documents{{1, 130, 19}, {150}, {64, 17, 69}},
                                       {{70, 80}, {1, 149}, std::vector(15, 10)},
                                       {std::vector(15, 10), {150}, {75, 75}}}) {
      SCOPED_TRACE(testing::Message() << shape.name << testing::PrintToString(documents));
      AttentionProblem problem(shape, type);
      pack(problem, documents);
      checkFused(fused, problem);
    }
  }
}

} // namespace
} // namespace zerocc::kernels::test
