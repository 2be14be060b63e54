// Finds how much of the host's memory a job may use.

#ifndef ZEROCC_RUNTIME_BASE_HOSTMEMORY_H
#define ZEROCC_RUNTIME_BASE_HOSTMEMORY_H

#include <cstdint>
#include <filesystem>

namespace zerocc {

/// The memory that this process and its neighbours may use between them: the machine's, or less
/// where a container or a Slurm job limits it. `root` is the folder that holds /proc and /sys.
uint64_t usableHostBytes(const std::filesystem::path &root = "/");

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_HOSTMEMORY_H
