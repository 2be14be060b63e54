// Keeps a rank's pinned memory on the NUMA node of its GPU.

#ifndef ZEROCC_RUNTIME_CUDA_AFFINITY_H
#define ZEROCC_RUNTIME_CUDA_AFFINITY_H

#include <filesystem>
#include <sched.h>

namespace zerocc::runtime::cuda {

/// The folder in which Linux describes a GPU.
std::filesystem::path pciFolderOf(int gpu);

/// While it lives, this thread runs only on those of its cores that are near a PCI device, so
/// memory that it pins lies there too. If none is near, or Linux does not say, nothing changes.
class NearDevice {
public:
  explicit NearDevice(const std::filesystem::path &pciFolder);
  NearDevice(const NearDevice &) = delete;
  NearDevice &operator=(const NearDevice &) = delete;
  ~NearDevice();

private:
  cpu_set_t allowed = {};
  bool hasMoved = false;
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_AFFINITY_H
