// The single-threaded parts of the kernels, which vector/ holds once for each instruction set.

#ifndef ZEROCC_KERNELS_CPU_VECTORKERNELS_H
#define ZEROCC_KERNELS_CPU_VECTORKERNELS_H

#include "kernels/FourBit.h"
#include "kernels/Norm.h"
#include "kernels/Step.h"
#include "kernels/cpu/AttentionTiles.h"
#include "kernels/cpu/Isa.h"

namespace zerocc::kernels::cpu {

/// Enough elements of one pass over memory to be worth waking a thread for.
constexpr int64_t kStreamingGrain = 256 * kBlockElements;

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

  /// The range starts with a run.
  void (*decode)(const DecodeArguments &args, int64_t begin, int64_t end);

  /// All their sizes are multiples of 16. The first gives a float's bits, the second divides by a
  /// power of two, and the third writes a 16-bit type.
  uint32_t (*largestMagnitude)(const void *data, FloatType type, int64_t elements);
  void (*narrowToFp8)(const void *from, FloatType fromType, float scale, uint8_t *to,
                      ElementType toType, int64_t elements);
  void (*widenFp8)(const uint8_t *from, ElementType fromType, void *to, FloatType toType,
                   int64_t elements);
  void (*transposeBytes)(const uint8_t *from, int64_t fromStride, uint8_t *to, int64_t toStride,
                         int64_t rows, int64_t columns);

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
