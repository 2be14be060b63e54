// The loop of each attention kernel on tensor cores. It streams tiles of the other side past the
// positions that a block owns, and tells each lane which of its pairs the masks keep.

#ifndef ZEROCC_KERNELS_CUDA_MMASWEEP_H
#define ZEROCC_KERNELS_CUDA_MMASWEEP_H

#include "kernels/cuda/MmaTiles.h"

namespace zerocc::kernels::cuda {

/// Scores are kept in base 2, which is what the GPU exponentiates.
constexpr float kLog2E = 1.44269504F, kLn2 = 0.693147181F;

/// One tile loads while the one before is in use.
constexpr int kStages = 2;

struct SweepStep {
  int first;  // position of the streamed tile
  int member; // of the query heads that share a key head
  int stage;  // which of the buffers holds it
};

/// Bit `i` stands for a lane's value `i` in a strip of pairs.
using PairSet = uint32_t;
constexpr PairSet kEveryPair = ~PairSet{0};

template <int Columns>
ZEROCC_DEVICE void fillOutside(Strip<Columns> &strip, PairSet pairs, float value) {
  if (pairs == kEveryPair)
    return;

  ZEROCC_UNROLL
  for (int i = 0; i < strip.kValues; ++i)
    strip[i] = pairs >> i & 1 ? strip[i] : value;
}

/// Streams `Rows` positions at a time.
template <int Rows, bool OwnsKeys>
class Sweep {
public:
  using Pairs = Strip<Rows>;
  static_assert(Pairs::kValues <= 8 * sizeof(PairSet));

  struct Shared {
    int32_t segments[kStages][Rows];
    PositionRange foundByWarp[kMmaWarps];
  };

  /// `descents`, unless it is null, is what `FindDescentsArguments` found.
  ZEROCC_DEVICE Sweep(Shared &shared, const AttentionRow &row, int firstOwned,
                      const int32_t *descents)
      : shared(shared), row(row), firstOwned(firstOwned),
        range(OwnsKeys ? row.queriesOf(firstOwned, kOwnedRows)
                       : row.keysOf(firstOwned, kOwnedRows)) {
    if (!row.hasSegments())
      return;

    ownedSegments[0] = *row.segmentAt(firstOwned + ownedRow(0));
    ownedSegments[1] = *row.segmentAt(firstOwned + ownedRow(1));
    if (descents && *descents == 0)
      narrowByBisection();
    else
      narrowToOwnedSegments();
  }

  /// Calls `startLoad(step)` and later `use(step, visiblePairs)`, for each tile and `members`
  /// heads. A warp that sees nothing of a tile does not use it. Copies that were started earlier
  /// arrive with the first tile, and afterwards shared memory is free.
  template <typename StartLoad, typename Use>
  ZEROCC_DEVICE void run(int members, StartLoad startLoad, Use use) const {
    SweepStep next = {members > 0 ? range.begin : range.end, 0, 0}, arrived = {range.end, 0, 0};
    do {
      if (next.first < range.end) {
        startLoad(next);
        startLoadOfSegments(next);
      }

      if (arrived.first < range.end)
        if (PairSet visible = visiblePairs(arrived); ballot(visible != 0) != 0)
          use(arrived, visible);

      // One barrier both publishes the next tile and frees this one's buffers.
      awaitCopies();
      syncBlock();
      arrived = next;
      next = after(next, members);
    } while (arrived.first < range.end);
  }

  /// The pairs that dropout keeps.
  ZEROCC_DEVICE PairSet keptPairs(SweepStep step, int head) const {
    if (!row.hasDropout())
      return kEveryPair;

    static_assert(Rows <= kOwnedRows && kOwnedRows * kMaxAttentionLength <= int64_t{1} << 32,
                  "a tile's counters must be one run");
    int firstQuery = OwnsKeys ? step.first : firstOwned;
    int firstKey = OwnsKeys ? firstOwned : step.first;
    DropoutRun draws = row.dropoutFrom(head, firstQuery, firstKey);
    return pairsWhere(step, [&](int query, int key) {
      return draws.keeps(row.dropoutOffset(query - firstQuery, key - firstKey));
    });
  }

private:
  ZEROCC_DEVICE static SweepStep after(SweepStep step, int members) {
    if (step.member + 1 < members)
      return {step.first, step.member + 1, step.stage ^ 1};
    return {step.first + Rows, 0, step.stage ^ 1};
  }

  /// Drops the positions at either end whose ids lie outside those of the owned tile. For packed
  /// documents that leaves exactly the ones that the tile touches.
  ZEROCC_DEVICE void narrowToOwnedSegments() {
    static_assert(kOwnedRows == 2 * kWarpThreads);
    int32_t one = *row.segmentAt(firstOwned + laneIndex());
    int32_t other = *row.segmentAt(firstOwned + kWarpThreads + laneIndex());
    int32_t lowest = minOverWarp(one < other ? one : other);
    int32_t highest = maxOverLanes<kWarpThreads>(one < other ? other : one);

    PositionRange found = {range.end, range.begin};
    for (int position = range.begin + threadIndex(); position < range.end; position += kMmaThreads)
      if (int32_t segment = *row.segmentAt(position); lowest <= segment && segment <= highest)
        found = hull(found, {position, position + 1});

    found = {minOverWarp(found.begin), maxOverLanes<kWarpThreads>(found.end)};
    if (laneIndex() == 0)
      shared.foundByWarp[warpIndex()] = found;
    syncBlock();

    for (PositionRange part : shared.foundByWarp)
      found = hull(found, part);
    range = found;
  }

  /// The same for ids that never decrease, without reading those of the whole range.
  ZEROCC_DEVICE void narrowByBisection() {
    int32_t lowest = *row.segmentAt(firstOwned);
    int32_t highest = *row.segmentAt(firstOwned + kOwnedRows - 1);
    range.begin = firstWhere([&](int32_t segment) { return segment >= lowest; });
    range.end = firstWhere([&](int32_t segment) { return segment > highest; });
  }

  /// The first position of the range from which on `holds(id)`, or its end.
  template <typename Test>
  ZEROCC_DEVICE int firstWhere(Test holds) const {
    PositionRange open = range;
    while (open.begin < open.end) {
      int middle = (open.begin + open.end) / 2;
      open = holds(*row.segmentAt(middle)) ? PositionRange{open.begin, middle}
                                           : PositionRange{middle + 1, open.end};
    }
    return open.begin;
  }

  ZEROCC_DEVICE static int32_t minOverWarp(int32_t value) {
    return ~maxOverLanes<kWarpThreads>(~value);
  }

  ZEROCC_DEVICE static PositionRange hull(PositionRange one, PositionRange other) {
    return {one.begin < other.begin ? one.begin : other.begin,
            one.end > other.end ? one.end : other.end};
  }

  ZEROCC_DEVICE void startLoadOfSegments(SweepStep step) const {
    if (row.hasSegments() && threadIndex() < Rows)
      startCopy<sizeof(int32_t)>(&shared.segments[step.stage][threadIndex()],
                                 row.segmentAt(step.first + threadIndex()), /*exists=*/true);
  }

  ZEROCC_DEVICE PairSet visiblePairs(SweepStep step) const {
    PairSet visible = kEveryPair;
    if (!reachesWholeStrip(step))
      visible = pairsWhere(step, [&](int query, int key) { return row.reaches(query, key); });

    if (row.hasSegments()) {
      ZEROCC_UNROLL
      for (int i = 0; i < Pairs::kValues; ++i)
        if (shared.segments[step.stage][Pairs::column(i)] != ownedSegments[Pairs::half(i)])
          visible &= ~(PairSet{1} << i);
    }
    return visible;
  }

  /// What a query reaches is a band, so two opposite corners decide.
  ZEROCC_DEVICE bool reachesWholeStrip(SweepStep step) const {
    int top = firstOwned + warpIndex() * kStripRows, bottom = top + kStripRows - 1;
    int left = step.first, right = left + Rows - 1;
    return OwnsKeys ? row.reaches(right, top) && row.reaches(left, bottom)
                    : row.reaches(top, right) && row.reaches(bottom, left);
  }

  /// It stays a loop. Unrolled, nvcc would compute it even where it is not needed, and keep a part
  /// of each pair's test in registers.
  template <typename Test>
  ZEROCC_DEVICE PairSet pairsWhere(SweepStep step, Test test) const {
    constexpr int kAtOnce = Strip<16>::kValues;
    PairSet pairs = 0;
    ZEROCC_NO_UNROLL
    for (int left = 0; left < Rows; left += 16) {
      PairSet some = 0;
      ZEROCC_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        int own = firstOwned + ownedRow(Pairs::half(i));
        int other = step.first + left + Pairs::column(i);
        some |= PairSet{OwnsKeys ? test(other, own) : test(own, other)} << i;
      }
      pairs |= some << left / 16 * kAtOnce;
    }
    return pairs;
  }

  Shared &shared;
  const AttentionRow &row;
  int firstOwned;
  PositionRange range;
  int32_t ownedSegments[2] = {}; // of this lane's two rows
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_MMASWEEP_H
