// Products and transposes of float32 tiles that are in the nearest caches.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_TILES_H
#define ZEROCC_KERNELS_CPU_VECTOR_TILES_H

#include "kernels/cpu/Arithmetic.h"
#include "kernels/cpu/vector/Vector.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// Twelve sums, two vectors of the right operand and a broadcast fit in sixteen registers.
constexpr int64_t kBlockRows = 6, kBlockColumns = 2 * kLanes;

/// A row-major tile whose stride is a multiple of kBlockColumns.
struct Tile {
  float *data;
  int64_t stride;

  float *row(int64_t index) const { return data + index * stride; }
};

/// A left operand is read one element at a time, so it may lie either way round.
struct LeftOperand {
  const float *data;
  int64_t rowStride, depthStride;
};

inline LeftOperand plain(Tile tile) { return {tile.data, tile.stride, 1}; }
inline LeftOperand transposed(Tile tile) { return {tile.data, 1, tile.stride}; }

enum class Into : bool { Replace, Add };

template <auto MultiplyAdd, int64_t Rows, int64_t Vectors>
ZEROCC_INLINE void multiplyBlock(Into mode, Tile out, LeftOperand left, Tile right, int64_t depth) {
  Floats sums[Rows][Vectors];
#pragma unroll
  for (int64_t row = 0; row < Rows; ++row)
    for (int64_t part = 0; part < Vectors; ++part)
      sums[row][part] = mode == Into::Add ? load(out.row(row) + part * kLanes) : 0;
#pragma unroll 2
  for (int64_t inner = 0; inner < depth; ++inner) {
#pragma unroll
    for (int64_t row = 0; row < Rows; ++row) {
      Floats factor = left.data[row * left.rowStride + inner * left.depthStride];
      for (int64_t part = 0; part < Vectors; ++part)
        sums[row][part] =
            MultiplyAdd(factor, load(right.row(inner) + part * kLanes), sums[row][part]);
    }
  }
#pragma unroll
  for (int64_t row = 0; row < Rows; ++row)
    for (int64_t part = 0; part < Vectors; ++part)
      store(out.row(row) + part * kLanes, sums[row][part]);
}

/// out[rows, columns] = left[rows, depth] * right[depth, columns], with the columns rounded up to
/// whole blocks.
template <auto MultiplyAdd, int64_t Rows = kBlockRows>
[[gnu::noinline]] void multiplyTiles(Into mode, Tile out, LeftOperand left, Tile right,
                                     int64_t rows, int64_t columns, int64_t depth) {
  for (; rows >= Rows; rows -= Rows) {
    int64_t column = 0;
    // AVX-512 has registers for two blocks, and needs them to hide the latency of its additions.
    for (; kLanes == 16 && column + kBlockColumns < columns; column += 2 * kBlockColumns)
      multiplyBlock<MultiplyAdd, Rows, 4>(mode, {out.data + column, out.stride}, left,
                                          {right.data + column, right.stride}, depth);
    for (; column < columns; column += kBlockColumns)
      multiplyBlock<MultiplyAdd, Rows, 2>(mode, {out.data + column, out.stride}, left,
                                          {right.data + column, right.stride}, depth);
    out.data = out.row(Rows);
    left.data += Rows * left.rowStride;
  }
  if constexpr (Rows > 1)
    if (rows > 0)
      multiplyTiles<MultiplyAdd, Rows - 1>(mode, out, left, right, rows, columns, depth);
}

/// Room for a copy of each operand of a product, at half its size.
struct PackingSpace {
  float *left, *right;
};

/// Multiplies tiles as they are. Bf16Tiles.h has the alternative.
struct FloatProducts {
  static constexpr bool kRounds = false;

  static void multiply(Into mode, Tile out, LeftOperand left, Tile right, int64_t rows,
                       int64_t columns, int64_t depth, PackingSpace) {
    multiplyTiles<multiplyAdd>(mode, out, left, right, rows, columns, depth);
  }
};

/// Transposes `rows` by `columns` elements, both rounded up to fours.
inline void transpose(Tile to, Tile from, int64_t rows, int64_t columns) {
  using Four = float __attribute__((ext_vector_type(4)));
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      Four lines[4];
      for (int line = 0; line < 4; ++line)
        __builtin_memcpy(&lines[line], from.row(row + line) + column, sizeof(Four));
      // Interleaving the upper half with the lower one, twice, is a transpose.
      for (int round = 0; round < 2; ++round) {
        auto [a, b, c, d] = lines;
        lines[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
        lines[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
        lines[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
        lines[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
      }
      for (int line = 0; line < 4; ++line)
        __builtin_memcpy(to.row(column + line) + row, &lines[line], sizeof(Four));
    }
  }
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_TILES_H
