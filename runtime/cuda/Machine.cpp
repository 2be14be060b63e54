// Checks that this machine's driver, GPUs and GPU memory can run a plan.

#include "runtime/cuda/Machine.h"

#include "kernels/cuda/Api.h"
#include "runtime/base/Error.h"

#include <fmt/format.h>

namespace zerocc::runtime::cuda {
namespace {

using kernels::cuda::check;

void checkDriver() {
  int version = 0; // stays 0 when there is no driver
  check(cudaDriverGetVersion(&version), "find the driver");
  constexpr int kNeeded = CUDART_VERSION / 1000; // any driver of the same major version will do
  if (version == 0)
    fail("no NVIDIA driver was found; install one for CUDA {}, or compile with --target cpu",
         kNeeded);
  if (version / 1000 < kNeeded)
    fail("the NVIDIA driver supports CUDA {}.{}, but this binary needs CUDA {}; update the driver, "
         "or for a data-centre GPU unpack NVIDIA's package cuda-compat-{}-{} and put the folder "
         "with its libcuda.so.1 first in LD_LIBRARY_PATH",
         version / 1000, version % 1000 / 10, kNeeded, kNeeded, CUDART_VERSION % 1000 / 10);
}

void checkMemory(const plan::Plan &plan, int gpu, int ranks) {
  check(cudaSetDevice(gpu), fmt::format("open GPU {}", gpu));
  size_t free = measureMemory().free, share = free / ranks;
  uint64_t planned = plan.memory()->device_bytes();
  if (share >= planned + kReserveBytes)
    return;
  std::string recompile =
      share >> 20 > kReserveBytes >> 20
          ? fmt::format("compile with --memory_limit {}MiB", (share - kReserveBytes) >> 20)
          : "choose another GPU with CUDA_VISIBLE_DEVICES";
  fail("GPU {} has {} MiB free, but the plan needs {} MiB and a reserve of {} MiB{}; stop other "
       "programs on it, or {}",
       gpu, free >> 20, planned >> 20, kReserveBytes >> 20,
       ranks > 1 ? fmt::format(" for each of {} ranks", ranks) : "", recompile);
}

} // namespace

int countGpus() {
  int gpus = 0;
  cudaError_t status = cudaGetDeviceCount(&gpus);
  if (status == cudaErrorNoDevice || (status == cudaSuccess && gpus == 0))
    fail("no GPU is visible; check CUDA_VISIBLE_DEVICES, or compile with --target cpu");
  if (status != cudaSuccess)
    fail("the NVIDIA driver cannot be used ({}); check it with nvidia-smi, or compile with "
         "--target cpu",
         cudaGetErrorString(status));
  return gpus;
}

GpuMemory measureMemory() {
  GpuMemory memory;
  check(cudaMemGetInfo(&memory.free, &memory.total), "measure a GPU's memory");
  return memory;
}

GpuDescription describeGpu(int gpu) {
  cudaDeviceProp properties = {};
  check(cudaGetDeviceProperties(&properties, gpu), fmt::format("describe GPU {}", gpu));
  return {properties.name,
          {10 * properties.major + properties.minor, properties.multiProcessorCount}};
}

std::string_view codeFor(const plan::Plan &plan, int gpu) {
  if (plan::items(plan.kernels()).empty())
    return {};
  auto [name, traits] = describeGpu(gpu);
  auto architecture = static_cast<uint32_t>(traits.architecture);

  // A cubin also runs on later GPUs of its major version.
  const plan::Cubin *best = nullptr;
  std::vector<uint32_t> offered;
  for (const plan::Cubin *cubin : plan::items(plan.cubins())) {
    if (!cubin->image())
      continue;
    uint32_t built = cubin->architecture();
    offered.push_back(built);
    if (built / 10 == architecture / 10 && built <= architecture &&
        (!best || built > best->architecture()))
      best = cubin;
  }
  if (offered.empty())
    fail("the plan holds no GPU code; compile it without --plan_only");
  if (best)
    return {reinterpret_cast<const char *>(best->image()->data()), best->image()->size()};

  // The PTX is written for the oldest of them.
  if (!plan.ptx() || architecture < std::ranges::min(offered))
    fail("GPU {} ({}) is sm_{}, but this binary has code for sm_{}; choose other GPUs with "
         "CUDA_VISIBLE_DEVICES, or compile with --target cpu",
         gpu, name, architecture, fmt::join(offered, " and sm_"));
  return {plan.ptx()->c_str(), plan.ptx()->size() + size_t{1}};
}

void checkMachine(const plan::Plan &plan, bool shareGpus) {
  checkDriver();
  int ranks = static_cast<int>(plan.world_size()), gpus = std::min(countGpus(), ranks);
  if (gpus < ranks && !shareGpus)
    fail("this binary needs {} GPUs, one for each rank, but sees {}; check CUDA_VISIBLE_DEVICES, "
         "or compile with --world_size {}",
         ranks, gpus, gpus);
  for (int gpu = 0; gpu < gpus; ++gpu)
    codeFor(plan, gpu);
  for (int gpu = 0; gpu < gpus; ++gpu) // last, since opening a GPU is slow
    checkMemory(plan, gpu, (ranks - gpu + gpus - 1) / gpus);
}

void checkMachine(const plan::Plan &plan, const Placement &placement, bool shareGpus) {
  checkDriver();
  // srun can show each rank only its own GPU. NCCL refuses ranks that then turn out to share one.
  int ranks = placement.ranksPerHost, gpus = countGpus(), gpu = placement.rank % ranks % gpus;
  if (gpus > 1 && gpus < ranks && !shareGpus)
    fail("this host has {} ranks, but sees {} GPUs; check CUDA_VISIBLE_DEVICES, or start and "
         "compile with --ranks_per_node {}",
         ranks, gpus, gpus);
  codeFor(plan, gpu);
  checkMemory(plan, gpu, shareGpus ? (ranks - gpu + gpus - 1) / gpus : 1);
}

} // namespace zerocc::runtime::cuda
