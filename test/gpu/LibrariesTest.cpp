// cuBLASLt and cuDNN, at shapes for which they use tensor cores.

#include "kernels/cuda/FusedAttention.h"
#include "test/gpu/GpuTest.h"
#include "test/kernels/Calls.h"

#include <algorithm>

namespace zerocc::kernels::test {
namespace {

using Libraries = CudaTest;

constexpr AttentionCase kFusedCases[] = {
    {"as Llama", 2, 256, 256, 4, 1, 64},
    {"as Qwen, ragged", 1, 150, 150, 7, 1, 64},
    {"window", 1, 192, 192, 2, 2, 128, true, 70},
    {"as Phi", 1, 128, 128, 2, 2, 80},
};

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

/// cuDNN must make do with the workspace that the compiler plans for `call`.
void runFused(cuda::FusedAttention &fused, const auto &args, const Call &call) {
  int64_t bytes = findCall(call.kernel)->workspaceBytes(call, Target::Cuda);
  cuda::DeviceMemory workspace = cuda::allocateOnDevice(bytes);

  mirrored(args, [&](const auto &copies) {
    auto [task, refusal] = fused.prepare(copies, {workspace.get(), bytes});
    if (!task)
      fail("{}", refusal);
    return task;
  })();
}

void checkFused(FloatType type, bool deterministic) {
  cuda::FusedAttention fused(nullptr, deterministic);
  for (const AttentionCase &shape : kFusedCases) {
    SCOPED_TRACE(shape.name);
    AttentionProblem problem(shape, type);
    runFused(fused, problem.args.forward, callOf(problem.args.forward));
    runFused(fused, problem.args, callOf(problem.args));

    AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
    EXPECT_TRUE(isClose(problem.logSumExp, expected.logSumExp, 1e-3));
    // cuDNN rounds the probabilities and their gradients to 16 bits.
    for (auto [actual, wanted] : {std::pair(&problem.out, &expected.out),
                                  {&problem.dq, &expected.dq},
                                  {&problem.dk, &expected.dk},
                                  {&problem.dv, &expected.dv}})
      EXPECT_TRUE(isClose(*actual, *wanted, 4 * roundingError(type) * std::ranges::max(*wanted)));
  }
}

TEST_F(Libraries, FusedAttentionInBf16) { checkFused(FloatType::BF16, false); }
TEST_F(Libraries, FusedAttentionInFp16) { checkFused(FloatType::F16, false); }
TEST_F(Libraries, DeterministicFusedAttention) { checkFused(FloatType::BF16, true); }

} // namespace
} // namespace zerocc::kernels::test
