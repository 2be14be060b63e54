// The threads and scratch memory that a rank's CPU kernels share.

#ifndef ZEROCC_KERNELS_CPU_WORKSPACE_H
#define ZEROCC_KERNELS_CPU_WORKSPACE_H

#include "kernels/cpu/Isa.h"
#include "kernels/cpu/ThreadPool.h"

#include <cstddef>
#include <vector>

namespace zerocc::kernels::cpu {

struct VectorKernels;

/// What a rank's kernels share: threads, scratch memory for each, and the instruction set.
/// Kernels may run on it from several threads; they take turns.
class Workspace {
public:
  explicit Workspace(int threads, Isa isa = bestIsa());

  Isa isa() const { return instructions; }
  ThreadPool &pool() { return threadPool; }
  const VectorKernels &vectorKernels() const { return kernels; }

  /// Grows each thread's scratch to at least `bytes`. No kernel may be running.
  void reserveScratch(size_t bytes);
  size_t scratchBytesPerThread() const { return pagesPerThread * sizeof(Page); }

  /// Page-aligned, and the thread's own for the length of one call of a loop's body.
  void *scratch(int thread) { return pages.data() + thread * pagesPerThread; }

private:
  struct alignas(4096) Page {
    std::byte bytes[4096];
  };

  Isa instructions;
  const VectorKernels &kernels;
  std::vector<Page> pages;
  size_t pagesPerThread = 0;
  ThreadPool threadPool;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_WORKSPACE_H
