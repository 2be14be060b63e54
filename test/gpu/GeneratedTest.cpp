// Runs what zerocc-store-kernels left in the working folder.

#include "kernels/cuda/Queue.h"
#include "test/gpu/Mirror.h"
#include "test/gpu/StoredKernels.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace zerocc::kernels::test {
namespace {

void launchOnGpu(cudaLibrary_t library, const StoredKernel &kernel, Buffers &buffers) {
  cudaKernel_t entry = nullptr;
  cuda::check(cudaLibraryGetKernel(&entry, library, kernel.name.c_str()), "load a kernel");
  Mirror mirror;
  std::vector<void *> operands(buffers.size()), parameters;
  for (size_t index = 0; index < buffers.size(); ++index) {
    operands[index] = buffers[index].data();
    mirror.redirect(operands[index], std::ssize(buffers[index]));
    parameters.push_back(static_cast<void *>(&operands[index]));
  }
  mirror.run(
      [&] { cuda::launch(entry, kernel.blocks, kernel.threads, parameters.data(), 0, nullptr); });
}

/// As a binary chooses it: the GPU's cubin, or else the PTX.
const std::string &codeForGpu(const StoredKernels &stored) {
  cudaDeviceProp gpu = {};
  cuda::check(cudaGetDeviceProperties(&gpu, 0), "describe the GPU");
  auto cubin = std::ranges::find(stored.cubins, static_cast<uint32_t>(10 * gpu.major),
                                 &StoredKernels::Cubin::architecture);
  return cubin != stored.cubins.end() ? cubin->image : stored.ptx;
}

void checkStored(const char *file, bool fromPtx = false) {
  StoredKernels stored = StoredKernels::read(file);
  const std::string &code = fromPtx ? stored.ptx : codeForGpu(stored);
  cudaLibrary_t library = nullptr;
  cuda::check(cudaLibraryLoadData(&library, code.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
              "load the kernels");

  for (const StoredKernel &kernel : stored.kernels) {
    SCOPED_TRACE(kernel.name);
    auto run = [&](Buffers &buffers) { launchOnGpu(library, kernel, buffers); };
    // CUDA can do nothing more after a kernel has faulted.
    ASSERT_NO_THROW(EXPECT_EQ(findFault(kernel, run), ""));
  }
}

TEST(GeneratedKernels, OfModelsMatchFloat64) { checkStored("model.kernels"); }
TEST(GeneratedKernels, ThatTheDriverCompilesMatchFloat64) {
  checkStored("model.kernels", /*fromPtx=*/true);
}
TEST(GeneratedKernels, WithRandomBodiesMatchFloat64) { checkStored("random.kernels"); }

} // namespace
} // namespace zerocc::kernels::test
