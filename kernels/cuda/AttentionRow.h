// The addressing, masks, dropout and soft cap that all of our attention kernels share.

#ifndef ZEROCC_KERNELS_CUDA_ATTENTIONROW_H
#define ZEROCC_KERNELS_CUDA_ATTENTIONROW_H

#include "kernels/Random.h"
#include "kernels/cuda/Simt.h"

#include <cmath>

namespace zerocc::kernels::cuda {

/// Where one head of one batch row lies in a [batch, length, heads, size] tensor.
struct HeadLayout {
  int64_t first, stride;
  int length, size;

  ZEROCC_DEVICE int64_t element(int position, int column) const {
    return first + position * stride + column;
  }
  /// How many elements exist from there on.
  ZEROCC_DEVICE int available(int position, int column) const {
    return position < length ? size - column : 0;
  }
};

struct PositionRange {
  int begin, end;
};

/// Random.h's `uniform(...) >= rate` for the 2^32 counters from `first` on, with what they share
/// done once.
class DropoutRun {
public:
  ZEROCC_DEVICE DropoutRun(uint64_t first, uint32_t salt, uint32_t threshold)
      : firstLow(static_cast<uint32_t>(first)), stream(fold(streamOf(first, salt))),
        nextStream(fold(nextStreamOf(first, salt))), threshold(threshold) {}

  /// `mixBits` is fold, multiply, fold. Folding is linear and its own inverse, so the two folds
  /// between one mix and the next cancel, and only the streams need one.
  ZEROCC_DEVICE bool keeps(uint32_t offset) const {
    uint32_t low = firstLow + offset;
    return fold(multiply(multiply(fold(low)) ^ (low < firstLow ? nextStream : stream))) >=
           threshold;
  }

private:
  ZEROCC_DEVICE static uint32_t fold(uint32_t bits) { return bits ^ (bits >> 16); }

  ZEROCC_DEVICE static uint32_t multiply(uint32_t bits) {
    bits *= kMixFirst;
    return (bits ^ (bits >> 13)) * kMixSecond;
  }

  uint32_t firstLow, stream, nextStream, threshold;
};

/// Turns a scaled score s into c * tanh(s / c). The host makes it, so that it is among a kernel's
/// parameters and takes no registers.
class SoftCap {
public:
  struct Result {
    float score, slope;
  };

  explicit SoftCap(const AttentionArguments &args)
      : limit(args.softcap), inverse(limit > 0 ? 1 / limit : 0) {}

  ZEROCC_DEVICE bool applies() const { return limit > 0; }

  /// Not `tanh.approx`, whose error of 2^-11 the cap would multiply.
  ZEROCC_DEVICE Result of(float score) const {
    float tangent = tanhf(score * inverse);
    return {limit * tangent, fmaf(-tangent, tangent, 1)};
  }

private:
  float limit, inverse;
};

/// One batch row.
class AttentionRow {
public:
  ZEROCC_DEVICE AttentionRow(const AttentionArguments &args, int batch)
      : args(args), batch(batch), queries(static_cast<int>(args.queryLength)),
        keys(static_cast<int>(args.keyLength)), nearest(args.causal ? 0 : -keys),
        farthest(args.window > 0 && args.window < queries ? static_cast<int>(args.window) - 1
                                                          : queries) {}

  //===--- Addressing ---===//

  ZEROCC_DEVICE int headsPerKvHead() const { return static_cast<int>(args.heads / args.kvHeads); }
  ZEROCC_DEVICE HeadLayout queryHead(int head) const { return layout(queries, args.heads, head); }
  ZEROCC_DEVICE HeadLayout kvHead(int head) const { return layout(keys, args.kvHeads, head); }

  /// A query's index in `logSumExp` and `delta`.
  ZEROCC_DEVICE int64_t statistic(int head, int query) const {
    return (batch * args.heads + head) * queries + query;
  }

  //===--- Masks ---===//

  /// The keys that any of `count` queries may see, and the converse.
  ZEROCC_DEVICE PositionRange keysOf(int firstQuery, int count) const {
    return clipped(firstQuery - farthest, firstQuery + count - nearest, keys);
  }
  ZEROCC_DEVICE PositionRange queriesOf(int firstKey, int count) const {
    return clipped(firstKey + nearest, firstKey + count + farthest, queries);
  }

  /// Whether both exist, and neither the causal mask nor the window parts them.
  ZEROCC_DEVICE bool reaches(int query, int key) const {
    bool exist = query < queries && key < keys;
    bool inBand = query - key >= nearest && query - key <= farthest;
    return exist && inBand;
  }

  ZEROCC_DEVICE bool hasSegments() const { return args.segments != nullptr; }
  ZEROCC_DEVICE const int32_t *segmentAt(int position) const {
    return args.segments + int64_t{batch} * queries + (position < queries ? position : queries - 1);
  }

  ZEROCC_DEVICE bool sees(int query, int key) const {
    return reaches(query, key) && (!hasSegments() || *segmentAt(query) == *segmentAt(key));
  }

  //===--- Dropout ---===//

  ZEROCC_DEVICE bool hasDropout() const { return args.dropout > 0; }
  ZEROCC_DEVICE float keptFactor() const { return 1 / (1 - args.dropout); }

  /// It reads the row's key each time, since the widest heads leave no registers to keep it in.
  ZEROCC_DEVICE DropoutRun dropoutFrom(int head, int query, int key) const {
    const uint32_t *words = args.rowKeys + 2 * int64_t{batch};
    int64_t element = (head * args.queryLength + query) * args.keyLength + key;
    return {counterOf(words[0], words[1], element), args.salt,
            static_cast<uint32_t>(ceilf(args.dropout * 0x1p24F)) << 8};
  }

  /// How far into a run the pair is that lies so many queries and keys after its first.
  ZEROCC_DEVICE uint32_t dropoutOffset(int laterQueries, int laterKeys) const {
    return static_cast<uint32_t>(laterQueries) * keys + laterKeys;
  }

  /// What dropout multiplies a probability by.
  ZEROCC_DEVICE float dropoutFactor(int head, int query, int key) const {
    return !hasDropout() || dropoutFrom(head, query, key).keeps(0) ? keptFactor() : 0;
  }

private:
  ZEROCC_DEVICE HeadLayout layout(int length, int64_t heads, int head) const {
    return {(batch * heads * length + head) * args.headSize, heads * args.headSize, length,
            static_cast<int>(args.headSize)};
  }

  ZEROCC_DEVICE static PositionRange clipped(int begin, int end, int length) {
    return {begin > 0 ? begin : 0, end < length ? end : length};
  }

  const AttentionArguments &args;
  int batch, queries, keys;
  int nearest, farthest; // the bounds of query - key
};

/// A tile of positions of one head, whose results only one block writes.
struct OwnedTile {
  int batch, head, first;
};

inline int64_t tileCount(int64_t batch, int64_t heads, int64_t length, int positions) {
  return batch * heads * ceilDiv(length, positions);
}

/// Under a causal mask the last queries and the first keys have most to do, and should go first.
ZEROCC_DEVICE OwnedTile ownedTile(int64_t heads, int64_t length, int positions, bool lastFirst,
                                  int index = blockIndex()) {
  int tiles = static_cast<int>(ceilDiv(length, positions)), tile = index % tiles;
  int head = index / tiles, headCount = static_cast<int>(heads);
  return {head / headCount, head % headCount, (lastFirst ? tiles - 1 - tile : tile) * positions};
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_ATTENTIONROW_H
