// Loads the CPU kernels that the compiler generated.

#ifndef ZEROCC_RUNTIME_CPU_GENERATEDKERNELS_H
#define ZEROCC_RUNTIME_CPU_GENERATEDKERNELS_H

#include <cstdint>
#include <string_view>

namespace zerocc::runtime::cpu {

using GeneratedKernel = void (*)(void *const *buffers, int64_t begin, int64_t end);

/// The table `zerocc_kernels` of the shared library with those bytes. It stays loaded for good.
const GeneratedKernel *loadKernels(std::string_view library);

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_GENERATEDKERNELS_H
