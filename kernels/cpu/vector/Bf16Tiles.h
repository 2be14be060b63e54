// Products of float32 tiles in bf16. The dot product takes two neighbours along the summed axis in
// each 32-bit lane, so packed operands are tiles of half the depth, with pairs in place of floats.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_BF16TILES_H
#define ZEROCC_KERNELS_CPU_VECTOR_BF16TILES_H

#include "kernels/cpu/vector/Tiles.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// to[r][c] = (from[2r][c], from[2r + 1][c]), in whole blocks of columns. An odd row out is paired
/// with zeros.
inline Tile pairDown(float *to, const float *from, int64_t stride, int64_t rows, int64_t columns) {
  Tile pairs = {to, roundUp(columns, kBlockColumns)};
  for (int64_t row = 0; row < rows; row += 2) {
    for (int64_t column = 0; column < pairs.stride; column += kLanes) {
      const float *even = from + row * stride + column;
      Bits pair = __builtin_convertvector(narrowToBf16(load(even)), Bits);
      if (row + 1 < rows)
        pair |= __builtin_convertvector(narrowToBf16(load(even + stride)), Bits) << 16;
      store(pairs.row(row / 2) + column, __builtin_bit_cast(Floats, pair));
    }
  }
  return pairs;
}

/// to[r][c] = (from[r][2c], from[r][2c + 1]). An odd column out is paired with zeros.
inline Tile pairAcross(float *to, const float *from, int64_t stride, int64_t rows,
                       int64_t columns) {
  Tile pairs = {to, roundUp(columns, kLanes) / 2};
  for (int64_t row = 0; row < rows; ++row)
    forEachVector(0, columns, [=](int64_t column, int64_t count) {
      storeAs(pairs.row(row), FloatType::BF16, column, load(from + row * stride + column, count));
    });
  return pairs;
}

/// As FloatProducts, but it rounds both operands. `DotPairs(a, b, sums)` adds two products to each
/// sum.
template <auto DotPairs>
struct Bf16Products {
  static constexpr bool kRounds = true;

  static void multiply(Into mode, Tile out, LeftOperand left, Tile right, int64_t rows,
                       int64_t columns, int64_t depth, PackingSpace space) {
    if (left.depthStride == 1)
      left = plain(pairAcross(space.left, left.data, left.rowStride, rows, depth));
    else
      left = transposed(pairDown(space.left, left.data, left.depthStride, depth, rows));
    right = pairDown(space.right, right.data, right.stride, depth, columns);

    multiplyTiles<DotPairs>(mode, out, left, right, rows, columns, divideUp(depth, 2));
  }
};

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_BF16TILES_H
