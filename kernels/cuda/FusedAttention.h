// Describes attention to cuDNN, and runs it there.

#ifndef ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H
#define ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H

#include "kernels/CudnnLimits.h"
#include "kernels/cuda/Cudnn.h"

#include <map>

namespace zerocc::kernels::cuda {

/// A `packed` slice has all heads.
cudnn::Problem describeAttention(const AttentionArguments &args, cudnn::Pass pass,
                                 AttentionSlice slice, bool packed = false);

/// The fused attention of one stream. Its statistics are those of our own kernels, so the two
/// passes need not run on the same.
class FusedAttention {
public:
  FusedAttention(cudaStream_t stream, bool deterministic)
      : stream(stream), deterministic(deterministic) {}

  /// A problem for which cuDNN wants more than `workspace` is cut into slices, or goes head by
  /// head. One that it refuses is an error.
  Task prepare(const AttentionArguments &args, Scratch workspace);
  Task prepare(const AttentionGradArguments &args, Scratch workspace);

private:
  /// A forward pass has only `args.forward`.
  Task prepare(const AttentionGradArguments &args, cudnn::Pass pass, Scratch workspace);

  struct Fit {
    AttentionSlice slice;
    const cudnn::Graph *graph;
    int64_t workspaceBytes;
  };

  /// The largest slice whose workspace fits, or else the least.
  Fit fit(const AttentionArguments &args, cudnn::Pass pass, int64_t workspaceBytes);
  const cudnn::Graph &graphFor(const cudnn::Problem &problem);

  cudaStream_t stream;
  bool deterministic;
  cudnn::Handle handle;
  std::map<cudnn::Problem, cudnn::Graph> graphs;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H
