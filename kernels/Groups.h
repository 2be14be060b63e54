// The arguments of the grouped matmul, and what its kernels need on a GPU. The compiler plans by
// that, so this file uses nothing of CUDA's.

#ifndef ZEROCC_KERNELS_GROUPS_H
#define ZEROCC_KERNELS_GROUPS_H

#include "kernels/Arguments.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace zerocc::kernels {

/// `lhs` is rows x k, each matrix of the stack is k x n, and the other rows are n wide.
struct GroupedMatmulArguments {
  const void *lhs, *rhs, *addend;
  const int32_t *sizes;
  void *result;
  int64_t groups, rows, k, n;
  bool transposeLhs, transposeRhs;
  FloatType inputType, outputType;
  /// Whether a GPU must use zerocc's own kernels.
  bool tiled;
  Scratch workspace;
  /// Whether the result's rows that are in no group may be left as they are.
  bool skipsRest = false;
};

/// The rows of a group that starts at row `first`. The sizes are data, so they may be anything.
inline int64_t groupSize(const GroupedMatmulArguments &args, int64_t group, int64_t first) {
  return std::clamp<int64_t>(args.sizes[group], 0, args.rows - first);
}

namespace cuda {

/// The kernels count rows and columns, and sums of two of them, in 32 bits.
constexpr int64_t kMaxGroupedSide = int64_t{1} << 30;

/// A group's first row, and the first of its rows of tiles. The workspace starts with one for each
/// group, and one for their end.
struct GroupStart {
  int64_t row, tileRow;
};

inline int64_t groupStartsBytes(const GroupedMatmulArguments &args) {
  return (args.groups + 1) * int64_t{sizeof(GroupStart)};
}

/// Why CUTLASS is not to take the problem; empty if it is. `architecture` is 90 for sm_90.
inline std::string_view whyNotCutlass(const GroupedMatmulArguments &args, int architecture,
                                      bool reproducible) {
  if (args.inputType != FloatType::BF16)
    return "CUTLASS's grouped matmul is built only for bf16";
  if (args.outputType != FloatType::BF16 && !args.transposeLhs)
    return "CUTLASS's grouped matmul is built to give float32 only for a stack";
  if (args.k % 8 != 0 || args.n % 8 != 0)
    return "CUTLASS's grouped matmul needs widths that 8 divides";
  if (args.k < 128 || args.n < 128)
    return "the experts' matrices are smaller than CUTLASS's tiles";
  if (architecture != 90)
    return "CUTLASS's grouped matmul is built only for sm_90";
  return reproducible ? "CUTLASS's grouped matmul is not relied on to be reproducible" : "";
}

/// Five tensor maps of 128 bytes for each multiprocessor, with room for 200 of those.
constexpr int64_t kCutlassDescriptorBytes = int64_t{128} << 10;

/// What CUTLASS reads about the groups, with an entry for each. It follows their starts.
struct CutlassTable {
  struct Shape {
    int32_t m, n, k;
  };

  /// What the workspace has no room for is null.
  explicit CutlassTable(const GroupedMatmulArguments &args) {
    auto *workspace = static_cast<std::byte *>(args.workspace.address);
    auto take = [&]<typename T>(T *&array, int64_t bytes) {
      end = (end + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
      if (workspace && end + bytes <= args.workspace.bytes)
        array = reinterpret_cast<T *>(workspace + end);
      end += bytes;
    };
    auto takeEntries = [&]<typename T>(T *&array) { take(array, args.groups * sizeof(T)); };

    end = groupStartsBytes(args);
    takeEntries(shapes);
    takeEntries(left);
    takeEntries(right);
    takeEntries(addends);
    takeEntries(results);
    takeEntries(leftStrides);
    takeEntries(rightStrides);
    takeEntries(resultStrides);
    take(descriptors, kCutlassDescriptorBytes);
  }

  Shape *shapes = nullptr;
  const void **left = nullptr, **right = nullptr, **addends = nullptr;
  void **results = nullptr;
  int64_t *leftStrides = nullptr, *rightStrides = nullptr, *resultStrides = nullptr;
  std::byte *descriptors = nullptr;

  /// In bytes from the start of the workspace.
  int64_t end = 0;
};

inline bool suitsCutlassOnSomeGpu(const GroupedMatmulArguments &args) {
  return !args.tiled && whyNotCutlass(args, 90, /*reproducible=*/false).empty();
}

inline int64_t groupedWorkspaceBytes(const GroupedMatmulArguments &args) {
  return suitsCutlassOnSomeGpu(args) ? CutlassTable(args).end : groupStartsBytes(args);
}

} // namespace cuda
} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_GROUPS_H
