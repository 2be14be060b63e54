// The arguments of the grouped matmul, the same for the CPU and for CUDA.

#ifndef ZEROCC_KERNELS_GROUPS_H
#define ZEROCC_KERNELS_GROUPS_H

#include "kernels/Arguments.h"

namespace zerocc::kernels {

/// `lhs` is rows x k, each matrix of the stack is k x n, and the other rows are n wide.
struct GroupedMatmulArguments {
  const void *lhs, *rhs, *addend;
  const int32_t *sizes;
  void *result;
  int64_t groups, rows, k, n;
  bool transposeLhs, transposeRhs;
  FloatType inputType, outputType;
  Scratch workspace;
};

namespace cuda {

/// The kernels count rows and columns, and sums of two of them, in 32 bits.
constexpr int64_t kMaxGroupedSide = int64_t{1} << 30;

/// A group's first row, and the first of its rows of tiles. The workspace starts with one for each
/// group, and one for their end.
struct GroupStart {
  int64_t row, tileRow;
};

inline int64_t groupedWorkspaceBytes(const GroupedMatmulArguments &args) {
  return (args.groups + 1) * int64_t{sizeof(GroupStart)};
}

} // namespace cuda
} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_GROUPS_H
