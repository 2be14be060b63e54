// How attention is cut into tiles and tasks, and the scratch memory of a task.
//
// The queries of all heads that share a key head form one list, ordered by position. A tile of
// scores has a row for each key and a column for each of these queries, so a softmax runs down the
// columns, a vector of queries at a time, and keys and values are never transposed.

#ifndef ZEROCC_KERNELS_CPU_ATTENTIONTILES_H
#define ZEROCC_KERNELS_CPU_ATTENTIONTILES_H

#include "kernels/Arguments.h"
#include "kernels/cpu/Arithmetic.h"

#include <algorithm>
#include <cstddef>
#include <initializer_list>

namespace zerocc::kernels::cpu {

/// The keys and the queries in a tile.
constexpr int64_t kTileSize = 64;

struct AttentionTask {
  int64_t batch, kvHead;
  int64_t firstTile, endTile;        // of queries
  int64_t firstKey, endKey;          // starts at a multiple of kTileSize
  bool queryGradients, keyGradients; // which ones a backward task writes
};

/// The two passes, each over one task.
struct AttentionKernels {
  void (*forward)(const AttentionArguments &args, const AttentionTask &task, void *scratch);
  void (*backward)(const AttentionGradArguments &args, const AttentionTask &task, void *scratch);
  bool rounds; // probabilities and the gradients of scores to bf16, before it multiplies by them
};

inline int64_t queriesPerKeyHead(const AttentionArguments &args) {
  return args.queryLength * (args.heads / args.kvHeads);
}

/// Where a key of the task's head starts in k, or its value in v.
inline int64_t keyOffset(const AttentionArguments &args, const AttentionTask &task, int64_t key) {
  return ((task.batch * args.keyLength + key) * args.kvHeads + task.kvHead) * args.headSize;
}

/// The stride of a head in scratch: whole register blocks in every instruction set.
inline int64_t paddedHeadSize(const AttentionArguments &args) { return roundUp(args.headSize, 32); }

/// Offsets of a task's float32 buffers. A "columns" buffer is the transpose of a "rows" one.
struct AttentionScratch {
  /// `summedKeys` is the number of keys whose gradients the task sums.
  AttentionScratch(const AttentionArguments &args, int64_t summedKeys) {
    for (int64_t *tile : {&scores, &scoreGradients, &dropout})
      *tile = take(kTileSize * kTileSize);
    for (int64_t *heads :
         {&queryRows, &queryColumns, &dOutRows, &dOutColumns, &keyRows, &valueRows, &resultColumns})
      *heads = take(kTileSize * paddedHeadSize(args));
    for (int64_t *pairs : {&leftPairs, &rightPairs})
      *pairs = take(kTileSize / 2 * std::max(kTileSize, paddedHeadSize(args)));
    for (int64_t *sums : {&dKeyRows, &dValueRows})
      *sums = take(summedKeys * paddedHeadSize(args));
  }

  size_t bytes() const { return floats * sizeof(float); }

  int64_t scores, scoreGradients, dropout;
  int64_t queryRows, queryColumns, dOutRows, dOutColumns, keyRows, valueRows, resultColumns;
  int64_t leftPairs, rightPairs; // a product's operands in bf16
  int64_t dKeyRows, dValueRows;

private:
  int64_t take(int64_t count) { return (floats += count) - count; }

  int64_t floats = 0;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_ATTENTIONTILES_H
