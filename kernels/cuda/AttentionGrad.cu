// Attention's backward pass in float32. The probabilities are recomputed twice, once by the blocks
// that own queries and once by those that own keys, so that no two blocks add to the same gradient.

#include "kernels/cuda/AttentionTiles.h"

namespace zerocc::kernels::cuda {
namespace {

/// delta = dOut . out, by one warp for each query of each head.
struct Delta {
  AttentionGradArguments args;

  ZEROCC_DEVICE void run() const {
    const AttentionArguments &forward = args.forward;
    int64_t vector = gridWarp(), position = vector / forward.heads;
    int64_t batch = position / forward.queryLength;
    if (batch >= forward.batch)
      return;
    float sum = 0;
    for (int64_t column = laneIndex(); column < forward.headSize; column += kWarpThreads) {
      int64_t at = vector * forward.headSize + column;
      sum = fmaf(loadFloat(args.dOut, FloatType::F32, at),
                 loadFloat(forward.out, FloatType::F32, at), sum);
    }
    sum = sumOverLanes<kWarpThreads>(sum);
    AttentionRow row(forward, static_cast<int>(batch));
    if (laneIndex() == 0)
      args.delta[row.statistic(static_cast<int>(vector % forward.heads),
                               static_cast<int>(position % forward.queryLength))] = sum;
  }
};

template <typename T>
struct GradientTiles {
  typename T::Tile q, dOut, k, v;
  typename T::Weights weights;
};

/// This thread's part of one pair of tiles, indexed [owned][streamed].
template <typename T, bool OwnsKeys>
struct PairGradients {
  typename T::Pairs probability = {}; // after dropout
  typename T::Pairs dProduct = {};    // the gradient of q . k

  ZEROCC_DEVICE PairGradients(const AttentionGradArguments &args, const SoftCap &cap,
                              const AttentionRow &row, int head, int firstOwned, int firstStreamed,
                              uint32_t visible) {
    // The two arrays first hold q . k and dOut . v.
    const auto &tiles = sharedAs<GradientTiles<T>>();
    auto size = static_cast<int>(args.forward.headSize);
    T::addProducts(probability, OwnsKeys ? tiles.k : tiles.q, OwnsKeys ? tiles.q : tiles.k, size);
    T::addProducts(dProduct, OwnsKeys ? tiles.v : tiles.dOut, OwnsKeys ? tiles.dOut : tiles.v,
                   size);
    ZEROCC_UNROLL
    for (int i = 0; i < T::kPerThread; ++i) {
      ZEROCC_UNROLL
      for (int j = 0; j < T::kPerThread; ++j) {
        if (!(visible & T::pairBit(i, j))) {
          probability[i][j] = dProduct[i][j] = 0;
          continue;
        }
        int own = firstOwned + T::owned(i), other = firstStreamed + T::streamed(j);
        int query = OwnsKeys ? other : own, key = OwnsKeys ? own : other;
        int64_t statistic = row.statistic(head, query);
        float scale = args.forward.scale, kept = row.dropoutFactor(head, query, key);

        SoftCap::Result capped = {probability[i][j] * scale, 1};
        if (cap.applies())
          capped = cap.of(capped.score);

        float softmax = expf(capped.score - args.forward.logSumExp[statistic]);
        probability[i][j] = softmax * kept;
        dProduct[i][j] =
            softmax * (dProduct[i][j] * kept - args.delta[statistic]) * (scale * capped.slope);
      }
    }
  }
};

template <typename T>
struct QueryGradient {
  using Shared = GradientTiles<T>;

  AttentionGradArguments args;
  SoftCap cap{args.forward};

  ZEROCC_DEVICE void run() const {
    const AttentionArguments &forward = args.forward;
    Shared &shared = sharedAs<Shared>();
    OwnedTile tile =
        ownedTile(forward.heads, forward.queryLength, T::kPositions, /*lastFirst=*/true);
    AttentionRow row(forward, tile.batch);
    HeadLayout queryHead = row.queryHead(tile.head);
    HeadLayout kvHead = row.kvHead(tile.head / row.headsPerKvHead());
    T::load(shared.q, forward.q, queryHead, tile.first);
    T::load(shared.dOut, args.dOut, queryHead, tile.first);

    typename T::Results dq = {};
    PositionRange keys = row.keysOf(tile.first, T::kPositions);
    for (int firstKey = keys.begin; firstKey < keys.end; firstKey += T::kPositions) {
      uint32_t visible = T::template visiblePairs<false>(row, tile.first, firstKey);
      if (!anyInBlock(visible != 0)) // also waits until the last tiles have been read
        continue;
      T::load(shared.k, forward.k, kvHead, firstKey);
      T::load(shared.v, forward.v, kvHead, firstKey);
      syncBlock();
      PairGradients<T, false> pairs(args, cap, row, tile.head, tile.first, firstKey, visible);
      T::publish(shared.weights, pairs.dProduct);
      syncBlock();
      T::addWeighted(dq, shared.weights, shared.k);
    }
    T::store(args.dq, queryHead, tile.first, dq);
  }
};

/// Visits the query heads that share its keys one after another.
template <typename T>
struct KeyValueGradient {
  using Shared = GradientTiles<T>;

  AttentionGradArguments args;
  SoftCap cap{args.forward};

  ZEROCC_DEVICE void run() const {
    const AttentionArguments &forward = args.forward;
    Shared &shared = sharedAs<Shared>();
    OwnedTile tile =
        ownedTile(forward.kvHeads, forward.keyLength, T::kPositions, /*lastFirst=*/false);
    AttentionRow row(forward, tile.batch);
    HeadLayout kvHead = row.kvHead(tile.head);
    T::load(shared.k, forward.k, kvHead, tile.first);
    T::load(shared.v, forward.v, kvHead, tile.first);

    typename T::Results dk = {}, dv = {};
    PositionRange queries = row.queriesOf(tile.first, T::kPositions);
    int group = row.headsPerKvHead();
    for (int firstQuery = queries.begin; firstQuery < queries.end; firstQuery += T::kPositions) {
      uint32_t visible = T::template visiblePairs<true>(row, tile.first, firstQuery);
      if (!anyInBlock(visible != 0))
        continue;
      for (int head = tile.head * group; head < (tile.head + 1) * group; ++head) {
        T::load(shared.q, forward.q, row.queryHead(head), firstQuery);
        T::load(shared.dOut, args.dOut, row.queryHead(head), firstQuery);
        syncBlock();
        PairGradients<T, true> pairs(args, cap, row, head, tile.first, firstQuery, visible);
        addWeighted(dv, pairs.probability, shared.dOut);
        addWeighted(dk, pairs.dProduct, shared.q);
      }
    }
    T::store(args.dk, kvHead, tile.first, dk);
    T::store(args.dv, kvHead, tile.first, dv);
  }

  ZEROCC_DEVICE static void addWeighted(typename T::Results &results,
                                        const typename T::Pairs &weights,
                                        const typename T::Tile &other) {
    Shared &shared = sharedAs<Shared>();
    T::publish(shared.weights, weights);
    syncBlock();
    T::addWeighted(results, shared.weights, other);
    syncBlock();
  }
};

template <typename T>
Launches tiledLaunches(const AttentionGradArguments &args) {
  const AttentionArguments &shape = args.forward;
  return {
      launchOf(Delta{args}, ceilDiv(shape.batch * shape.queryLength * shape.heads, kBlockWarps)),
      launchOf(QueryGradient<T>{args},
               tileCount(shape.batch, shape.heads, shape.queryLength, T::kPositions)),
      launchOf(KeyValueGradient<T>{args},
               tileCount(shape.batch, shape.kvHeads, shape.keyLength, T::kPositions))};
}

} // namespace

Launches launchesFor(const AttentionGradArguments &args) {
  if (args.forward.type != FloatType::F32)
    return tensorCoreLaunches(args);

  if (args.forward.headSize <= 64)
    return tiledLaunches<Tiling<64, 64>>(args);
  if (args.forward.headSize <= 128)
    return tiledLaunches<Tiling<128, 32>>(args);
  return tiledLaunches<Tiling<kMaxHeadSize, 16>>(args);
}

} // namespace zerocc::kernels::cuda
