// How much a kernel has to do, in the terms that the cost model prices.

#ifndef ZEROCC_KERNELS_WORK_H
#define ZEROCC_KERNELS_WORK_H

namespace zerocc::kernels {

/// Which of the hardware's rates bounds a kernel, apart from that of its memory.
enum class WorkKind { Streaming, Matmul, Attention };

struct Work {
  WorkKind kind = WorkKind::Streaming;
  double flops = 0, bytes = 0;
  /// Whether it multiplies 16-bit floats.
  bool half = false;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_WORK_H
