// Products of bf16 matrices with AVX-512's dot product. It differs from oneDNN's in two ways that
// matter in training, where each weight is read once from main memory: the next part of `b` is
// fetched while this one is multiplied, and results are rounded straight out of the registers.

#ifndef ZEROCC_KERNELS_CPU_BF16MATMUL_H
#define ZEROCC_KERNELS_CPU_BF16MATMUL_H

#include "kernels/Arguments.h"
#include "kernels/cpu/OutputTile.h"

#include <cstddef>

namespace zerocc::kernels::cpu::avx512bf16 {

/// Tiles are best cut at multiples of these.
constexpr int64_t kStripRows = 48, kPanelColumns = 64;
/// A longer sum is made in parts, and keeps its whole tile in scratch between them.
constexpr int64_t kMaxDepth = 1536;

size_t scratchBytes(const MatmulArguments &args, int64_t rows, int64_t columns);

/// No bit of the result depends on how the output is cut.
void multiplyTile(const MatmulArguments &args, OutputTile tile, void *scratch);

} // namespace zerocc::kernels::cpu::avx512bf16

#endif // ZEROCC_KERNELS_CPU_BF16MATMUL_H
