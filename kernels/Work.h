// How much a kernel has to do, in the terms that the cost model prices.

#ifndef ZEROCC_KERNELS_WORK_H
#define ZEROCC_KERNELS_WORK_H

#include <cstdint>

namespace zerocc::kernels {

/// Which of the hardware's rates bounds a kernel, apart from that of its memory.
enum class WorkKind { Streaming, Matmul, Attention };

/// `batch` products of m x k by k x n.
struct MatmulShape {
  int64_t batch = 0, m = 0, n = 0, k = 0;
};

struct Work {
  WorkKind kind = WorkKind::Streaming;
  double flops = 0, bytes = 0;
  /// Whether it multiplies 16-bit floats.
  bool half = false;
  /// Whether a GPU runs it on zerocc's own kernels, and not on cuDNN or CUTLASS.
  bool tiled = false;
  /// What else it computes, such as random numbers, as the flops that would take as long.
  double overheadFlops = 0;
  /// For a matmul, whose rate depends on it. A batch of 0 is a shape that is not known.
  MatmulShape shape = {};
  /// Whether a GPU multiplies in FP8. A CPU widens first, as `half` says.
  bool fp8 = false;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_WORK_H
