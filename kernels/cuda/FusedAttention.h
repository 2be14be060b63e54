// Decides which attention goes to cuDNN, and describes it.

#ifndef ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H
#define ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H

#include "kernels/cuda/Cudnn.h"

#include <map>

namespace zerocc::kernels::cuda {

/// The part of a problem that one call takes: whole rows, or some key heads of one row with their
/// query heads. Either way its statistics are dense, as cuDNN's gradient assumes.
struct AttentionSlice {
  int64_t rows, kvHeads;
};

cudnn::Problem describeAttention(const AttentionArguments &args, cudnn::Pass pass,
                                 AttentionSlice slice);

/// The fused attention of one stream. Its statistics are those of the tiled kernels, so either
/// pass may fall back alone.
class FusedAttention {
public:
  struct Prepared {
    Task task; // empty if there is a refusal
    std::string refusal;
  };

  FusedAttention(cudaStream_t stream, bool deterministic)
      : stream(stream), deterministic(deterministic) {}

  /// A problem for which cuDNN wants more than `workspace` is cut into slices.
  Prepared prepare(const AttentionArguments &args, Scratch workspace);
  Prepared prepare(const AttentionGradArguments &args, Scratch workspace);

private:
  Prepared prepare(const AttentionArguments &args, cudnn::Pass pass,
                   const cudnn::Operands &operands, Scratch workspace);
  const cudnn::Graph &graphFor(const cudnn::Problem &problem);

  cudaStream_t stream;
  bool deterministic;
  cudnn::Handle handle;
  std::map<cudnn::Problem, cudnn::Graph> graphs;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_FUSEDATTENTION_H
