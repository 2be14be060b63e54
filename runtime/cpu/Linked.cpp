// Joins the CPU backend to the kernels in the running binary. Tests supply their own instead.

#include "runtime/cpu/Backend.h"
#include "runtime/cpu/GeneratedKernels.h"
#include "runtime/formats/Binary.h"

ZEROCC_RESERVE_SECTION(ZEROCC_KERNEL_SECTION);

namespace zerocc::runtime {

std::unique_ptr<Backend> createBackend(const plan::Plan &plan, const BackendOptions &options) {
  return cpu::createCpuBackend(plan, options,
                               cpu::loadKernels(plan::ownSection(ZEROCC_KERNEL_SECTION)));
}

} // namespace zerocc::runtime
