// Packs matrices of any type into narrow float32 panels, for AVX2's matmul.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_FLOATPANELS_H
#define ZEROCC_KERNELS_CPU_VECTOR_FLOATPANELS_H

#include "kernels/cpu/Arithmetic.h"
#include "kernels/cpu/vector/Streams.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

static_assert(kLanes == 8);

/// Into the second-level cache.
ZEROCC_INLINE void prefetchFar(const void *address) { __builtin_prefetch(address, 0, 2); }

inline Panel partOf(Panel whole, int64_t row, int64_t column, int64_t mostRows,
                    int64_t mostColumns) {
  return {elementAt(whole.data, whole.type, row * whole.stride + column), whole.type, whole.stride,
          std::min(mostRows, whole.rows - row), std::min(mostColumns, whole.columns - column)};
}

/// Zero beyond the edges.
[[gnu::noinline]] inline Floats loadAtEdge(const Panel &from, int64_t row, int64_t column) {
  if (row >= from.rows || column >= from.columns)
    return 0;
  return loadAs(from.data, from.type, row * from.stride + column,
                std::min(kLanes, from.columns - column));
}

/// to[c / Width][r][c % Width] = from[r][c], with the panels `panelFloats` apart. It writes whole
/// vectors, so each panel needs room for one more.
template <int64_t Width>
void packRows(const Panel from, float *to, int64_t panelFloats) {
  // A few rows at a time: they may be a vocabulary apart, and the panels a page.
  constexpr int64_t kGroup = 8, kRead = roundUp(Width, kLanes);
  for (int64_t first = 0; first < from.rows; first += kGroup) {
    int64_t end = std::min(first + kGroup, from.rows), column = 0;
    float *panel = to;
    for (; column + kRead <= from.columns; column += Width, panel += panelFloats)
      for (int64_t row = first; row < end; ++row) {
        prefetchFar(elementAt(from.data, from.type, (row + kGroup) * from.stride + column));
        for (int64_t lane = 0; lane < Width; lane += kLanes)
          store(panel + row * Width + lane,
                loadAs(from.data, from.type, row * from.stride + column + lane));
      }

    for (; column < from.columns; column += Width, panel += panelFloats)
      for (int64_t row = first; row < end; ++row)
        for (int64_t lane = 0; lane < Width; lane += kLanes)
          store(panel + row * Width + lane, loadAtEdge(from, row, column + lane));
  }
}

/// Stores the transpose of eight lines.
ZEROCC_INLINE void storeTransposed(Floats (&lines)[kLanes], float *to, int64_t stride) {
  // Halves change places first, which costs nothing where the lines are still to be loaded.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    Floats four[4];
#pragma unroll
    for (int line = 0; line < 4; ++line) {
      Floats a = lines[line], b = lines[line + 4];
      four[line] = half ? __builtin_shufflevector(a, b, 4, 5, 6, 7, 12, 13, 14, 15)
                        : __builtin_shufflevector(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
    }

#pragma unroll
    for (int round = 0; round < 2; ++round) {
      auto [a, b, c, d] = four;
      four[0] = __builtin_shufflevector(a, c, 0, 8, 1, 9, 4, 12, 5, 13);
      four[1] = __builtin_shufflevector(a, c, 2, 10, 3, 11, 6, 14, 7, 15);
      four[2] = __builtin_shufflevector(b, d, 0, 8, 1, 9, 4, 12, 5, 13);
      four[3] = __builtin_shufflevector(b, d, 2, 10, 3, 11, 6, 14, 7, 15);
    }

#pragma unroll
    for (int line = 0; line < 4; ++line)
      store(to + (4 * half + line) * stride, four[line]);
  }
}

/// to[r / Width][c][r % Width] = from[r][c]. It writes whole squares of vectors.
template <int64_t Width>
void packColumns(const Panel from, float *to, int64_t panelFloats) {
  for (int64_t row = 0; row < from.rows; row += kLanes) {
    float *panel = to + row / Width * panelFloats + row % Width;
    int64_t column = 0;
    Floats lines[kLanes];
    for (; row + kLanes <= from.rows && column + kLanes <= from.columns; column += kLanes) {
#pragma unroll
      for (int64_t line = 0; line < kLanes; ++line)
        lines[line] = loadAs(from.data, from.type, (row + line) * from.stride + column);
      storeTransposed(lines, panel + column * Width, Width);
    }

    for (; column < from.columns; column += kLanes) {
#pragma unroll
      for (int64_t line = 0; line < kLanes; ++line)
        lines[line] = loadAtEdge(from, row + line, column);
      storeTransposed(lines, panel + column * Width, Width);
    }
  }
}

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_FLOATPANELS_H
