// What every grouped matmul starts with, and the products of float32 operands.

#include "kernels/cuda/GroupedTiles.h"

#include <cmath>

namespace zerocc::kernels::cuda {
namespace {

/// One warp. The sizes are data, so they may be anything; later kernels read only the starts.
struct FindStarts {
  GroupedMatmulArguments args;

  ZEROCC_DEVICE void run() const {
    GroupStart *starts = groupStarts(args), done = {};
    if (laneIndex() == 0)
      starts[0] = done;

    for (int64_t first = 0; first < args.groups; first += kWarpThreads) {
      int64_t group = first + laneIndex();
      int64_t asked = group < args.groups && args.sizes[group] > 0 ? args.sizes[group] : 0;
      int64_t askedEnd = done.row + sumUpToLane(asked);

      GroupStart end = {.row = lesserOf(askedEnd, args.rows)};
      int64_t size = end.row - lesserOf(askedEnd - asked, args.rows);
      end.tileRow = done.tileRow + sumUpToLane(tileRows(args, size));
      if (group < args.groups)
        starts[group + 1] = end;

      done = {shuffle(end.row, kWarpThreads - 1), shuffle(end.tileRow, kWarpThreads - 1)};
    }
  }
};

/// Rows in no group, and the matrices of empty groups, get the addend or zeros.
struct WriteWithoutProduct {
  GroupedMatmulArguments args;

  ZEROCC_DEVICE void run() const {
    const GroupStart *starts = groupStarts(args);
    if (!args.transposeLhs) {
      write(starts[args.groups].row * args.n, args.rows * args.n);
      return;
    }

    // Each lane looks at one group, since most often none is empty.
    int64_t elements = args.k * args.n;
    for (int64_t first = 0; first < args.groups; first += kWarpThreads) {
      int64_t own = first + laneIndex();
      uint32_t empty = ballot(own < args.groups && starts[own].row == starts[own + 1].row);
      for (; empty != 0; empty &= empty - 1) {
        int64_t group = first + lowestBit(empty);
        write(group * elements, (group + 1) * elements);
      }
    }
  }

  ZEROCC_DEVICE void write(int64_t begin, int64_t end) const {
    constexpr int n = kWideElements;
    for (int64_t at = begin + gridThread() * n; at < end; at += gridThreads() * n)
      storeFloats(args.result, args.outputType, at, end - at,
                  loadFloats<n>(args.addend, args.outputType, at, end - at));
  }
};

/// A group's whole product starts where its first tile does.
struct FillTable {
  GroupedMatmulArguments args;
  CutlassTable table;

  ZEROCC_DEVICE void run() const {
    const GroupStart *starts = groupStarts(args);
    for (int64_t group = gridThread(); group < args.groups; group += gridThreads()) {
      GroupedTile tile = tileAt(args, group, 0, 0);
      table.left[group] = tile.left.first;
      table.leftStrides[group] = tile.left.stride;
      table.right[group] = tile.right.first;
      table.rightStrides[group] = tile.right.stride;

      table.results[group] = elementAt(args.result, args.outputType, tile.result);
      table.addends[group] =
          args.addend ? elementAt(args.addend, args.outputType, tile.result) : nullptr;
      table.resultStrides[group] = args.n;

      // An empty group gets no rows, and so no tile: a tensor map cannot have a depth of 0.
      int64_t size = starts[group + 1].row - starts[group].row;
      table.shapes[group] = {static_cast<int32_t>(productRows(args, size)),
                             static_cast<int32_t>(args.n), tile.left.depth};
    }
  }
};

/// A thread has four squares of 4 x 4, one in each quarter of the tile.
struct FloatProducts {
  static constexpr int kDepth = 16, kSquare = 4, kQuarter = kGroupedTile / 2;
  static constexpr int kThreadsAcross = kQuarter / kSquare, kOwned = 2 * kSquare;
  using Sums = Floats<kSquare>[kOwned][2];

  /// The padding spreads the stores of an operand that runs deep over the banks.
  using Slab = Floats<kSquare>[kDepth][kGroupedTile / kSquare + 1];
  struct Shared {
    Slab left, right;
  };

  GroupedMatmulArguments args;

  ZEROCC_DEVICE void run() const {
    Shared &shared = sharedAs<Shared>();
    for (int64_t index = blockIndex(); index < tileCount(args); index += blockCount()) {
      GroupedTile tile = findTile(args, index);
      bool isInside = ownedRow(0) < tile.left.across && ownedColumn(0) < tile.right.across;

      Sums sums = {};
      for (int start = 0; start < tile.left.depth; start += kDepth) {
        load(shared.left, tile.left, leftRunsDeep(args), start);
        load(shared.right, tile.right, rightRunsDeep(args), start);
        syncBlock();
        if (isInside)
          multiply(sums, shared);
        syncBlock();
      }
      store(sums, tile);
    }
  }

  ZEROCC_DEVICE static int ownedRow(int i) {
    return i / kSquare * kQuarter + threadIndex() / kThreadsAcross * kSquare + i % kSquare;
  }

  ZEROCC_DEVICE static int ownedColumn(int half) {
    return half * kQuarter + threadIndex() % kThreadsAcross * kSquare;
  }

  /// Neighbouring threads read neighbouring memory. What the factor lacks becomes zero.
  ZEROCC_DEVICE static void load(Slab &slab, const Factor &factor, bool runsDeep, int start) {
    ZEROCC_UNROLL
    for (int first = 0; first < kDepth * kGroupedTile; first += kBlockThreads) {
      int slot = first + threadIndex();
      int across = runsDeep ? slot / kDepth : slot % kGroupedTile;
      int step = runsDeep ? slot % kDepth : slot / kGroupedTile, depth = start + step;

      int64_t index = runsDeep ? across * factor.stride + depth : depth * factor.stride + across;
      bool exists = across < factor.across && depth < factor.depth;
      slab[step][across / kSquare].at[across % kSquare] =
          exists ? static_cast<const float *>(factor.first)[index] : 0;
    }
  }

  ZEROCC_DEVICE static void multiply(Sums &sums, const Shared &shared) {
    ZEROCC_UNROLL
    for (int step = 0; step < kDepth; ++step) {
      Floats<kSquare> left[2], right[2];
      ZEROCC_UNROLL
      for (int half = 0; half < 2; ++half) {
        left[half] = shared.left[step][ownedRow(half * kSquare) / kSquare];
        right[half] = shared.right[step][ownedColumn(half) / kSquare];
      }

      ZEROCC_UNROLL
      for (int i = 0; i < kOwned; ++i) {
        ZEROCC_UNROLL
        for (int j = 0; j < kOwned; ++j) {
          float &sum = sums[i][j / kSquare].at[j % kSquare];
          sum = fmaf(left[i / kSquare].at[i % kSquare], right[j / kSquare].at[j % kSquare], sum);
        }
      }
    }
  }

  ZEROCC_DEVICE void store(Sums &sums, const GroupedTile &tile) const {
    ZEROCC_UNROLL
    for (int i = 0; i < kOwned; ++i) {
      ZEROCC_UNROLL
      for (int half = 0; half < 2; ++half) {
        int64_t at = tile.result + ownedRow(i) * args.n + ownedColumn(half);
        int available = ownedRow(i) < tile.left.across ? tile.right.across - ownedColumn(half) : 0;
        addTo(sums[i][half], loadFloats<kSquare>(args.addend, FloatType::F32, at, available));
        storeFloats(args.result, FloatType::F32, at, available, sums[i][half]);
      }
    }
  }
};

} // namespace

Launches launchesBeforeProducts(const GroupedMatmulArguments &args) {
  Launches launches = {launchOf(FindStarts{args}, 1, kWarpThreads)};
  if (args.addend != args.result && (args.transposeLhs || !args.skipsRest)) {
    int64_t elements = (args.transposeLhs ? args.k : args.rows) * args.n;
    launches.push_back(
        launchOf(WriteWithoutProduct{args}, streamingBlocks(elements, kWideElements)));
  }
  return launches;
}

KernelLaunch tableForCutlass(const GroupedMatmulArguments &args) {
  return launchOf(FillTable{args, CutlassTable(args)}, streamingBlocks(args.groups, 1));
}

Launches launchesFor(const GroupedMatmulArguments &args) {
  Launches launches = launchesBeforeProducts(args);
  launches.push_back(args.inputType == FloatType::F32
                         ? launchOf(FloatProducts{args}, groupedBlocks(args))
                         : tensorCoreProducts(args));
  return launches;
}

} // namespace zerocc::kernels::cuda
