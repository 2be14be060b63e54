// Finds NVIDIA's pip packages.

#ifndef ZEROCC_TOOLS_DRIVER_NVIDIAPACKAGES_H
#define ZEROCC_TOOLS_DRIVER_NVIDIAPACKAGES_H

#include <filesystem>
#include <vector>

namespace zerocc {

/// The folders from which zerocc's Python would import `nvidia`; none if there is no Python.
std::vector<std::filesystem::path> findNvidiaPackages();

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_NVIDIAPACKAGES_H
