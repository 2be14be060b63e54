// Reads the cores near a GPU from sysfs, and narrows this thread's affinity to them.

#include "runtime/cuda/Affinity.h"

#include "kernels/cuda/Api.h"

#include <algorithm>
#include <array>
#include <fstream>

namespace zerocc::runtime::cuda {

std::filesystem::path pciFolderOf(int gpu) {
  std::array<char, 32> id{};
  kernels::cuda::check(cudaDeviceGetPCIBusId(id.data(), id.size(), gpu), "locate the GPU");

  // CUDA writes its hexadecimal digits in capitals, and Linux does not.
  std::ranges::transform(id, id.begin(), [](unsigned char c) { return std::tolower(c); });
  return std::filesystem::path("/sys/bus/pci/devices") / id.data();
}

/// Of a list such as "0-15,32-47".
static cpu_set_t readCores(const std::filesystem::path &file) {
  cpu_set_t cores;
  CPU_ZERO(&cores);

  std::ifstream list(file);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-')
      list.ignore() >> last;
    for (int core = first; core <= std::min(last, CPU_SETSIZE - 1); ++core)
      CPU_SET(core, &cores);
  }
  return cores;
}

NearDevice::NearDevice(const std::filesystem::path &pciFolder) {
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return;

  cpu_set_t near = readCores(pciFolder / "local_cpulist");
  CPU_AND(&near, &near, &allowed);
  hasMoved = CPU_COUNT(&near) > 0 && sched_setaffinity(0, sizeof near, &near) == 0;
}

NearDevice::~NearDevice() {
  if (hasMoved)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

} // namespace zerocc::runtime::cuda
