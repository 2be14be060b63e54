// What each handwritten kernel launches. These functions only describe; Queue.h calls CUDA.

#ifndef ZEROCC_KERNELS_CUDA_LAUNCHES_H
#define ZEROCC_KERNELS_CUDA_LAUNCHES_H

#include "kernels/CudaLimits.h"
#include "kernels/Float8Arguments.h"
#include "kernels/FourBit.h"
#include "kernels/Groups.h"
#include "kernels/Lookups.h"
#include "kernels/Routing.h"
#include "kernels/Step.h"

#include <cstddef>
#include <vector>

namespace zerocc::kernels::cuda {

/// The most that a block may use on sm_86 and sm_89, which run the sm_80 code.
constexpr size_t kMaxSharedBytes = 99 * size_t{1024};

/// Enough blocks to fill a large GPU. Kernels that stream through memory loop beyond that.
constexpr int64_t kMaxStreamingBlocks = 2048;

constexpr size_t kNormScratchBytes = kMaxStreamingBlocks * kNormWords * sizeof(int64_t);

struct KernelLaunch {
  const void *entry;
  int64_t blocks;
  int threads;
  size_t sharedBytes;
  std::vector<std::byte> parameter; // the kernel's only one
};

/// To be issued to one stream, in order.
using Launches = std::vector<KernelLaunch>;

inline void append(Launches &launches, const Launches &more) {
  launches.insert(launches.end(), more.begin(), more.end());
}

/// A query that sees no key gives zeros, and a `logSumExp` of minus infinity.
Launches launchesFor(const AttentionArguments &args);
Launches launchesFor(const AttentionGradArguments &args);

/// What earlier kernels have left in device memory about packed rows. Either may be null.
struct RowFindings {
  const int32_t *firstRow = nullptr; // the rows before it are to be left alone
  const int32_t *descents = nullptr; // 0 if no row's segment ids ever decrease
};

/// Those two for bf16 and fp16.
Launches tensorCoreLaunches(const AttentionArguments &args, RowFindings found = {});
Launches tensorCoreLaunches(const AttentionGradArguments &args, RowFindings found = {});

Launches launchesFor(const GroupedMatmulArguments &args);

/// The parts of that. The first finds the groups' starts, and writes all that no product does.
Launches launchesBeforeProducts(const GroupedMatmulArguments &args);
KernelLaunch tensorCoreProducts(const GroupedMatmulArguments &args);

/// Fills the `CutlassTable` from the groups' starts.
KernelLaunch tableForCutlass(const GroupedMatmulArguments &args);

Launches launchesFor(const ScatterAddArguments &args);
Launches launchesFor(const LookupGradArguments &args);
Launches launchesFor(const CompactArguments &args);
Launches launchesFor(const TopKArguments &args);
Launches launchesFor(const GroupByArguments &args);
Launches launchesFor(const SumArguments &args);
Launches launchesFor(const UpdateArguments &args);

Launches launchesFor(const DecodeArguments &args);
Launches launchesFor(const CastFp8Arguments &args);
Launches launchesFor(const TransposeFp8Arguments &args);
Launches launchesFor(const ShardMaximaArguments &args);
Launches launchesFor(const CastShardArguments &args);

/// `scratch` is `kNormScratchBytes` of device memory that no other stream uses.
Launches launchesFor(const PartialNormArguments &args, void *scratch);

Launches launchesFor(const BeginStepArguments &args);
Launches launchesFor(const RecordLossArguments &args);
Launches launchesFor(const DecideStepArguments &args);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_LAUNCHES_H
