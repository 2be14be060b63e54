// Whether this machine can run a plan.

#ifndef ZEROCC_RUNTIME_CUDA_MACHINE_H
#define ZEROCC_RUNTIME_CUDA_MACHINE_H

#include "runtime/Backend.h"

namespace zerocc::runtime::cuda {

/// What must be free for a rank beyond its arena: for NCCL's buffers, graphs and code. The
/// compiler's reserve is larger, since it also covers the driver's share.
constexpr uint64_t kReserveBytes = uint64_t{1632} << 20;

/// Fails, in one line with the remedy, unless GPU r can run rank r; with `shareGpus`, GPU r modulo
/// their number. It starts the driver, which a process that will fork must not do.
void checkMachine(const plan::Plan &plan, bool shareGpus = false);

/// The same for the one rank that a launcher started here, and its GPU.
void checkMachine(const plan::Plan &plan, const Placement &placement, bool shareGpus);

/// The visible GPUs; at least 1.
int countGpus();

struct GpuMemory {
  size_t free = 0, total = 0;
};

/// Of this thread's current GPU.
GpuMemory measureMemory();

struct GpuDescription {
  std::string name;
  GpuTraits traits;
};

GpuDescription describeGpu(int gpu);

/// The generated kernels for `gpu`: a cubin, or else PTX with its final zero, which the driver
/// compiles. It is empty if the plan has no kernels. Fails if neither fits.
std::string_view codeFor(const plan::Plan &plan, int gpu);

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_MACHINE_H
