// What the two passes of float32 attention share. They use no tensor cores.
//
// A block owns a tile of positions of one head, whose results only it writes, and streams tiles of
// the other side past it. Its threads form a 16 x 16 grid. A row of that grid, half a warp, takes a
// few consecutive owned positions; a column takes every 16th streamed position, and every 16th quad
// of the head's width.

#ifndef ZEROCC_KERNELS_CUDA_ATTENTIONTILES_H
#define ZEROCC_KERNELS_CUDA_ATTENTIONTILES_H

#include "kernels/cuda/AttentionRow.h"
#include "kernels/cuda/Vectors.h"

#include <cmath>

namespace zerocc::kernels::cuda {

constexpr int kGridSide = 16;
static_assert(kGridSide * kGridSide == kBlockThreads);

using Quad = Floats<4>;

/// Tiles of `Positions` positions of a head that is padded with zeros to `Width`.
template <int Width, int Positions>
struct Tiling {
  static constexpr int kPositions = Positions, kPerThread = Positions / kGridSide;
  static constexpr int kQuads = Width / 4, kQuadsPerThread = kQuads / kGridSide;

  // In shared memory. The spare quad starts consecutive rows in different banks.
  using Tile = Quad[Positions][kQuads + 1];
  using Weights = Quad[Positions][Positions / 4 + 1];

  // In a thread's registers.
  using Pairs = float[kPerThread][kPerThread]; // [owned][streamed]
  using Results = Quad[kPerThread][kQuadsPerThread];

  /// This thread's `i`th position within an owned tile, and within a streamed one.
  ZEROCC_DEVICE static int owned(int i) { return threadIndex() / kGridSide * kPerThread + i; }
  ZEROCC_DEVICE static int streamed(int i) { return threadIndex() % kGridSide + i * kGridSide; }
  ZEROCC_DEVICE static int resultQuad(int i) { return streamed(i); }

  ZEROCC_DEVICE static uint32_t pairBit(int i, int j) { return 1U << (i * kPerThread + j); }

  /// The `pairBit`s of this thread's pairs that no mask hides.
  template <bool OwnsKeys>
  ZEROCC_DEVICE static uint32_t visiblePairs(const AttentionRow &row, int firstOwned,
                                             int firstStreamed) {
    uint32_t visible = 0;
    ZEROCC_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      ZEROCC_UNROLL
      for (int j = 0; j < kPerThread; ++j) {
        int own = firstOwned + owned(i), other = firstStreamed + streamed(j);
        if (OwnsKeys ? row.sees(other, own) : row.sees(own, other))
          visible |= pairBit(i, j);
      }
    }
    return visible;
  }

  ZEROCC_DEVICE static void load(Tile &tile, const void *data, const HeadLayout &head, int first) {
    for (int slot = threadIndex(); slot < Positions * kQuads; slot += kBlockThreads) {
      int position = first + slot / kQuads, quad = slot % kQuads;
      tile[slot / kQuads][quad] =
          loadFloats<4>(data, FloatType::F32, head.element(position, 4 * quad),
                        head.available(position, 4 * quad));
    }
  }

  ZEROCC_DEVICE static void store(void *data, const HeadLayout &head, int first,
                                  const Results &results) {
    ZEROCC_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      ZEROCC_UNROLL
      for (int j = 0; j < kQuadsPerThread; ++j) {
        int position = first + owned(i), quad = resultQuad(j);
        storeFloats(data, FloatType::F32, head.element(position, 4 * quad),
                    head.available(position, 4 * quad), results[i][j]);
      }
    }
  }

  /// products += own * other'
  ZEROCC_DEVICE static void addProducts(Pairs &products, const Tile &own, const Tile &other,
                                        int headSize) {
    for (int quad = 0; 4 * quad < headSize; ++quad) {
      ZEROCC_UNROLL
      for (int j = 0; j < kPerThread; ++j) {
        Quad right = other[streamed(j)][quad];
        ZEROCC_UNROLL
        for (int i = 0; i < kPerThread; ++i) {
          Quad left = own[owned(i)][quad];
          ZEROCC_UNROLL
          for (int e = 0; e < 4; ++e)
            products[i][j] = fmaf(left.at[e], right.at[e], products[i][j]);
        }
      }
    }
  }

  ZEROCC_DEVICE static void publish(Weights &weights, const Pairs &pairs) {
    ZEROCC_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      ZEROCC_UNROLL
      for (int j = 0; j < kPerThread; ++j)
        weights[owned(i)][streamed(j) / 4].at[streamed(j) % 4] = pairs[i][j];
    }
  }

  /// results += weights * other
  ZEROCC_DEVICE static void addWeighted(Results &results, const Weights &weights,
                                        const Tile &other) {
    for (int quad = 0; quad < Positions / 4; ++quad) {
      ZEROCC_UNROLL
      for (int i = 0; i < kPerThread; ++i) {
        Quad weight = weights[owned(i)][quad];
        ZEROCC_UNROLL
        for (int e = 0; e < 4; ++e)
          addScaledRow(results[i], weight.at[e], other[4 * quad + e]);
      }
    }
  }

  ZEROCC_DEVICE static void scaleRow(Quad (&row)[kQuadsPerThread], float factor) {
    ZEROCC_UNROLL
    for (Quad &quad : row) {
      ZEROCC_UNROLL
      for (float &value : quad.at)
        value *= factor;
    }
  }

private:
  ZEROCC_DEVICE static void addScaledRow(Quad (&row)[kQuadsPerThread], float factor,
                                         const Quad *tileRow) {
    ZEROCC_UNROLL
    for (int j = 0; j < kQuadsPerThread; ++j) {
      Quad term = tileRow[resultQuad(j)];
      ZEROCC_UNROLL
      for (int e = 0; e < 4; ++e)
        row[j].at[e] = fmaf(factor, term.at[e], row[j].at[e]);
    }
  }
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_ATTENTIONTILES_H
