// cuDNN's fused attention, in cuDNN's own terms. Only Cudnn.cpp includes its frontend, which is
// slow to compile, and the tests replace that file with a stand-in.

#ifndef ZEROCC_KERNELS_CUDA_CUDNN_H
#define ZEROCC_KERNELS_CUDA_CUDNN_H

#include "kernels/Arguments.h"
#include "kernels/cuda/Api.h"

#include <array>
#include <string>

struct cudnnContext;

namespace zerocc::kernels::cuda::cudnn {

/// Along batch, head, position and the head's width, in elements.
struct Layout {
  std::array<int64_t, 4> dims, strides;

  auto operator<=>(const Layout &) const = default;
};

enum class Pass : uint8_t { Forward, Backward, DeterministicBackward };

enum Operand : uint8_t {
  Q,
  K,
  V,
  Out,
  Statistics,
  // Only in the backward pass.
  DOut,
  DQ,
  DK,
  DV,
  // Only for packed documents: an int32 for each slot.
  QueryLengths,
  KeyLengths,
  // Likewise: the element at which each slot starts, and then the end, in int64.
  QStarts,
  KStarts,
  VStarts,
  OutStarts,
  StatisticsStarts,
  OperandCount
};
using Operands = std::array<const void *, OperandCount>;

inline Operands operandsOf(const AttentionGradArguments &args) {
  const AttentionArguments &forward = args.forward;
  return {forward.q, forward.k, forward.v, forward.out, forward.logSumExp,
          args.dOut, args.dq,   args.dk,   args.dv};
}

/// A gradient shares the starts of its tensor.
inline Operand startsOf(Operand tensor) {
  constexpr Operand kStarts[] = {QStarts,   KStarts, VStarts, OutStarts, StatisticsStarts,
                                 OutStarts, QStarts, KStarts, VStarts};
  return kStarts[tensor];
}

/// All that a graph depends on.
struct Problem {
  Pass pass;
  Layout queries, keys;
  Layout statistics; // float32: the natural logarithm of the sum of exp(scale * score)
  FloatType type;
  float scale;
  bool causal;
  int32_t window; // if positive, it counts the query's own position

  /// If positive, the batch is of slots for documents with at most this many tokens in all. The
  /// layouts then give the longest that one may be, and starts replace the batch's stride.
  int64_t packedTokens = 0;

  const Layout &layoutOf(Operand operand) const {
    bool isOfKeys = operand == K || operand == V || operand == DK || operand == DV;
    return operand == Statistics ? statistics : isOfKeys ? keys : queries;
  }

  auto operator<=>(const Problem &) const = default;
};

struct Graph {
  /// Why cuDNN has no kernel, or empty.
  std::string refusal;
  int64_t workspaceBytes = 0;
  /// Neither waits nor allocates on the GPU, so a CUDA graph can capture it.
  std::function<void(const Operands &, void *workspace)> issue;
};

/// A handle for one stream of the current GPU. Its graphs keep it alive.
using Handle = std::shared_ptr<cudnnContext>;
Handle open(cudaStream_t stream);

/// Compiles a kernel, which takes about a second.
Graph build(const Handle &handle, const Problem &problem);

/// What can be refused with no GPU at hand, or empty. `architecture` is 90 for sm_90.
std::string refusalOn(int architecture, const Problem &problem);

} // namespace zerocc::kernels::cuda::cudnn

#endif // ZEROCC_KERNELS_CUDA_CUDNN_H
