// Tiles of 16-bit heads in shared memory, and the two products of them that attention needs.
//
// A block owns 64 positions, 16 for each warp. A warp's results are therefore strips of 16 rows,
// which stay in its registers.

#ifndef ZEROCC_KERNELS_CUDA_MMATILES_H
#define ZEROCC_KERNELS_CUDA_MMATILES_H

#include "kernels/cuda/AttentionRow.h"
#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {

constexpr int kMmaWarps = 4, kMmaThreads = kMmaWarps * kWarpThreads;
constexpr int kStripRows = 16, kOwnedRows = kMmaWarps * kStripRows;

/// A row of a piece of 8 x 8, and the most that one thread copies at once.
using Chunk = Vector<uint32_t, 4>;
constexpr int kChunkElements = 8;

ZEROCC_DEVICE int warpIndex() { return threadIndex() / kWarpThreads; }

/// A lane has values in two rows of a strip, `half` 0 and 1. This is such a row within the tile.
ZEROCC_DEVICE int ownedRow(int half) {
  return warpIndex() * kStripRows + 8 * half + laneIndex() / 4;
}

/// The lanes that share a row.
constexpr int kRowLanes = 4;

/// This lane's values of a warp's float32 matrix of 16 x `Columns`.
template <int Columns>
struct Strip {
  static constexpr int kValues = Columns / 2;

  float blocks[Columns / 8][4] = {}; // each is one result of `multiplyAdd`

  ZEROCC_DEVICE float &operator[](int i) { return blocks[i / 4][i % 4]; }
  ZEROCC_DEVICE float operator[](int i) const { return blocks[i / 4][i % 4]; }

  /// Where value `i` lies.
  ZEROCC_DEVICE static int half(int i) { return i / 2 % 2; }
  ZEROCC_DEVICE static int column(int i) { return i / 4 * 8 + i % 2 + laneIndex() % kRowLanes * 2; }

  ZEROCC_DEVICE void scaleRows(float upper, float lower) {
    ZEROCC_UNROLL
    for (int i = 0; i < kValues; ++i)
      (*this)[i] *= half(i) == 0 ? upper : lower;
  }
};

/// `Rows` positions of one head, padded with zeros to `Width`. The whole block loads or stores it.
template <int Rows, int Width>
class SharedTile {
public:
  /// Loads the 16 x 16 elements from `top` and `left`, both multiples of 16. The pieces are
  /// numbered downwards first, or else `across`.
  ZEROCC_DEVICE void loadSquare(uint32_t (&pieces)[4], int top, int left, bool across,
                                bool transposed) const {
    int line = laneIndex() % 8, piece = laneIndex() / 8, chunk = left >> 3;
    int down = across ? piece / 2 : piece % 2, right = across ? piece % 2 : piece / 2;

    // This is `at`, arranged so that all squares are at fixed distances from four addresses.
    const Chunk *inFirstSquares =
        &chunks[(8 * down + line) * kChunks + (line ^ right ^ (chunk & 7))];
    loadPieces(pieces, inFirstSquares + top * kChunks + (chunk & ~7), transposed);
  }

  /// The tile is there after `awaitCopies` and a barrier.
  ZEROCC_DEVICE void startLoad(const void *data, const HeadLayout &head, int first) {
    const auto *elements = static_cast<const uint16_t *>(data);
    if (!hasWholeChunks(data, head)) {
      loadElements(elements, head, first);
      return;
    }

    constexpr int kRowsAtOnce = kMmaThreads / kChunks;
    int row = threadIndex() / kChunks, chunk = threadIndex() % kChunks;
    int rowsLeft = chunk * kChunkElements < head.size ? head.length - first - row : 0;
    const uint16_t *source = elements + head.element(first + row, chunk * kChunkElements);

    ZEROCC_UNROLL
    for (int below = 0; below < Rows; below += kRowsAtOnce) {
      bool exists = below < rowsLeft;
      startCopy<sizeof(Chunk)>(&at(row + below, chunk), exists ? source : elements, exists);
      source += kRowsAtOnce * head.stride;
    }
  }

  /// Rounds each warp's strip, and writes it as the `slab`th part of the columns. It passes through
  /// this tile, so that neighbouring threads write neighbouring memory.
  template <int Columns>
  ZEROCC_DEVICE void store(FloatType type, const Strip<Columns> &strip, void *data,
                           const HeadLayout &head, int first, int slab = 0) {
    ZEROCC_UNROLL
    for (int i = 0; i < strip.kValues; i += 2)
      at(ownedRow(strip.half(i)), i / 4).at[laneIndex() % kRowLanes] =
          roundPair(type, strip[i], strip[i + 1]);
    syncBlock();

    constexpr int kStored = Columns / kChunkElements;
    auto *elements = static_cast<uint16_t *>(data);
    bool whole = hasWholeChunks(data, head);
    ZEROCC_NO_UNROLL
    for (int slot = threadIndex(); slot < Rows * kStored; slot += kMmaThreads) {
      int row = slot / kStored, column = slab * Columns + slot % kStored * kChunkElements;
      int available = head.available(first + row, column);
      if (available > 0)
        storeChunk(elements + head.element(first + row, column), at(row, slot % kStored), available,
                   whole);
    }
  }

private:
  static constexpr int kChunks = Width / kChunkElements;

  /// Each row has its chunks in another order, so that those of a piece lie in different banks.
  ZEROCC_DEVICE Chunk &at(int row, int chunk) {
    return chunks[row * kChunks + (chunk ^ (row & 7))];
  }

  ZEROCC_DEVICE static bool hasWholeChunks(const void *data, const HeadLayout &head) {
    return head.size % kChunkElements == 0 &&
           reinterpret_cast<uintptr_t>(data) % sizeof(Chunk) == 0;
  }

  /// The slow way, for heads that are not aligned.
  ZEROCC_DEVICE void loadElements(const uint16_t *elements, const HeadLayout &head, int first) {
    ZEROCC_NO_UNROLL
    for (int slot = threadIndex(); slot < Rows * Width / 2; slot += kMmaThreads) {
      int row = slot / (Width / 2), word = slot % (Width / 2);
      int available = head.available(first + row, 2 * word);
      int64_t index = head.element(first + row, 2 * word);

      uint32_t low = available > 0 ? elements[index] : 0;
      uint32_t high = available > 1 ? elements[index + 1] : 0;
      at(row, word / 4).at[word % 4] = low | high << 16;
    }
  }

  ZEROCC_DEVICE static void storeChunk(uint16_t *to, const Chunk &chunk, int available,
                                       bool whole) {
    if (whole) {
      *reinterpret_cast<Chunk *>(to) = chunk;
      return;
    }

    ZEROCC_NO_UNROLL
    for (int i = 0; i < kChunkElements && i < available; ++i)
      to[i] = static_cast<uint16_t>(chunk.at[i / 2] >> (i % 2 * 16));
  }

  Chunk chunks[Rows * kChunks];
};

/// This warp's rows of `owned`, times the transpose of `streamed`.
template <int Rows, int Width>
ZEROCC_DEVICE Strip<Rows> products(FloatType type, const SharedTile<kOwnedRows, Width> &owned,
                                   const SharedTile<Rows, Width> &streamed) {
  // Unrolled over a whole wide head, it would load further ahead than the registers allow.
  constexpr int kPart = Width <= 128 ? Width : 64;

  Strip<Rows> sums;
  ZEROCC_NO_UNROLL
  for (int part = 0; part < Width; part += kPart) {
    ZEROCC_UNROLL
    for (int column = 0; column < kPart; column += 16) {
      uint32_t left[4], right[4];
      owned.loadSquare(left, warpIndex() * kStripRows, part + column, /*across=*/false,
                       /*transposed=*/false);

      ZEROCC_UNROLL
      for (int row = 0; row < Rows; row += 16) {
        streamed.loadSquare(right, row, part + column, /*across=*/true, /*transposed=*/false);
        multiplyAdd(type, sums.blocks[row / 8], left, right[0], right[1]);
        multiplyAdd(type, sums.blocks[row / 8 + 1], left, right[2], right[3]);
      }
    }
  }
  return sums;
}

/// sums += weights * streamed, with the weights rounded to `type`. If `sums` is narrower than
/// `streamed`, it takes the `slab`th part of its columns.
template <int Columns, int Rows, int Width>
ZEROCC_DEVICE void addWeighted(FloatType type, Strip<Columns> &sums, const Strip<Rows> &weights,
                               const SharedTile<Rows, Width> &streamed, int slab = 0) {
  ZEROCC_UNROLL
  for (int row = 0; row < Rows; row += 16) {
    // Two blocks of results have the layout of one left operand, so no lane needs another's.
    uint32_t left[4], right[4];
    ZEROCC_UNROLL
    for (int piece = 0; piece < 4; ++piece)
      left[piece] = roundPair(type, weights[row / 2 + 2 * piece], weights[row / 2 + 2 * piece + 1]);

    ZEROCC_UNROLL
    for (int column = 0; column < Columns; column += 16) {
      streamed.loadSquare(right, row, slab * Columns + column, /*across=*/false,
                          /*transposed=*/true);
      multiplyAdd(type, sums.blocks[column / 8], left, right[0], right[1]);
      multiplyAdd(type, sums.blocks[column / 8 + 1], left, right[2], right[3]);
    }
  }
}

/// Calls `make.operator()<Type, Width, Capped>()` with the problem's type, its padded head size
/// and whether it has a soft cap. As a branch, the cap would cost the other problems registers.
template <typename Make>
Launches withVariant(const AttentionArguments &args, Make make) {
  auto withWidth = [&]<FloatType Type>() {
    // Models with a cap have wide heads, so a narrow variant is not worth its time to compile.
    if (args.softcap > 0)
      return args.headSize <= 128 ? make.template operator()<Type, 128, true>()
                                  : make.template operator()<Type, kMaxHeadSize, true>();

    if (args.headSize <= 64)
      return make.template operator()<Type, 64, false>();
    if (args.headSize <= 128)
      return make.template operator()<Type, 128, false>();
    return make.template operator()<Type, kMaxHeadSize, false>();
  };
  return args.type == FloatType::BF16 ? withWidth.template operator()<FloatType::BF16>()
                                      : withWidth.template operator()<FloatType::F16>();
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_MMATILES_H
