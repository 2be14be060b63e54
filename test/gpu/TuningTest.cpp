// Whichever of cuBLASLt's algorithms is the fastest here must be right too.

#include "test/gpu/GpuTest.h"

namespace zerocc::kernels::test {
namespace {

TEST(TunedMatmuls, MatchTheReferenceWhenTimedAndWhenRemembered) {
  cuda::DeviceMemory workspace = cuda::allocateOnDevice(cuda::kMaxMatmulWorkspaceBytes);
  cuda::MatmulChoices choices;

  for (int run = 0; run < 2; ++run) {
    cuda::Matmuls matmuls(nullptr, &choices);
    // A joined projection, an adapter's two factors, and a batch of Muon's.
    for (auto [batch, m, n, k, beta] : {std::tuple(1, 128, 192, 256, 0.F),
                                        {1, 128, 24, 1024, 0.F},
                                        {1, 128, 192, 24, 1.F},
                                        {3, 64, 64, 128, -2.F}}) {
      MatmulProblem problem({.batch = batch,
                             .m = m,
                             .n = n,
                             .k = k,
                             .transposeB = true,
                             .inputType = FloatType::BF16,
                             .outputType = FloatType::BF16,
                             .alpha = 1,
                             .beta = beta});
      mirrored(problem.args, [&](const MatmulArguments &copies) {
        return matmuls.prepare(copies, {workspace.get(), cuda::kMaxMatmulWorkspaceBytes});
      })();
      EXPECT_TRUE(isClose(problem.out, referenceMatmul(problem.args), 8 * problem.slack())) << k;
    }
  }
}

} // namespace
} // namespace zerocc::kernels::test
