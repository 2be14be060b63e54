// Prepares kernels for launch on a CUDA stream.

#include "kernels/cuda/Queue.h"

#include "kernels/CudaLimits.h"
#include "kernels/cuda/Cutlass.h"
#include "kernels/cuda/Documents.h"

namespace zerocc::kernels::cuda {
namespace {

int ofCurrentGpu(cudaDeviceAttr attribute) {
  int gpu = 0, value = 0;
  check(cudaGetDevice(&gpu), "name the current GPU");
  check(cudaDeviceGetAttribute(&value, attribute, gpu), "describe the GPU");
  return value;
}

/// 90 for sm_90.
int currentArchitecture() {
  return 10 * ofCurrentGpu(cudaDevAttrComputeCapabilityMajor) +
         ofCurrentGpu(cudaDevAttrComputeCapabilityMinor);
}

bool suitsCutlass(const GroupedMatmulArguments &args, bool reproducible) {
  for (const void *operand :
       {args.lhs, args.rhs, args.addend, static_cast<const void *>(args.result)})
    if (reinterpret_cast<uintptr_t>(operand) % 16 != 0)
      return false;

  return !args.tiled && whyNotCutlass(args, currentArchitecture(), reproducible).empty();
}

} // namespace

void failInCutlass(const char *action, const char *status) {
  fail("CUTLASS failed to {} a grouped matmul: {}; --reproducible avoids it", action, status);
}

void launch(const void *entry, uint32_t blocks, uint32_t threads, void **parameters,
            size_t sharedBytes, cudaStream_t stream) {
  if (blocks > 0) // CUDA refuses an empty grid
    check(cudaLaunchKernel(entry, dim3(blocks), dim3(threads), parameters, sharedBytes, stream),
          "launch a kernel");
}

bool hasFp8() { return currentArchitecture() >= 89; }

Matmuls &Queue::startedMatmuls() {
  if (!matmuls)
    matmuls.emplace(stream, options.reproducible ? nullptr : options.matmulChoices);
  return *matmuls;
}

Task Queue::prepare(const MatmulArguments &args, Scratch workspace) {
  return startedMatmuls().prepare(args, workspace);
}

Task Queue::prepare(const ScaledMatmulArguments &args, Scratch workspace) {
  if (!hasFp8())
    fail("--fp8 needs a GPU of sm_89 or later, but this one is an sm_{}; compile without it",
         currentArchitecture());
  return startedMatmuls().prepare(args, workspace);
}

Task Queue::prepare(const GroupedMatmulArguments &args) {
  if (!suitsCutlass(args, options.reproducible))
    return prepareLaunches(launchesFor(args));

  Launches launches = launchesBeforeProducts(args);
  launches.push_back(tableForCutlass(args));
  int multiprocessors = ofCurrentGpu(cudaDevAttrMultiProcessorCount);
  return [describe = prepareLaunches(std::move(launches)),
          multiply = prepareCutlassProducts(args, multiprocessors, stream)] {
    describe();
    cudaGetLastError(); // or CUTLASS would take an earlier, handled error for its own
    multiply();
  };
}

template <typename Arguments>
Task Queue::prepareTiled(const Arguments &args, const AttentionArguments &shape) {
  if (std::string reason = whyNoAttentionKernel(shape); !reason.empty())
    fail("{}", reason);
  if (!shouldFindDescents(shape))
    return prepareLaunches(launchesFor(args));

  if (!descents)
    descents = allocateOnDevice(sizeof(int32_t));
  auto *found = static_cast<int32_t *>(descents.get());
  Launches launches =
      launchesFor(FindDescentsArguments{shape.segments, shape.batch, shape.keyLength, found});
  append(launches, tensorCoreLaunches(args, {.descents = found}));
  return prepareLaunches(std::move(launches));
}

Task Queue::prepare(const AttentionArguments &args) { return prepareTiled(args, args); }
Task Queue::prepare(const AttentionGradArguments &args) { return prepareTiled(args, args.forward); }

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
