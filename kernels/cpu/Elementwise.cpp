// Spreads the kernels that make one pass over memory across threads.

#include "kernels/cpu/Arithmetic.h"
#include "kernels/cpu/Kernels.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

void runOnThisThread(const SumArguments &args) {
  vectorKernelsFor(bestIsa()).sum(args, 0, args.elements);
}

void run(Workspace &workspace, const SumArguments &args) {
  workspace.pool().parallelForRanges(
      args.elements, kStreamingGrain,
      [&](int64_t begin, int64_t end, int) { workspace.vectorKernels().sum(args, begin, end); });
}

void run(Workspace &workspace, const ScatterAddArguments &args) {
  // Threads take columns, so that each element still gets its updates in order.
  int64_t shares = args.count * args.width > kStreamingGrain ? workspace.pool().size() : 1;
  int64_t columns = std::max<int64_t>(64, roundUp(divideUp(args.width, shares), 16));
  workspace.pool().parallelForRanges(args.width, columns, [&](int64_t begin, int64_t end, int) {
    workspace.vectorKernels().scatterAdd(args, begin, end);
  });
}

void run(Workspace &workspace, const PartialNormArguments &args) {
  std::mutex mutex;
  workspace.pool().parallelForRanges(
      args.elements, kStreamingGrain, [&](int64_t begin, int64_t end, int) {
        NormRecord part = workspace.vectorKernels().norm(args, begin, end);
        std::lock_guard lock(mutex);
        storeNorm(args.statistics, args.rank,
                  mergeNorm(loadNorm(args.statistics, args.rank), part));
      });
}

void run(Workspace &workspace, const UpdateArguments &args) {
  workspace.pool().parallelForRanges(
      args.elements, kStreamingGrain,
      [&](int64_t begin, int64_t end, int) { workspace.vectorKernels().update(args, begin, end); });
}

} // namespace zerocc::kernels::cpu
