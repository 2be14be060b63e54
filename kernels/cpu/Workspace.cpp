// Sets up a rank's kernel threads, and reserves their scratch memory.

#include "kernels/cpu/Workspace.h"

#include "kernels/cpu/Arithmetic.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

Workspace::Workspace(int threads, Isa isa)
    : instructions(isa), kernels(vectorKernelsFor(isa)), threadPool(threads) {}

void Workspace::reserveScratch(size_t bytes) {
  if (bytes <= scratchBytesPerThread())
    return;
  size_t needed = divideUp(bytes, sizeof(Page));
  pages = std::vector<Page>(needed * threadPool.size());
  pagesPerThread = needed;
}

} // namespace zerocc::kernels::cpu
