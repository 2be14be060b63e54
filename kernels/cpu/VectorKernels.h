// The single-threaded parts of the kernels, which vector/ holds once for each instruction set.

#ifndef ZEROCC_KERNELS_CPU_VECTORKERNELS_H
#define ZEROCC_KERNELS_CPU_VECTORKERNELS_H

#include "kernels/Norm.h"
#include "kernels/Step.h"
#include "kernels/cpu/AttentionTiles.h"
#include "kernels/cpu/Isa.h"

namespace zerocc::kernels::cpu {

/// Part of a row-major matrix. The stride counts elements.
struct Panel {
  const void *data;
  FloatType type;
  int64_t stride, rows, columns;
};

struct VectorKernels {
  /// Writes a panel densely in float32.
  void (*widen)(const Panel &panel, float *out);

  /// out = alpha * product + beta * addend. Either term may be null; the product is dense, and
  /// `out` is laid out like the addend.
  void (*blend)(float alpha, const float *product, float beta, const Panel &addend, void *out);

  /// These take a range of elements, or of columns for `scatterAdd`. A quantised sum takes whole
  /// blocks.
  void (*sum)(const SumArguments &args, int64_t begin, int64_t end);
  void (*scatterAdd)(const ScatterAddArguments &args, int64_t begin, int64_t end);
  NormRecord (*norm)(const PartialNormArguments &args, int64_t begin, int64_t end);
  void (*update)(const UpdateArguments &args, int64_t begin, int64_t end);

  AttentionKernels attention;
};

/// Fails if the processor cannot run `isa`.
const VectorKernels &vectorKernelsFor(Isa isa);

namespace baseline {
extern const VectorKernels kTable;
} // namespace baseline
namespace avx2 {
extern const VectorKernels kTable;
} // namespace avx2
namespace avx512 {
extern const VectorKernels kTable;
} // namespace avx512

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_VECTORKERNELS_H
