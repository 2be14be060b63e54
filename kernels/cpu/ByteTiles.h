// Shares among threads a matrix of bytes that is to be transposed.

#ifndef ZEROCC_KERNELS_CPU_BYTETILES_H
#define ZEROCC_KERNELS_CPU_BYTETILES_H

#include "kernels/cpu/Arithmetic.h"
#include "kernels/cpu/ThreadPool.h"

namespace zerocc::kernels::cpu {

/// A tile fits the first-level cache, and either way round its rows are whole cache lines.
struct ByteTile {
  static constexpr int64_t kMostRows = 64, kMostColumns = 256;

  int64_t row, column, rows, columns;
};

template <typename Body>
void forEachByteTile(ThreadPool &pool, int64_t rows, int64_t columns, const Body &body) {
  constexpr int64_t kTilesAtOnce = 4;
  int64_t across = divideUp(columns, ByteTile::kMostColumns);
  int64_t tiles = divideUp(rows, ByteTile::kMostRows) * across;

  pool.parallelForRanges(tiles, kTilesAtOnce, [&](int64_t begin, int64_t end, int) {
    for (int64_t tile = begin; tile < end; ++tile) {
      int64_t row = tile / across * ByteTile::kMostRows,
              column = tile % across * ByteTile::kMostColumns;
      body(ByteTile{row, column, std::min(ByteTile::kMostRows, rows - row),
                    std::min(ByteTile::kMostColumns, columns - column)});
    }
  });
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_BYTETILES_H
