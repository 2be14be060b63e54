// The fixture of test/cuda's kernel tests, for memory that is not the host's.

#ifndef ZEROCC_TEST_GPU_GPUTEST_H
#define ZEROCC_TEST_GPU_GPUTEST_H

#include "kernels/cuda/Calls.h"
#include "test/cuda/Emulator.h"
#include "test/gpu/Mirror.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

namespace zerocc::kernels::test {

using cuda::Order;

/// `prepare` turns arguments into a task. The result runs it on device copies of the operands.
template <typename Arguments>
cuda::Task mirrored(Arguments args, const auto &prepare) {
  auto mirror = std::make_shared<Mirror>();
  mirror->redirect(args);
  return [mirror, task = cuda::Task(prepare(args))] { mirror->run(task); };
}

class MirroredQueue {
public:
  template <typename Arguments>
  cuda::Task prepare(const Arguments &args) {
    return mirrored(args, [&](const Arguments &copies) { return taskFor(copies); });
  }

private:
  cuda::Task taskFor(const auto &args) { return queue.prepare(args); }

  cuda::Task taskFor(const MatmulArguments &args) {
    return queue.prepare(args, {workspace.get(), cuda::kMaxMatmulWorkspaceBytes});
  }

  cuda::Queue queue{nullptr};
  cuda::DeviceMemory workspace = cuda::allocateOnDevice(cuda::kMaxMatmulWorkspaceBytes);
};

class CudaTest : public testing::Test {
protected:
  /// A GPU chooses its own order.
  template <typename Arguments>
  void run(const Arguments &args, Order = Order::Ascending) {
    queue.prepare(args)();
  }

  static void runCall(Call call) {
    int64_t bytes = findCall(call.kernel)->workspaceBytes(call, Target::Cuda);
    cuda::DeviceMemory workspace = cuda::allocateOnDevice(std::max<int64_t>(bytes, 1));
    call.workspace = {workspace.get(), bytes};

    cuda::Queue direct(nullptr);
    mirrored(call, [&](const Call &copies) { return cuda::prepare(direct, copies); })();
  }

  template <typename Arguments>
  static void runOnTwoBlocks(const Arguments &args) {
    mirrored(args, [](const Arguments &copies) {
      cuda::Launches launches = cuda::launchesFor(copies);
      for (cuda::KernelLaunch &kernel : launches)
        kernel.blocks = 2;
      return cuda::Queue(nullptr).prepareLaunches(launches);
    })();
  }

  MirroredQueue queue;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_GPU_GPUTEST_H
