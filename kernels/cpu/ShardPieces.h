// Shares a shard of a bucket among threads, in pieces that lie within one tensor.

#ifndef ZEROCC_KERNELS_CPU_SHARDPIECES_H
#define ZEROCC_KERNELS_CPU_SHARDPIECES_H

#include "kernels/Float8Arguments.h"
#include "kernels/cpu/ThreadPool.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

/// Calls `body(tensor, first, count)` for each piece, in elements of the shard.
template <typename Body>
void forEachPiece(ThreadPool &pool, const BucketShard &shard, const Body &body) {
  pool.parallelForRanges(
      shard.blocks, kStreamingGrain / kBlockElements, [&](int64_t block, int64_t end, int) {
        while (block < end) {
          BucketShard::Piece piece = shard.pieceAt(block, end);
          body(piece.tensor, block * kBlockElements, (piece.end - block) * kBlockElements);
          block = piece.end;
        }
      });
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_SHARDPIECES_H
