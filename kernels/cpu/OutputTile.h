// The part of a matrix product that one thread computes.

#ifndef ZEROCC_KERNELS_CPU_OUTPUTTILE_H
#define ZEROCC_KERNELS_CPU_OUTPUTTILE_H

#include <cstdint>

namespace zerocc::kernels::cpu {

/// A rectangle of one problem's output.
struct OutputTile {
  int64_t problem, row, column, rows, columns;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_OUTPUTTILE_H
