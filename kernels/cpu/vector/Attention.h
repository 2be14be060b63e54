// Attention's two passes over the tiles that kernels/cpu/AttentionTiles.h describes.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_ATTENTION_H
#define ZEROCC_KERNELS_CPU_VECTOR_ATTENTION_H

#include "kernels/cpu/vector/QueryTile.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

/// What to subtract from scores before `exponential`. Minus infinity would turn them into NaN.
ZEROCC_INLINE Floats finiteShift(Floats shift) { return shift == kMinusInfinity ? 0 : shift; }

/// Several maxima at once, because each has to wait for the one before it.
inline void raiseMaxima(Tile scores, int64_t keys, int64_t columns, float *maxima) {
  for (int64_t column = 0; column < columns; column += kBlockColumns) {
    Floats largest[] = {load(maxima + column), load(maxima + column + kLanes)};
    for (int64_t key = 0; key < keys; ++key) {
      for (int64_t half = 0; half < 2; ++half) {
        Floats score = load(scores.row(key) + column + half * kLanes);
        largest[half] = score > largest[half] ? score : largest[half];
      }
    }
    store(maxima + column, largest[0]);
    store(maxima + column + kLanes, largest[1]);
  }
}

/// A softmax that meets its keys a tile at a time. Sums are relative to each query's maximum.
struct RunningSoftmax {
  RunningSoftmax() { std::fill_n(maxima, kTileSize, kMinusInfinity); }

  /// Turns scores into weights, and brings the `width` rows of the result to the new maxima.
  void advance(Tile scores, int64_t keys, int64_t columns, Tile result, int64_t width) {
    float previous[kTileSize];
    std::copy_n(maxima, kTileSize, previous);
    raiseMaxima(scores, keys, columns, maxima);
    for (int64_t column = 0; column < columns; column += kLanes) {
      Floats shift = finiteShift(load(maxima + column)), sum = 0;
      for (int64_t key = 0; key < keys; ++key) {
        Floats weight = exponential(load(scores.row(key) + column) - shift);
        store(scores.row(key) + column, weight);
        sum += weight;
      }
      Floats decay = exponential(load(previous + column) - shift);
      store(sums + column, multiplyAdd(load(sums + column), decay, sum));
      for (int64_t row = 0; row < width; ++row)
        store(result.row(row) + column, load(result.row(row) + column) * decay);
    }
  }

  float maxima[kTileSize], sums[kTileSize] = {};
};

inline void applyDropout(Tile values, Tile factors, int64_t keys, int64_t columns) {
  for (int64_t key = 0; key < keys; ++key)
    for (int64_t column = 0; column < columns; column += kLanes)
      store(values.row(key) + column,
            load(values.row(key) + column) * load(factors.row(key) + column));
}

template <typename Products>
void attention(const AttentionArguments &args, const AttentionTask &task, void *scratch) {
  AttentionScratch layout(args, 0);
  for (int64_t index = task.firstTile; index < task.endTile; ++index) {
    QueryTile<Products> tile(args, task, index, layout, scratch);
    tile.gatherQueries();
    Tile weights = tile.columnsAt(layout.scores), result = tile.clearedResult();
    RunningSoftmax softmax;
    for (int64_t first = tile.firstKey(); first < tile.endKey(); first += kTileSize) {
      int64_t keys = tile.score(first);
      if (keys == 0)
        continue;
      softmax.advance(weights, keys, tile.columns, result, args.headSize);
      if (args.dropout > 0)
        applyDropout(weights, tile.columnsAt(layout.dropout), keys, tile.columns);
      tile.multiply(Into::Add, result, transposed(tile.rowsAt(layout.valueRows)), weights,
                    args.headSize, tile.columns, keys);
    }

    float factors[kTileSize];
    for (int64_t column = 0; column < tile.count; ++column) {
      float sum = softmax.sums[column];
      factors[column] = sum == 0 ? 0 : 1 / sum;
      if (args.logSumExp)
        args.logSumExp[tile.statisticOffsets[column]] = softmax.maxima[column] + logf(sum);
    }
    tile.scatterResult(args.out, factors);
  }
}

/// The derivative of a soft cap, from what it made of a score. It is zero for a masked score.
ZEROCC_INLINE Floats slopeOfCap(Floats capped, float softcap) {
  Floats tangent = capped / softcap, slope = multiplyAdd(-tangent, tangent, 1.0F);
  return slope < 0.0F ? Floats(0) : slope;
}

/// What the backward pass knows of each query's whole softmax.
struct SoftmaxStatistics {
  template <typename Products>
  SoftmaxStatistics(const AttentionArguments &args, const QueryTile<Products> &tile, Tile dOut) {
    for (int64_t column = 0; column < tile.count; ++column) {
      Floats products = 0;
      forEachVector(0, args.headSize, [&](int64_t index, int64_t lanes) {
        Floats out = loadAs(args.out, args.type, tile.headOffsets[column] + index, lanes);
        products = multiplyAdd(out, load(dOut.row(column) + index), products);
      });
      deltas[column] = sumOfLanes(products);
      logSums[column] = args.logSumExp[tile.statisticOffsets[column]];
    }
  }

  /// Turns scores into probabilities, and the probabilities' gradients into those of the scores
  /// before any cap.
  template <bool Capped>
  void differentiate(Tile scores, Tile gradients, int64_t keys, int64_t columns,
                     float softcap) const {
    for (int64_t column = 0; column < columns; column += kLanes) {
      Floats shift = finiteShift(load(logSums + column)), delta = load(deltas + column);
      for (int64_t key = 0; key < keys; ++key) {
        float *score = scores.row(key) + column, *gradient = gradients.row(key) + column;
        Floats probability = exponential(load(score) - shift);
        Floats dScore = probability * (load(gradient) - delta);
        if constexpr (Capped)
          dScore *= slopeOfCap(load(score), softcap);

        store(score, probability);
        store(gradient, dScore);
      }
    }
  }

  float logSums[kTileSize] = {};
  float deltas[kTileSize] = {}; // out . dOut: the mean gradient of a query's probabilities
};

template <typename Products>
void attentionGradOfTile(const AttentionGradArguments &args, const AttentionTask &task,
                         const AttentionScratch &layout, const QueryTile<Products> &tile) {
  const AttentionArguments &forward = args.forward;
  int64_t width = forward.headSize;
  Tile dOutRows = tile.rowsAt(layout.dOutRows), dOutColumns = tile.columnsAt(layout.dOutColumns);
  Tile weights = tile.columnsAt(layout.scores), dScores = tile.columnsAt(layout.scoreGradients);
  Tile dropout = tile.columnsAt(layout.dropout), dQueries = tile.clearedResult();
  tile.gatherQueries();
  tile.gather(args.dOut, 1, dOutRows, dOutColumns);
  SoftmaxStatistics softmax(forward, tile, dOutRows);

  for (int64_t first = tile.firstKey(); first < tile.endKey(); first += kTileSize) {
    int64_t keys = tile.score(first);
    if (keys == 0)
      continue;
    tile.multiply(Into::Replace, dScores, plain(tile.rowsAt(layout.valueRows)), dOutColumns, keys,
                  tile.columns, width);
    if (forward.dropout > 0)
      applyDropout(dScores, dropout, keys, tile.columns);
    if (forward.softcap > 0)
      softmax.differentiate<true>(weights, dScores, keys, tile.columns, forward.softcap);
    else
      softmax.differentiate<false>(weights, dScores, keys, tile.columns, 0);

    if (task.queryGradients)
      tile.multiply(Into::Add, dQueries, transposed(tile.rowsAt(layout.keyRows)), dScores, width,
                    tile.columns, keys);
    if (!task.keyGradients)
      continue;
    if (forward.dropout > 0)
      applyDropout(weights, dropout, keys, tile.columns);
    int64_t offset = (first - task.firstKey) * paddedHeadSize(forward);
    tile.multiply(Into::Add, tile.rowsAt(layout.dValueRows + offset), plain(weights), dOutRows,
                  keys, width, tile.count);
    tile.multiply(Into::Add, tile.rowsAt(layout.dKeyRows + offset), plain(dScores),
                  tile.rowsAt(layout.queryRows), keys, width, tile.count);
  }

  if (task.queryGradients) {
    float factors[kTileSize];
    std::fill_n(factors, kTileSize, forward.scale);
    tile.scatterResult(args.dq, factors);
  }
}

template <typename Products>
void attentionGrad(const AttentionGradArguments &args, const AttentionTask &task, void *scratch) {
  const AttentionArguments &forward = args.forward;
  int64_t summedKeys = task.keyGradients ? task.endKey - task.firstKey : 0;
  AttentionScratch layout(forward, summedKeys);
  Tile dKeys = {static_cast<float *>(scratch) + layout.dKeyRows, paddedHeadSize(forward)};
  Tile dValues = {static_cast<float *>(scratch) + layout.dValueRows, dKeys.stride};
  for (Tile sums : {dKeys, dValues})
    std::fill(sums.data, sums.row(summedKeys), 0.0F);

  for (int64_t index = task.firstTile; index < task.endTile; ++index) {
    QueryTile<Products> tile(forward, task, index, layout, scratch);
    if (task.queryGradients || tile.firstKey() < tile.endKey())
      attentionGradOfTile(args, task, layout, tile);
  }

  float keyScale = Products::kRounds ? forward.scale : 1; // else the queries carried it
  Panel head = {nullptr, forward.type, 0, 1, forward.headSize};
  for (int64_t key = 0; key < summedKeys; ++key) {
    int64_t offset = keyOffset(forward, task, task.firstKey + key);
    blend(keyScale, dKeys.row(key), 0, head, elementAt(args.dk, forward.type, offset));
    blend(1, dValues.row(key), 0, head, elementAt(args.dv, forward.type, offset));
  }
}

template <typename Products>
constexpr AttentionKernels kAttentionWith = {attention<Products>, attentionGrad<Products>,
                                             Products::kRounds};

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_ATTENTION_H
