// The products of a grouped matmul of 16-bit operands, on tensor cores.
//
// Each of a block's four warps owns a quarter of the tile. The operands pass through shared memory
// in slabs of 32 along the depth, and three slabs are on their way while one is multiplied.

#include "kernels/cuda/GroupedTiles.h"

namespace zerocc::kernels::cuda {
namespace {

constexpr int kThreads = 4 * kWarpThreads, kQuarter = kGroupedTile / 2;
constexpr int kDepth = 32, kStages = 4;

/// The side of what `loadPieces` loads, and how many of those lie across a quarter.
constexpr int kSquare = 16, kSquares = kQuarter / kSquare;

/// A row of a piece of 8 x 8, and the most that one thread copies at once.
using Chunk = Vector<uint32_t, 4>;

ZEROCC_DEVICE int warpTop() { return threadIndex() / kWarpThreads / 2 * kQuarter; }
ZEROCC_DEVICE int warpLeft() { return threadIndex() / kWarpThreads % 2 * kQuarter; }

/// `kDepth` of a factor, laid out as in global memory and padded with zeros.
template <bool RunsDeep>
class Slab {
public:
  /// It is there once the copies have been awaited, and after a barrier.
  ZEROCC_DEVICE void startLoad(const Factor &factor, int start) {
    const auto *first = static_cast<const uint16_t *>(factor.first);
    const uint16_t *corner = first + (RunsDeep ? start : start * factor.stride);
    int rows = RunsDeep ? factor.across : factor.depth - start;
    int columns = RunsDeep ? factor.depth - start : factor.across;

    if (factor.stride % kWideElements != 0 ||
        reinterpret_cast<uintptr_t>(first) % sizeof(Chunk) != 0) {
      loadElements(corner, factor.stride, rows, columns);
      return;
    }

    constexpr int kRowsAtOnce = kThreads / kChunks;
    int row = threadIndex() / kChunks, chunk = threadIndex() % kChunks;
    int rowsLeft = chunk * kWideElements < columns ? rows - row : 0;
    const uint16_t *source = corner + row * factor.stride + chunk * kWideElements;

    ZEROCC_UNROLL
    for (int below = 0; below < kRows; below += kRowsAtOnce) {
      bool exists = below < rowsLeft;
      startCopy<sizeof(Chunk)>(&chunks[place(row, chunk) + below * kChunks],
                               exists ? source : first, exists);
      source += kRowsAtOnce * factor.stride;
    }
  }

  /// The 16 x 16 elements from `across` and `depth`, with pieces whose rows run along the depth.
  /// They are numbered along the depth first, or else across first.
  ZEROCC_DEVICE void loadSquare(uint32_t (&pieces)[4], int across, int depth,
                                bool depthFirst) const {
    int line = laneIndex() % 8, piece = laneIndex() / 8;
    int pieceAcross = depthFirst ? piece / 2 : piece % 2;
    int pieceDeep = depthFirst ? piece % 2 : piece / 2;

    // Moving by whole squares of rows keeps the order of a row's chunks.
    int index = RunsDeep ? place(8 * pieceAcross + line, depth / 8 + pieceDeep) + across * kChunks
                         : place(8 * pieceDeep + line, across / 8 + pieceAcross) + depth * kChunks;
    loadPieces(pieces, &chunks[index], /*transposed=*/!RunsDeep);
  }

private:
  static constexpr int kRows = RunsDeep ? kGroupedTile : kDepth;
  static constexpr int kChunks = (RunsDeep ? kDepth : kGroupedTile) / kWideElements;

  /// Rows have their chunks in different orders, so that those of a piece lie in different banks.
  /// Two short rows fill the banks once.
  ZEROCC_DEVICE static int place(int row, int chunk) {
    return row * kChunks + (chunk ^ (RunsDeep ? row >> 1 & 3 : row & 7));
  }

  /// The slow way, for rows that are not aligned.
  ZEROCC_DEVICE void loadElements(const uint16_t *corner, int64_t stride, int rows, int columns) {
    constexpr int kWords = 4 * kChunks;
    ZEROCC_NO_UNROLL
    for (int slot = threadIndex(); slot < kRows * kWords; slot += kThreads) {
      int row = slot / kWords, word = slot % kWords;
      int available = row < rows ? columns - 2 * word : 0;

      uint32_t low = available > 0 ? corner[row * stride + 2 * word] : 0;
      uint32_t high = available > 1 ? corner[row * stride + 2 * word + 1] : 0;
      chunks[place(row, word / 4)].at[word % 4] = low | high << 16;
    }
  }

  Chunk chunks[kRows * kChunks];
};

/// A lane's values of its warp's quarter. Each four are one result of `multiplyAdd`.
using Sums = float[kSquares][2 * kSquares][4];

/// The sums pass through shared memory, so that neighbouring threads write neighbouring memory.
class StagedResult {
public:
  ZEROCC_DEVICE void put(const Sums &sums) {
    ZEROCC_UNROLL
    for (int i = 0; i < 2 * kSquares; ++i) {
      ZEROCC_UNROLL
      for (int j = 0; j < 2 * kSquares; ++j) {
        float *vector = at(warpTop() + 8 * i + laneIndex() / 4, warpLeft() / kWideElements + j).at;
        vector[laneIndex() % 4 * 2] = sums[i / 2][j][i % 2 * 2];
        vector[laneIndex() % 4 * 2 + 1] = sums[i / 2][j][i % 2 * 2 + 1];
      }
    }
  }

  /// Adds the addend, and rounds once.
  ZEROCC_DEVICE void store(const GroupedMatmulArguments &args, const GroupedTile &tile) {
    constexpr int kRowsAtOnce = kThreads / kVectors, kTogether = 4;
    int vector = threadIndex() % kVectors, column = vector * kWideElements;

    ZEROCC_NO_UNROLL
    for (int top = threadIndex() / kVectors; top < tile.left.across;
         top += kTogether * kRowsAtOnce) {
      VectorAt places[kTogether];
      ZEROCC_UNROLL
      for (int i = 0, row = top; i < kTogether; ++i, row += kRowsAtOnce)
        places[i] = {tile.result + row * args.n + column,
                     row < tile.left.across ? tile.right.across - column : 0};

      Floats<kWideElements> values[kTogether] = {};
      if (args.addend)
        loadTogether(values, args.addend, args.outputType, places);

      ZEROCC_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        addTo(values[i], at(top + i * kRowsAtOnce, vector));
        storeFloats(args.result, args.outputType, places[i].index, places[i].available, values[i]);
      }
    }
  }

private:
  static constexpr int kVectors = kGroupedTile / kWideElements;

  /// The four rows that half a warp writes at once lie in different banks.
  ZEROCC_DEVICE Floats<kWideElements> &at(int row, int vector) {
    return vectors[row][vector ^ (row & 3)];
  }

  Floats<kWideElements> vectors[kGroupedTile][kVectors];
};

template <FloatType Type, bool LeftRunsDeep, bool RightRunsDeep>
struct MmaProducts {
  struct Stage {
    Slab<LeftRunsDeep> left;
    Slab<RightRunsDeep> right;
  };

  union Shared {
    Stage stages[kStages];
    StagedResult result;
  };

  GroupedMatmulArguments args;

  ZEROCC_DEVICE void run() const {
    Shared &shared = sharedAs<Shared>();
    for (int64_t index = blockIndex(); index < tileCount(args); index += blockCount()) {
      GroupedTile tile = findTile(args, index);
      Sums sums = {};
      sweep(sums, tile, shared.stages);
      syncBlock();

      shared.result.put(sums);
      syncBlock();
      shared.result.store(args, tile);
      syncBlock();
    }
  }

  /// No copy is under way when it returns.
  ZEROCC_DEVICE static void sweep(Sums &sums, const GroupedTile &tile, Stage (&stages)[kStages]) {
    int slabs = (tile.left.depth + kDepth - 1) / kDepth;
    bool isInside = warpTop() < tile.left.across && warpLeft() < tile.right.across;

    // The first turns only load. Every turn commits a batch, so that counting batches finds a slab.
    ZEROCC_NO_UNROLL
    for (int slab = 1 - kStages; slab < slabs; ++slab) {
      if (slab >= 0) {
        awaitBatchesButLast<kStages - 2>();
        syncBlock(); // also frees the stage of the slab before
      }

      if (int ahead = slab + kStages - 1; ahead < slabs) {
        stages[ahead % kStages].left.startLoad(tile.left, ahead * kDepth);
        stages[ahead % kStages].right.startLoad(tile.right, ahead * kDepth);
      }
      commitBatch();

      if (slab >= 0 && isInside)
        multiply(sums, stages[slab % kStages]);
    }
  }

  ZEROCC_DEVICE static void multiply(Sums &sums, const Stage &stage) {
    ZEROCC_UNROLL
    for (int depth = 0; depth < kDepth; depth += kSquare) {
      uint32_t left[kSquares][4], right[kSquares][4];
      ZEROCC_UNROLL
      for (int i = 0; i < kSquares; ++i) {
        stage.left.loadSquare(left[i], warpTop() + i * kSquare, depth, /*depthFirst=*/false);
        stage.right.loadSquare(right[i], warpLeft() + i * kSquare, depth, /*depthFirst=*/true);
      }

      ZEROCC_UNROLL
      for (int i = 0; i < kSquares; ++i) {
        ZEROCC_UNROLL
        for (int j = 0; j < kSquares; ++j) {
          multiplyAdd(Type, sums[i][2 * j], left[i], right[j][0], right[j][1]);
          multiplyAdd(Type, sums[i][2 * j + 1], left[i], right[j][2], right[j][3]);
        }
      }
    }
  }
};

template <FloatType Type>
KernelLaunch launchForType(const GroupedMatmulArguments &args) {
  int64_t blocks = groupedBlocks(args);
  if (!leftRunsDeep(args))
    return launchOf(MmaProducts<Type, false, false>{args}, blocks, kThreads);
  if (rightRunsDeep(args))
    return launchOf(MmaProducts<Type, true, true>{args}, blocks, kThreads);
  return launchOf(MmaProducts<Type, true, false>{args}, blocks, kThreads);
}

} // namespace

KernelLaunch tensorCoreProducts(const GroupedMatmulArguments &args) {
  return args.inputType == FloatType::BF16 ? launchForType<FloatType::BF16>(args)
                                           : launchForType<FloatType::F16>(args);
}

} // namespace zerocc::kernels::cuda
