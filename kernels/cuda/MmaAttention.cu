// Attention's forward pass on tensor cores: a block owns a tile of queries and keeps a running
// softmax.

#include "kernels/cuda/MmaSweep.h"

namespace zerocc::kernels::cuda {
namespace {

/// The softmax so far of a lane's two queries, in base 2. The lanes that share a query agree on
/// `largest`, and each sums only its own keys.
struct RunningSoftmax {
  float largest[2] = {-INFINITY, -INFINITY}, sum[2] = {};

  /// Turns scores into weights, and brings `out` to their scale.
  template <int Keys, int Width>
  ZEROCC_DEVICE void absorb(Strip<Keys> &scores, Strip<Width> &out) {
    float next[2] = {largest[0], largest[1]};
    ZEROCC_UNROLL
    for (int i = 0; i < scores.kValues; ++i)
      next[scores.half(i)] = fmaxf(next[scores.half(i)], scores[i]);

    float base[2], factor[2];
    ZEROCC_UNROLL
    for (int half = 0; half < 2; ++half) {
      next[half] = maxOverLanes<kRowLanes>(next[half]);
      base[half] = next[half] == -INFINITY ? 0 : next[half];
      factor[half] = fastExp2(largest[half] - base[half]);
      largest[half] = next[half];
      sum[half] *= factor[half];
    }
    out.scaleRows(factor[0], factor[1]);

    ZEROCC_UNROLL
    for (int i = 0; i < scores.kValues; ++i) {
      scores[i] = fastExp2(scores[i] - base[scores.half(i)]);
      sum[scores.half(i)] += scores[i];
    }
  }
};

template <FloatType Type, int Width, bool Capped>
struct MmaAttention {
  /// As many as shared memory holds.
  static constexpr int kKeys = Width <= 128 ? 64 : 32;
  using KeySweep = Sweep<kKeys, /*OwnsKeys=*/false>;

  struct Shared {
    SharedTile<kOwnedRows, Width> q;
    SharedTile<kKeys, Width> k[kStages], v[kStages];
    typename KeySweep::Shared sweep;
  };

  AttentionArguments args;
  RowFindings found;
  SoftCap cap{args};

  ZEROCC_DEVICE void run() const {
    OwnedTile tile = ownedTile(args.heads, args.queryLength, kOwnedRows, /*lastFirst=*/true);
    if (found.firstRow && tile.batch < *found.firstRow)
      return;

    Shared &shared = sharedAs<Shared>();
    AttentionRow row(args, tile.batch);
    HeadLayout queryHead = row.queryHead(tile.head);
    HeadLayout kvHead = row.kvHead(tile.head / row.headsPerKvHead());
    shared.q.startLoad(args.q, queryHead, tile.first);

    KeySweep sweep(shared.sweep, row, tile.first, found.descents);
    Strip<Width> out;
    RunningSoftmax softmax;

    auto startLoad = [&](SweepStep step) {
      shared.k[step.stage].startLoad(args.k, kvHead, step.first);
      shared.v[step.stage].startLoad(args.v, kvHead, step.first);
    };
    sweep.run(/*members=*/1, startLoad, [&](SweepStep step, PairSet visible) {
      Strip<kKeys> scores = products(Type, shared.q, shared.k[step.stage]);
      scaleAndCap(scores);
      fillOutside(scores, visible, -INFINITY);

      softmax.absorb(scores, out);
      fillOutside(scores, sweep.keptPairs(step, tile.head), 0);
      addWeighted(Type, out, scores, shared.v[step.stage]);
    });

    float factor[2];
    ZEROCC_UNROLL
    for (int half = 0; half < 2; ++half) {
      float sum = sumOverLanes<kRowLanes>(softmax.sum[half]);
      factor[half] = sum == 0 ? 0 : row.keptFactor() / sum;

      int query = tile.first + ownedRow(half);
      if (args.logSumExp && laneIndex() % kRowLanes == 0 && query < queryHead.length)
        args.logSumExp[row.statistic(tile.head, query)] =
            fmaf(softmax.largest[half], kLn2, logf(sum));
    }
    out.scaleRows(factor[0], factor[1]);
    shared.q.store(Type, out, args.out, queryHead, tile.first);
  }

  /// Turns q . k into scores in base 2.
  ZEROCC_DEVICE void scaleAndCap(Strip<kKeys> &scores) const {
    if constexpr (Capped) {
      ZEROCC_UNROLL
      for (int i = 0; i < scores.kValues; ++i)
        scores[i] = cap.of(scores[i] * args.scale).score * kLog2E;
    } else {
      scores.scaleRows(args.scale * kLog2E, args.scale * kLog2E);
    }
  }
};

} // namespace

Launches tensorCoreLaunches(const AttentionArguments &args, RowFindings found) {
  int64_t blocks = tileCount(args.batch, args.heads, args.queryLength, kOwnedRows);
  return withVariant(args, [&]<FloatType Type, int Width, bool Capped>() {
    return Launches{launchOf(MmaAttention<Type, Width, Capped>{args, found}, blocks, kMmaThreads)};
  });
}

} // namespace zerocc::kernels::cuda
