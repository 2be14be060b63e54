// Prepares kernels for launch on a CUDA stream.

#include "kernels/cuda/Queue.h"

#include "kernels/CudaLimits.h"

namespace zerocc::kernels::cuda {

void launch(const void *entry, uint32_t blocks, uint32_t threads, void **parameters,
            size_t sharedBytes, cudaStream_t stream) {
  if (blocks > 0) // CUDA refuses an empty grid
    check(cudaLaunchKernel(entry, dim3(blocks), dim3(threads), parameters, sharedBytes, stream),
          "launch a kernel");
}

Task Queue::prepare(const MatmulArguments &args, Scratch workspace) {
  if (!matmuls)
    matmuls.emplace(stream, options.reproducible ? nullptr : options.matmulChoices);
  return matmuls->prepare(args, workspace);
}

Task Queue::prepare(const AttentionArguments &args) {
  if (std::string reason = whyNoAttentionKernel(args); !reason.empty())
    fail("{}", reason);
  return prepareLaunches(launchesFor(args));
}

Task Queue::prepare(const AttentionGradArguments &args) {
  if (std::string reason = whyNoAttentionKernel(args.forward); !reason.empty())
    fail("{}", reason);
  return prepareLaunches(launchesFor(args));
}

Task Queue::prepare(const PartialNormArguments &args) {
  if (!normScratch)
    normScratch = allocateOnDevice(kNormScratchBytes);
  return prepareLaunches(launchesFor(args, normScratch.get()));
}

Task Queue::prepareLaunches(Launches launches) { return taskOf(std::move(launches), stream); }

Task taskOf(Launches launches, cudaStream_t stream) {
  for (const KernelLaunch &kernel : launches) {
    if (kernel.blocks > INT32_MAX)
      fail("a kernel needs {} blocks, more than a GPU can launch; lower "
           "--per_device_train_batch_size",
           kernel.blocks);
    // More than 48 KiB has to be asked for. Asking also loads the code now, and not inside a step.
    check(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(kernel.sharedBytes)),
          "load a kernel");
  }
  return [launches = std::move(launches), stream]() mutable {
    for (KernelLaunch &kernel : launches) {
      void *parameter = kernel.parameter.data();
      launch(kernel.entry, kernel.blocks, kernel.threads, &parameter, kernel.sharedBytes, stream);
    }
  };
}

} // namespace zerocc::kernels::cuda
