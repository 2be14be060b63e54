// How the blocks of a grouped matmul share out its result, which the host cannot tell them.

#ifndef ZEROCC_KERNELS_CUDA_GROUPEDTILES_H
#define ZEROCC_KERNELS_CUDA_GROUPEDTILES_H

#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {

/// A block computes a square of the result. None spans two groups.
constexpr int kGroupedTile = 128;

/// The elements of an operand that a tile needs. `across` runs over the tile's rows for the left
/// operand, and over its columns for the right one.
struct Factor {
  const void *first;
  int64_t stride;
  int across, depth;
};

struct GroupedTile {
  Factor left, right;
  /// The index of its first element in the result and in the addend.
  int64_t result;
};

/// Whether the rows in which an operand is stored run along the depth of the product.
ZEROCC_PORTABLE bool leftRunsDeep(const GroupedMatmulArguments &args) { return !args.transposeLhs; }
ZEROCC_PORTABLE bool rightRunsDeep(const GroupedMatmulArguments &args) { return args.transposeRhs; }

ZEROCC_PORTABLE GroupStart *groupStarts(const GroupedMatmulArguments &args) {
  return static_cast<GroupStart *>(args.workspace.address);
}

ZEROCC_PORTABLE int64_t tileColumns(const GroupedMatmulArguments &args) {
  return ceilDiv(args.n, kGroupedTile);
}

/// The rows of the product of a group with `size` rows. An empty group has no product.
ZEROCC_PORTABLE int64_t productRows(const GroupedMatmulArguments &args, int64_t size) {
  return args.transposeLhs && size > 0 ? args.k : size;
}

ZEROCC_PORTABLE int64_t tileRows(const GroupedMatmulArguments &args, int64_t size) {
  return ceilDiv(productRows(args, size), kGroupedTile);
}

/// A block for each tile that there can be, up to a bound. Beyond that, blocks loop.
inline int64_t groupedBlocks(const GroupedMatmulArguments &args) {
  int64_t mostRows = args.transposeLhs ? args.groups * tileRows(args, args.rows)
                                       : args.rows / kGroupedTile + args.groups;
  return std::min(mostRows * tileColumns(args), kMaxStreamingBlocks);
}

ZEROCC_DEVICE int64_t tileCount(const GroupedMatmulArguments &args) {
  return groupStarts(args)[args.groups].tileRow * tileColumns(args);
}

/// The tile of a group's result that starts at `top` and `left`.
ZEROCC_DEVICE GroupedTile tileAt(const GroupedMatmulArguments &args, int64_t group, int64_t top,
                                 int64_t left) {
  int64_t first = groupStarts(args)[group].row, size = groupStarts(args)[group + 1].row - first;
  int64_t matrix = group * args.k * args.n;

  int64_t height = productRows(args, size), depth = args.transposeLhs ? size : args.k;
  auto factor = [&](const void *data, int64_t index, int64_t stride, int64_t across) {
    return Factor{elementAt(data, args.inputType, index), stride,
                  static_cast<int>(lesserOf<int64_t>(across, kGroupedTile)),
                  static_cast<int>(depth)};
  };

  if (args.transposeLhs)
    return {factor(args.lhs, first * args.k + top, args.k, height - top),
            factor(args.rhs, first * args.n + left, args.n, args.n - left),
            matrix + top * args.n + left};
  return {factor(args.lhs, (first + top) * args.k, args.k, height - top),
          args.transposeRhs ? factor(args.rhs, matrix + left * args.k, args.k, args.n - left)
                            : factor(args.rhs, matrix + left, args.n, args.n - left),
          (first + top) * args.n + left};
}

/// `index` is below `tileCount`. The whole warp must make the same call.
ZEROCC_DEVICE GroupedTile findTile(const GroupedMatmulArguments &args, int64_t index) {
  const GroupStart *starts = groupStarts(args);
  int64_t columns = tileColumns(args);

  // Unlike those of a binary search, these loads do not wait for each other.
  int earlier = 0;
  for (int64_t group = laneIndex(); group < args.groups; group += kWarpThreads)
    earlier += starts[group + 1].tileRow * columns <= index ? 1 : 0;
  int group = sumOverLanes<kWarpThreads>(earlier);

  // Tiles that run together lie in a band, and so share both operands in the L2 cache.
  constexpr int64_t kBandRows = 8;
  int64_t inGroup = index - starts[group].tileRow * columns;
  int64_t bandTop = inGroup / (kBandRows * columns) * kBandRows;
  auto inBand = static_cast<int>(inGroup - bandTop * columns);
  auto bandRows = static_cast<int>(
      lesserOf(kBandRows, starts[group + 1].tileRow - starts[group].tileRow - bandTop));

  return tileAt(args, group, (bandTop + inBand % bandRows) * kGroupedTile,
                int64_t{inBand / bandRows} * kGroupedTile);
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_GROUPEDTILES_H
