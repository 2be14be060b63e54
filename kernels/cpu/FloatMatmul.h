// Products in float32 with AVX2, of matrices of any type. As in Bf16Matmul.h, the next part of `b`
// is fetched while this one is multiplied, and results are finished straight out of the registers.

#ifndef ZEROCC_KERNELS_CPU_FLOATMATMUL_H
#define ZEROCC_KERNELS_CPU_FLOATMATMUL_H

#include "kernels/Arguments.h"
#include "kernels/cpu/OutputTile.h"

#include <cstddef>

namespace zerocc::kernels::cpu::avx2 {

/// Tiles are best cut at multiples of this.
constexpr int64_t kPanelColumns = 16;
/// A longer sum is made in parts, and keeps its whole tile in scratch between them.
constexpr int64_t kMaxDepth = 576;
/// A product with a shorter side does not repay the packing, and oneDNN is faster.
constexpr int64_t kMinSide = 64;

size_t scratchBytes(const MatmulArguments &args, int64_t rows, int64_t columns);

/// No bit of the result depends on how the output is cut.
void multiplyTile(const MatmulArguments &args, OutputTile tile, void *scratch);

} // namespace zerocc::kernels::cpu::avx2

#endif // ZEROCC_KERNELS_CPU_FLOATMATMUL_H
