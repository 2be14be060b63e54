// Finds the maxima of a shard's tensors, and casts it to FP8. Each warp takes one stretch of
// blocks, so it seldom has to look up a tensor.

#include "kernels/cuda/Float8.h"

namespace zerocc::kernels::cuda {
namespace {

constexpr int kBlocksAtOnce = 4;

/// Calls `body(tensor, begin, end)` for the blocks of each tensor in this warp's stretch.
template <typename Body>
ZEROCC_DEVICE void forEachPiece(const BucketShard &shard, const Body &body) {
  int64_t length = ceilDiv(shard.blocks, gridWarps() * kBlocksAtOnce) * kBlocksAtOnce;
  int64_t block = gridWarp() * length, end = lesserOf(block + length, shard.blocks);

  while (block < end) {
    BucketShard::Piece piece = shard.pieceAt(block, end);
    body(piece.tensor, block, piece.end);
    block = piece.end;
  }
}

/// Calls `body(values, index)` for this lane's elements of each block, and perhaps again for the
/// last.
template <typename Body>
ZEROCC_DEVICE void forEachVector(const BucketShard &shard, int64_t begin, int64_t end,
                                 const Body &body) {
  for (int64_t block = begin; block < end; block += kBlocksAtOnce) {
    VectorAt places[kBlocksAtOnce];
    ZEROCC_UNROLL
    for (int i = 0; i < kBlocksAtOnce; ++i)
      places[i] = {lesserOf(block + i, end - 1) * kBlockElements + laneIndex() * kWideElements,
                   kWideElements};

    Floats<kWideElements> values[kBlocksAtOnce];
    loadTogether(values, shard.values, shard.type, places);

    ZEROCC_UNROLL
    for (int i = 0; i < kBlocksAtOnce; ++i)
      body(values[i], places[i].index);
  }
}

struct ClearMaxima {
  ShardMaximaArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t tensor = gridThread(); tensor < args.shard.tensors; tensor += gridThreads())
      args.result[tensor] = 0;
  }
};

struct RaiseMaxima {
  ShardMaximaArguments args;

  ZEROCC_DEVICE void run() const {
    forEachPiece(args.shard, [&](int64_t tensor, int64_t begin, int64_t end) {
      uint32_t largest = 0;
      forEachVector(args.shard, begin, end, [&](const Floats<kWideElements> &values, int64_t) {
        largest = largestMagnitude(values, largest);
      });

      largest = maxOverLanes<kWarpThreads>(largest);
      if (laneIndex() == 0)
        raiseAtomically(reinterpret_cast<uint32_t *>(args.result + tensor), largest);
    });
  }
};

struct WriteScales {
  CastShardArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t tensor = gridThread(); tensor < args.shard.tensors; tensor += gridThreads())
      args.writeScale(tensor);
  }
};

struct CastShard {
  CastShardArguments args;

  ZEROCC_DEVICE void run() const {
    forEachPiece(args.shard, [&](int64_t tensor, int64_t begin, int64_t end) {
      float factor = 1 / args.scales[tensor * CastShardArguments::kScaleStride];
      forEachVector(args.shard, begin, end,
                    [&](const Floats<kWideElements> &values, int64_t index) {
                      *reinterpret_cast<EightCodes *>(args.result + index) =
                          roundToFp8<ElementType::F8E4M3>(values, factor);
                    });
    });
  }
};

int64_t gridFor(const BucketShard &shard) {
  return streamingBlocks(shard.blocks * kBlockElements, kBlocksAtOnce * kWideElements);
}

} // namespace

Launches launchesFor(const ShardMaximaArguments &args) {
  return {launchOf(ClearMaxima{args}, streamingBlocks(args.shard.tensors, 1)),
          launchOf(RaiseMaxima{args}, gridFor(args.shard))};
}

Launches launchesFor(const CastShardArguments &args) {
  return {launchOf(WriteScales{args}, streamingBlocks(args.shard.tensors, 1)),
          launchOf(CastShard{args}, gridFor(args.shard))};
}

} // namespace zerocc::kernels::cuda
