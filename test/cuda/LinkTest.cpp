// Links the real libraries: nvcc's code, the static CUDA runtime, cuBLASLt, cuDNN and NCCL.

#include "kernels/cuda/Cudnn.h"
#include "runtime/Backend.h"
#include "test/cuda/SmallPlan.h"

#include <nvrtc.h>

#include <cstdlib>

namespace zerocc::runtime::test {
namespace {

TEST(CudaLink, WithoutAGpuTheRefusalIsOneLine) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  SmallPlan plan(2, {80, 90});
  std::unique_ptr<Backend> backend = createBackend(*plan, {});
  EXPECT_THAT([&] { backend->checkMachine(); },
              testing::AnyOf(failsWith("NVIDIA driver"), failsWith("no GPU is visible")));
}

// test/runs/test_cuda_kernels.py also runs this where the loader knows no folder of the toolkit.
TEST(CudaLink, OpeningCudnnLetsNvrtcCompile) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_THAT([] { kernels::cuda::cudnn::open(nullptr); }, failsWith("cuDNN failed to start"));

  nvrtcProgram program = nullptr;
  ASSERT_EQ(nvrtcCreateProgram(&program, "__global__ void empty() {}", "", 0, nullptr, nullptr),
            NVRTC_SUCCESS);
  EXPECT_EQ(nvrtcCompileProgram(program, 0, nullptr), NVRTC_SUCCESS);
  nvrtcDestroyProgram(&program);
}

} // namespace
} // namespace zerocc::runtime::test
