// Keeps a rank's threads and memory on the NUMA node of its GPU.

#ifndef ZEROCC_RUNTIME_CUDA_AFFINITY_H
#define ZEROCC_RUNTIME_CUDA_AFFINITY_H

#include <filesystem>

namespace zerocc::runtime::cuda {

/// The folder in which Linux describes a GPU.
std::filesystem::path pciFolderOf(int gpu);

/// Confines this thread, and those that it starts, to its cores that are near a PCI device. Memory
/// that they pin then lies there too. If none is near, or Linux does not say, nothing changes.
/// Returns the number of cores that it is left with.
int moveNear(const std::filesystem::path &pciFolder);

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_AFFINITY_H
