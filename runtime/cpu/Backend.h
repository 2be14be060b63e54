// The CPU target: a process for each rank, with threads, and collectives through shared memory
// within a host and TCP between hosts.

#ifndef ZEROCC_RUNTIME_CPU_BACKEND_H
#define ZEROCC_RUNTIME_CPU_BACKEND_H

#include "runtime/Backend.h"
#include "runtime/cpu/GeneratedKernels.h"

namespace zerocc::runtime::cpu {

/// `generated` holds a function for each of `Plan.kernels`.
std::unique_ptr<Backend> createCpuBackend(const plan::Plan &plan, const BackendOptions &options,
                                          const GeneratedKernel *generated);

/// Whether this processor has a feature, named as LLVM does. An unknown name gives false.
bool hasFeature(std::string_view name);

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_BACKEND_H
