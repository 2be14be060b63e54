// Attention's forward pass in float32: a block owns a tile of queries and keeps a running softmax.

#include "kernels/cuda/AttentionTiles.h"

namespace zerocc::kernels::cuda {
namespace {

/// One query's softmax so far. The threads that share the query agree on `largest`, and each sums
/// only its own keys.
struct RunningSoftmax {
  float largest = -INFINITY, sum = 0;

  /// Turns scores into weights. Returns the factor that brings earlier weights to their scale.
  template <int N>
  ZEROCC_DEVICE float absorb(float (&scores)[N]) {
    float next = largest;
    ZEROCC_UNROLL
    for (float score : scores)
      next = fmaxf(next, score);
    next = maxOverLanes<kGridSide>(next);
    float base = next == -INFINITY ? 0 : next, factor = expf(largest - base);
    largest = next;
    sum *= factor;
    ZEROCC_UNROLL
    for (float &score : scores) {
      score = expf(score - base);
      sum += score;
    }
    return factor;
  }
};

template <typename T>
struct Attention {
  struct Shared {
    typename T::Tile queries, keysOrValues;
    typename T::Weights weights;
  };

  AttentionArguments args;
  SoftCap cap{args};

  ZEROCC_DEVICE void run() const {
    Shared &shared = sharedAs<Shared>();
    OwnedTile tile = ownedTile(args.heads, args.queryLength, T::kPositions, /*lastFirst=*/true);
    AttentionRow row(args, tile.batch);
    HeadLayout queryHead = row.queryHead(tile.head);
    HeadLayout kvHead = row.kvHead(tile.head / row.headsPerKvHead());
    T::load(shared.queries, args.q, queryHead, tile.first);

    typename T::Results out = {};
    RunningSoftmax softmax[T::kPerThread];
    PositionRange keys = row.keysOf(tile.first, T::kPositions);
    for (int firstKey = keys.begin; firstKey < keys.end; firstKey += T::kPositions) {
      uint32_t visible = T::template visiblePairs<false>(row, tile.first, firstKey);
      if (!anyInBlock(visible != 0)) // also waits until the last tile has been read
        continue;
      T::load(shared.keysOrValues, args.k, kvHead, firstKey);
      syncBlock();

      typename T::Pairs scores = {};
      T::addProducts(scores, shared.queries, shared.keysOrValues, queryHead.size);
      scaleAndCap(scores);

      ZEROCC_UNROLL
      for (int i = 0; i < T::kPerThread; ++i) {
        ZEROCC_UNROLL
        for (int j = 0; j < T::kPerThread; ++j)
          scores[i][j] = visible & T::pairBit(i, j) ? scores[i][j] : -INFINITY;
        T::scaleRow(out[i], softmax[i].absorb(scores[i]));
        ZEROCC_UNROLL
        for (int j = 0; j < T::kPerThread; ++j)
          scores[i][j] *=
              row.dropoutFactor(tile.head, tile.first + T::owned(i), firstKey + T::streamed(j));
      }
      T::publish(shared.weights, scores);
      syncBlock();

      T::load(shared.keysOrValues, args.v, kvHead, firstKey);
      syncBlock();
      T::addWeighted(out, shared.weights, shared.keysOrValues);
    }

    ZEROCC_UNROLL
    for (int i = 0; i < T::kPerThread; ++i) {
      float sum = sumOverLanes<kGridSide>(softmax[i].sum);
      T::scaleRow(out[i], sum == 0 ? 0 : 1 / sum);
      int query = tile.first + T::owned(i);
      if (args.logSumExp && T::streamed(0) == 0 && query < queryHead.length)
        args.logSumExp[row.statistic(tile.head, query)] = softmax[i].largest + logf(sum);
    }
    T::store(args.out, queryHead, tile.first, out);
  }

  ZEROCC_DEVICE void scaleAndCap(typename T::Pairs &scores) const {
    constexpr int kSide = T::kPerThread;
    ZEROCC_UNROLL
    for (int i = 0; i < kSide * kSide; ++i)
      scores[i / kSide][i % kSide] *= args.scale;
    if (!cap.applies())
      return;

    ZEROCC_UNROLL
    for (int i = 0; i < kSide * kSide; ++i)
      scores[i / kSide][i % kSide] = cap.of(scores[i / kSide][i % kSide]).score;
  }
};

template <typename T>
Launches tiledLaunches(const AttentionArguments &args) {
  return {launchOf(Attention<T>{args},
                   tileCount(args.batch, args.heads, args.queryLength, T::kPositions))};
}

} // namespace

Launches launchesFor(const AttentionArguments &args) {
  if (args.type != FloatType::F32)
    return tensorCoreLaunches(args);

  if (args.headSize <= 64)
    return tiledLaunches<Tiling<64, 64>>(args);
  if (args.headSize <= 128)
    return tiledLaunches<Tiling<128, 64>>(args);
  return tiledLaunches<Tiling<kMaxHeadSize, 32>>(args);
}

} // namespace zerocc::kernels::cuda
