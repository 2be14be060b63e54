// What the forward and the backward pass of attention both do with a tile of queries.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_QUERYTILE_H
#define ZEROCC_KERNELS_CPU_VECTOR_QUERYTILE_H

#include "kernels/Random.h"
#include "kernels/cpu/vector/Streams.h"
#include "kernels/cpu/vector/Tiles.h"

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

constexpr float kMinusInfinity = -__builtin_inff();

/// tanh x, to within a few units in the last place.
ZEROCC_INLINE Floats hyperbolicTangent(Floats x) {
  // Near zero the formula below would cancel, so this is Cephes's polynomial.
  Floats square = x * x, series = -5.70498872745e-3F;
  for (float coefficient :
       {2.06390887954e-2F, -5.37397155531e-2F, 1.33314422036e-1F, -3.33332819422e-1F})
    series = multiplyAdd(series, square, coefficient);
  Floats nearZero = multiplyAdd(series * square, x, x);

  Floats magnitude = __builtin_elementwise_abs(x), decay = exponential(-2.0F * magnitude);
  Floats farOut = 1.0F - 2.0F * decay / (1.0F + decay);
  return magnitude < 0.625F ? nearZero : __builtin_elementwise_copysign(farOut, x);
}

template <typename Products>
class QueryTile {
public:
  QueryTile(const AttentionArguments &args, const AttentionTask &task, int64_t tile,
            const AttentionScratch &layout, void *scratch)
      : args(args), task(task), layout(layout), scratch(static_cast<float *>(scratch)),
        segments(args.segments ? args.segments + task.batch * args.queryLength : nullptr),
        count(std::min(kTileSize, queriesPerKeyHead(args) - tile * kTileSize)),
        columns(roundUp(count, kBlockColumns)) {
    int64_t group = args.heads / args.kvHeads;
    int64_t position = tile * kTileSize / group, member = tile * kTileSize % group;
    for (int64_t column = 0; column < columns; ++column) {
      int64_t head = task.kvHead * group + member;
      positions[column] = static_cast<int32_t>(position);
      querySegments[column] = segments ? segments[position] : 0;
      headOffsets[column] =
          ((task.batch * args.queryLength + position) * args.heads + head) * args.headSize;
      statisticOffsets[column] = (task.batch * args.heads + head) * args.queryLength + position;
      firstDraws[column] = (head * args.queryLength + position) * args.keyLength;
      // Columns that only fill up a block repeat the last query's place.
      if (column + 1 < count && ++member == group) {
        member = 0;
        ++position;
      }
    }
    lowestSegment = *std::min_element(querySegments, querySegments + count);
    highestSegment = *std::max_element(querySegments, querySegments + count);
  }

  Tile rowsAt(int64_t offset) const { return {scratch + offset, paddedHeadSize(args)}; }
  Tile columnsAt(int64_t offset) const { return {scratch + offset, kTileSize}; }

  void multiply(Into mode, Tile out, LeftOperand left, Tile right, int64_t height, int64_t width,
                int64_t depth) const {
    Products::multiply(mode, out, left, right, height, width, depth,
                       {scratch + layout.leftPairs, scratch + layout.rightPairs});
  }

  /// The task's tiles of keys that position alone does not hide lie between these.
  int64_t firstKey() const {
    int64_t earliest = args.window > 0 ? positions[0] - args.window + 1 : 0;
    return std::max(task.firstKey, earliest) / kTileSize * kTileSize;
  }
  int64_t endKey() const {
    return args.causal ? std::min<int64_t>(task.endKey, positions[count - 1] + 1) : task.endKey;
  }

  /// Copies this tile's heads of a tensor like q, scaled, to the rows and their transpose.
  void gather(const void *tensor, float scale, Tile rows, Tile transposedRows) const {
    FloatType type = args.type;
    for (int64_t column = 0; column < columns; ++column) {
      float *row = rows.row(column);
      int64_t filled = column < count ? args.headSize : 0, offset = headOffsets[column];
      forEachVector(0, filled, [=](int64_t index, int64_t lanes) {
        store(row + index, scale * loadAs(tensor, type, offset + index, lanes));
      });
      std::fill(row + filled, row + rows.stride, 0.0F);
    }
    transpose(transposedRows, rows, columns, args.headSize);
  }

  /// Scaled queries would not be exact in bf16, so products that round are scaled afterwards.
  void gatherQueries() const {
    gather(args.q, Products::kRounds ? 1 : args.scale, rowsAt(layout.queryRows),
           columnsAt(layout.queryColumns));
  }

  Tile clearedResult() const {
    Tile result = columnsAt(layout.resultColumns);
    std::fill(result.data, result.row(roundUp(args.headSize, 4)), 0.0F);
    return result;
  }

  /// Writes the result to a tensor like q, with a factor for each query. Overwrites the queries.
  void scatterResult(void *tensor, const float *factors) const {
    Tile rows = rowsAt(layout.queryRows);
    transpose(rows, columnsAt(layout.resultColumns), args.headSize, count);
    FloatType type = args.type;
    for (int64_t column = 0; column < count; ++column) {
      const float *row = rows.row(column);
      float factor = factors[column];
      int64_t offset = headOffsets[column];
      forEachVector(0, args.headSize, [=](int64_t index, int64_t lanes) {
        storeAs(tensor, type, offset + index, factor * load(row + index, lanes), lanes);
      });
    }
  }

  /// Loads the tile of keys and values from `first` on, with its masked scores and its dropout.
  /// Returns the number of keys, which is 0 if they all belong to other segments.
  int64_t score(int64_t first) const {
    int64_t keys = std::min(kTileSize, endKey() - first);
    bool anyShared = !segments, allShared = lowestSegment == highestSegment;
    for (int64_t key = first; segments && key < first + keys; ++key) {
      bool shared = segments[key] >= lowestSegment && segments[key] <= highestSegment;
      anyShared |= shared;
      allShared &= shared;
    }
    if (!anyShared)
      return 0;

    loadKeys(args.k, first, keys, rowsAt(layout.keyRows));
    loadKeys(args.v, first, keys, rowsAt(layout.valueRows));
    multiply(Into::Replace, columnsAt(layout.scores), plain(rowsAt(layout.keyRows)),
             columnsAt(layout.queryColumns), keys, columns, args.headSize);
    if constexpr (Products::kRounds)
      scaleScores(keys);
    if (args.softcap > 0)
      capScores(keys);

    if (!allShared || (args.causal && first + keys - 1 > positions[0]) ||
        (args.window > 0 && positions[count - 1] - first >= args.window))
      mask(first, keys);
    if (args.dropout > 0)
      drawDropout(first, keys);
    return keys;
  }

private:
  void loadKeys(const void *tensor, int64_t first, int64_t keys, Tile rows) const {
    widenRows({elementAt(tensor, args.type, keyOffset(args, task, first)), args.type,
               args.kvHeads * args.headSize, keys, args.headSize},
              rows.data, rows.stride);
  }

  void scaleScores(int64_t keys) const {
    Tile scores = columnsAt(layout.scores);
    float scale = args.scale;
    for (int64_t key = 0; key < keys; ++key)
      for (int64_t column = 0; column < columns; column += kLanes)
        store(scores.row(key) + column, scale * load(scores.row(key) + column));
  }

  void capScores(int64_t keys) const {
    Tile scores = columnsAt(layout.scores);
    float cap = args.softcap, inverse = 1 / cap;
    for (int64_t key = 0; key < keys; ++key)
      for (int64_t column = 0; column < columns; column += kLanes)
        store(scores.row(key) + column,
              cap * hyperbolicTangent(inverse * load(scores.row(key) + column)));
  }

  void mask(int64_t first, int64_t keys) const {
    int32_t nearest = args.causal ? 0 : INT32_MIN;
    auto farthest = static_cast<int32_t>(
        args.window > 0 ? std::min<int64_t>(args.window - 1, INT32_MAX) : INT32_MAX);
    for (int64_t row = 0; row < keys; ++row) {
      float *scores = columnsAt(layout.scores).row(row);
      auto key = static_cast<int32_t>(first + row);
      int32_t segment = segments ? segments[key] : 0;
      for (int64_t column = 0; column < columns; column += kLanes) {
        Ints distance = load(positions + column) - key;
        Ints visible = (distance >= nearest) & (distance <= farthest) &
                       (load(querySegments + column) == segment);
        store(scores + column, visible ? load(scores + column) : Floats(kMinusInfinity));
      }
    }
  }

  /// Fills the dropout tile with the factor of each probability.
  void drawDropout(int64_t first, int64_t keys) const {
    uint32_t key0 = args.rowKeys[2 * task.batch], key1 = args.rowKeys[2 * task.batch + 1];
    uint32_t lowWords[kTileSize], streams[kTileSize], nextStreams[kTileSize];
    for (int64_t column = 0; column < columns; ++column) {
      uint64_t counter = counterOf(key0, key1, firstDraws[column] + first);
      lowWords[column] = static_cast<uint32_t>(counter);
      streams[column] = streamOf(counter, args.salt);
      nextStreams[column] = nextStreamOf(counter, args.salt);
    }

    float rate = args.dropout, kept = 1 / (1 - rate);
    for (uint32_t row = 0; row < keys; ++row) {
      float *factors = columnsAt(layout.dropout).row(row);
      for (int64_t column = 0; column < columns; ++column) {
        uint32_t low = lowWords[column] + row, before = streams[column],
                 after = nextStreams[column];
        factors[column] = uniformInStream(low < row ? after : before, low) >= rate ? kept : 0;
      }
    }
  }

  const AttentionArguments &args;
  const AttentionTask &task;
  const AttentionScratch &layout;
  float *scratch;
  const int32_t *segments; // of this row of the batch
  int32_t positions[kTileSize], querySegments[kTileSize], lowestSegment, highestSegment;
  int64_t firstDraws[kTileSize]; // the dropout element of each query's first key

public:
  const int64_t count, columns; // the queries, and that number in whole blocks
  int64_t headOffsets[kTileSize], statisticOffsets[kTileSize]; // in q, and in logSumExp
};

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_QUERYTILE_H
