// Attention's backward pass on tensor cores. The probabilities are recomputed twice, once by the
// blocks that own queries and once by those that own keys, so that no two blocks add to the same
// gradient.

#include "kernels/cuda/MmaSweep.h"

namespace zerocc::kernels::cuda {
namespace {

/// The positions of a streamed tile: as many as leave room in registers and in shared memory.
template <int Width>
constexpr int kStreamed = 4096 / Width;

struct QueryStatistics {
  float logSumExp;
  float delta; // dOut . out
};

/// Turns `weights` from q . k into probabilities, and `dScores` from dOut . v into the gradient of
/// the scaled scores before any cap. `statisticsOf(i)` describes the query of pair `i`.
template <bool Capped, int Columns, typename StatisticsOf>
ZEROCC_DEVICE void differentiate(Strip<Columns> &weights, Strip<Columns> &dScores, float scale,
                                 const SoftCap &cap, float keptFactor, PairSet visible,
                                 PairSet kept, StatisticsOf statisticsOf) {
  // Each pair is finished at once, because no registers are left for a strip of slopes.
  if constexpr (Capped) {
    ZEROCC_UNROLL
    for (int i = 0; i < weights.kValues; ++i) {
      auto [score, slope] = cap.of(weights[i] * scale);
      float weight = fastExp2((score - statisticsOf(i).logSumExp) * kLog2E);
      float dWeight = kept >> i & 1 ? dScores[i] : 0;

      weights[i] = visible >> i & 1 ? weight : 0;
      dScores[i] = weights[i] * slope * fmaf(dWeight, keptFactor, -statisticsOf(i).delta);
    }
  } else {
    ZEROCC_UNROLL
    for (int i = 0; i < weights.kValues; ++i)
      weights[i] = fastExp2(fmaf(weights[i], scale * kLog2E, statisticsOf(i).logSumExp * -kLog2E));
    fillOutside(weights, visible, 0);

    fillOutside(dScores, kept, 0);
    ZEROCC_UNROLL
    for (int i = 0; i < weights.kValues; ++i)
      dScores[i] = weights[i] * fmaf(dScores[i], keptFactor, -statisticsOf(i).delta);
  }
}

/// It also writes `delta`, for the kernel that follows.
template <FloatType Type, int Width, bool Capped>
struct MmaQueryGradient {
  static constexpr int kKeys = kStreamed<Width>;
  using KeySweep = Sweep<kKeys, /*OwnsKeys=*/false>;

  struct Shared {
    SharedTile<kOwnedRows, Width> q, dOut;
    SharedTile<kKeys, Width> k[kStages], v[kStages];
    typename KeySweep::Shared sweep;
  };

  AttentionGradArguments args;
  RowFindings found;
  SoftCap cap{args.forward};

  ZEROCC_DEVICE void run() const {
    const AttentionArguments &forward = args.forward;
    OwnedTile tile = ownedTile(forward.heads, forward.queryLength, kOwnedRows, /*lastFirst=*/true);
    if (found.firstRow && tile.batch < *found.firstRow)
      return;

    Shared &shared = sharedAs<Shared>();
    AttentionRow row(forward, tile.batch);
    HeadLayout queryHead = row.queryHead(tile.head);
    HeadLayout kvHead = row.kvHead(tile.head / row.headsPerKvHead());
    shared.q.startLoad(forward.q, queryHead, tile.first);
    shared.dOut.startLoad(args.dOut, queryHead, tile.first);

    QueryStatistics statistics[2] = {prepareQuery(row, tile.head, tile.first + ownedRow(0)),
                                     prepareQuery(row, tile.head, tile.first + ownedRow(1))};
    KeySweep sweep(shared.sweep, row, tile.first, found.descents);
    float keptFactor = row.keptFactor();
    Strip<Width> dq;

    auto startLoad = [&](SweepStep step) {
      shared.k[step.stage].startLoad(forward.k, kvHead, step.first);
      shared.v[step.stage].startLoad(forward.v, kvHead, step.first);
    };
    sweep.run(/*members=*/1, startLoad, [&](SweepStep step, PairSet visible) {
      PairSet kept = sweep.keptPairs(step, tile.head);
      Strip<kKeys> weights = products(Type, shared.q, shared.k[step.stage]);
      Strip<kKeys> dScores = products(Type, shared.dOut, shared.v[step.stage]);
      differentiate<Capped>(weights, dScores, forward.scale, cap, keptFactor, visible, kept,
                            [&](int i) { return statistics[Strip<kKeys>::half(i)]; });

      addWeighted(Type, dq, dScores, shared.k[step.stage]);
    });

    dq.scaleRows(forward.scale, forward.scale);
    shared.q.store(Type, dq, args.dq, queryHead, tile.first);
  }

  /// The lanes that share the query compute its delta together.
  ZEROCC_DEVICE QueryStatistics prepareQuery(const AttentionRow &row, int head, int query) const {
    HeadLayout layout = row.queryHead(head);
    int lane = laneIndex() % kRowLanes;

    float delta = 0;
    ZEROCC_NO_UNROLL
    for (int column = lane * kWideElements; column < layout.size;
         column += kRowLanes * kWideElements) {
      int64_t at = layout.element(query, column), available = layout.available(query, column);
      auto out = loadFloats<kWideElements>(args.forward.out, Type, at, available);
      auto dOut = loadFloats<kWideElements>(args.dOut, Type, at, available);
      ZEROCC_UNROLL
      for (int i = 0; i < kWideElements; ++i)
        delta = fmaf(out.at[i], dOut.at[i], delta);
    }
    delta = sumOverLanes<kRowLanes>(delta);

    if (query >= layout.length)
      return {};
    if (lane == 0)
      args.delta[row.statistic(head, query)] = delta;
    return {args.forward.logSumExp[row.statistic(head, query)], delta};
  }
};

/// Visits the query heads that share its keys one after another.
template <FloatType Type, int Width, bool Capped>
struct MmaKeyValueGradient {
  /// Registers hold two gradients of 128 columns at most, so a wider head takes a block per slab.
  static constexpr int kSlab = Width < 128 ? Width : 128, kSlabs = Width / kSlab;
  /// With a cap, more queries would spill registers.
  static constexpr int kQueries = Capped ? 16 : kStreamed<Width>;
  using QuerySweep = Sweep<kQueries, /*OwnsKeys=*/true>;

  struct Shared {
    SharedTile<kOwnedRows, Width> k, v;
    SharedTile<kQueries, Width> q[kStages], dOut[kStages];
    Vector<QueryStatistics, kQueries> statistics[kStages];
    typename QuerySweep::Shared sweep;
  };

  AttentionGradArguments args;
  RowFindings found;
  SoftCap cap{args.forward};

  ZEROCC_DEVICE void run() const {
    const AttentionArguments &forward = args.forward;
    OwnedTile tile = ownedTile(forward.kvHeads, forward.keyLength, kOwnedRows, /*lastFirst=*/false,
                               blockIndex() / kSlabs);
    if (found.firstRow && tile.batch < *found.firstRow)
      return;

    Shared &shared = sharedAs<Shared>();
    AttentionRow row(forward, tile.batch);
    HeadLayout kvHead = row.kvHead(tile.head);
    shared.k.startLoad(forward.k, kvHead, tile.first);
    shared.v.startLoad(forward.v, kvHead, tile.first);

    QuerySweep sweep(shared.sweep, row, tile.first, found.descents);
    int members = row.headsPerKvHead(), firstHead = tile.head * members;
    int slab = blockIndex() % kSlabs;
    float keptFactor = row.keptFactor();
    Strip<kSlab> dk, dv;

    auto startLoad = [&](SweepStep step) {
      startLoadOfQueries(row, firstHead + step.member, step);
    };
    sweep.run(members, startLoad, [&](SweepStep step, PairSet visible) {
      PairSet kept = sweep.keptPairs(step, firstHead + step.member);
      Strip<kQueries> weights = products(Type, shared.k, shared.q[step.stage]);
      Strip<kQueries> dScores = products(Type, shared.v, shared.dOut[step.stage]);
      differentiate<Capped>(
          weights, dScores, forward.scale, cap, keptFactor, visible, kept,
          [&](int i) { return shared.statistics[step.stage].at[Strip<kQueries>::column(i)]; });

      fillOutside(weights, kept, 0);
      addWeighted(Type, dv, weights, shared.dOut[step.stage], slab);
      addWeighted(Type, dk, dScores, shared.q[step.stage], slab);
    });

    dk.scaleRows(forward.scale, forward.scale);
    dv.scaleRows(keptFactor, keptFactor);
    shared.k.store(Type, dk, args.dk, kvHead, tile.first, slab);
    shared.v.store(Type, dv, args.dv, kvHead, tile.first, slab);
  }

  ZEROCC_DEVICE void startLoadOfQueries(const AttentionRow &row, int head, SweepStep step) const {
    Shared &shared = sharedAs<Shared>();
    HeadLayout layout = row.queryHead(head);
    shared.q[step.stage].startLoad(args.forward.q, layout, step.first);
    shared.dOut[step.stage].startLoad(args.dOut, layout, step.first);
    if (threadIndex() >= kQueries)
      return;

    int query = step.first + threadIndex();
    bool exists = query < layout.length;
    int64_t at = exists ? row.statistic(head, query) : 0;
    QueryStatistics &statistics = shared.statistics[step.stage].at[threadIndex()];
    startCopy<sizeof(float)>(&statistics.logSumExp, args.forward.logSumExp + at, exists);
    startCopy<sizeof(float)>(&statistics.delta, args.delta + at, exists);
  }
};

} // namespace

Launches tensorCoreLaunches(const AttentionGradArguments &args, RowFindings found) {
  const AttentionArguments &shape = args.forward;
  int64_t queryTiles = tileCount(shape.batch, shape.heads, shape.queryLength, kOwnedRows);
  int64_t keyTiles = tileCount(shape.batch, shape.kvHeads, shape.keyLength, kOwnedRows);

  return withVariant(shape, [&]<FloatType Type, int Width, bool Capped>() {
    MmaQueryGradient<Type, Width, Capped> ofQueries{args, found};
    MmaKeyValueGradient<Type, Width, Capped> ofKeys{args, found};
    return Launches{launchOf(ofQueries, queryTiles, kMmaThreads),
                    launchOf(ofKeys, keyTiles * ofKeys.kSlabs, kMmaThreads)};
  });
}

} // namespace zerocc::kernels::cuda
