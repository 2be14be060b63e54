#ifndef ZEROCC_TEST_CUDA_CUDATEST_H
#define ZEROCC_TEST_CUDA_CUDATEST_H

// test/gpu builds the kernels' tests again, for a real GPU.
#ifdef ZEROCC_MIRRORED
#include "test/gpu/GpuTest.h"
#else

#include "kernels/cuda/Calls.h"
#include "test/cuda/fake/Machine.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

namespace zerocc::kernels::test {

using cuda::Order;

class CudaTest : public testing::Test {
protected:
  CudaTest() { fake::machine = {}; }

  template <typename Arguments>
  void run(const Arguments &args, Order order = Order::Ascending) {
    fake::machine.order = order;
    queue.prepare(args)();
  }

  void runCall(Call call) {
    std::vector<std::byte> workspace(findCall(call.kernel)->workspaceBytes(call, Target::Cuda));
    call.workspace = {workspace.data(), std::ssize(workspace)};
    cuda::prepare(queue, call)();
  }

  /// Makes a streaming kernel loop, as it does on a GPU for millions of elements.
  template <typename Arguments>
  static void runOnTwoBlocks(const Arguments &args) {
    for (cuda::KernelLaunch &kernel : cuda::launchesFor(args)) {
      void *parameter = kernel.parameter.data();
      cuda::emulate(kernel.entry, 2, kernel.threads, &parameter, kernel.sharedBytes,
                    Order::Descending);
    }
  }

  cuda::Queue queue{nullptr};
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_MIRRORED
#endif // ZEROCC_TEST_CUDA_CUDATEST_H
