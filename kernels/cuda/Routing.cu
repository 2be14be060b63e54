// The kernels of `top_k` and `group_by`.

#include "kernels/cuda/Simt.h"

#include <bit>

namespace zerocc::kernels::cuda {
namespace {

constexpr int kLastLane = kWarpThreads - 1;

ZEROCC_DEVICE int64_t gridWarps() { return gridThreads() / kWarpThreads; }

int64_t blocksForWarps(int64_t warps) { return streamingBlocks(warps * kWarpThreads, 1); }

/// A warp takes a row, and finds `k` times the best element that is worse than the last.
struct TopK {
  TopKArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t row = gridWarp(); row < args.rows; row += gridWarps()) {
      const float *input = args.input + row * args.n;

      uint64_t last = UINT64_MAX;
      for (int64_t at = row * args.k; at < (row + 1) * args.k; ++at) {
        last = bestBelow(last, input);
        if (laneIndex() == 0) {
          args.indices[at] = indexOf(last);
          args.values[at] = input[indexOf(last)];
        }
      }
    }
  }

  /// No two elements of a row have the same merit, and none has 0 or the largest integer.
  ZEROCC_DEVICE static uint64_t meritOf(float value, uint32_t index) {
    return uint64_t{sortKey(value)} << 32 | (INT32_MAX - index);
  }

  ZEROCC_DEVICE static int32_t indexOf(uint64_t merit) {
    return INT32_MAX - static_cast<int32_t>(merit);
  }

  ZEROCC_DEVICE uint64_t bestBelow(uint64_t bound, const float *input) const {
    uint64_t best = 0;
    for (uint32_t index = laneIndex(); index < args.n; index += kWarpThreads) {
      uint64_t merit = meritOf(input[index], index);
      best = merit < bound && merit > best ? merit : best;
    }
    return maxOverLanes<kWarpThreads>(best);
  }
};

//===--- group_by ---===//
//
// A warp takes a run of the keys, and has a counter of its own for each group. So nothing needs an
// atomic, and the order is that of the input.

/// Counts the keys of one run. `visit(index, group, before)` gets each element, with its group or
/// -1, and what its counter held when its turn came.
template <typename Visit>
ZEROCC_DEVICE void countRun(const GroupByArguments &args, int keyBits, int64_t run, Visit visit) {
  int64_t length = ceilDiv(args.count, args.runs * kWarpThreads) * kWarpThreads;
  int64_t end = lesserOf((run + 1) * length, args.count);

  for (int64_t first = run * length; first < end; first += kWarpThreads) {
    int64_t index = first + laneIndex();
    int32_t key = index < end ? args.keys[index] : -1;
    bool hasGroup = key >= 0 && key < args.groups;

    uint32_t peers = ballot(hasGroup);
    for (int bit = 0; bit < keyBits; ++bit) {
      bool isSet = (key >> bit & 1) != 0;
      uint32_t votes = ballot(isSet);
      peers &= isSet ? votes : ~votes;
    }
    int earlierPeers = countBits(peers & ((1U << laneIndex()) - 1));

    int32_t counted = hasGroup ? args.counters[key * args.runs + run] : 0;
    syncWarp();
    if (hasGroup && earlierPeers == 0)
      args.counters[key * args.runs + run] = counted + countBits(peers);
    syncWarp();

    if (index < end)
      visit(index, hasGroup ? key : -1, counted + earlierPeers);
  }
}

/// It also marks every row as empty.
struct CountKeys {
  GroupByArguments args;
  int keyBits;

  ZEROCC_DEVICE void run() const {
    for (int64_t row = gridThread(); row < args.rows; row += gridThreads())
      args.sources[row] = -1;

    for (int64_t run = gridWarp(); run < args.runs; run += gridWarps()) {
      for (int64_t group = laneIndex(); group < args.groups; group += kWarpThreads)
        args.counters[group * args.runs + run] = 0;
      syncWarp();
      countRun(args, keyBits, run, [](int64_t, int32_t, int32_t) {});
    }
  }
};

/// A warp takes a group. Each of its counters becomes the sum of those of earlier runs.
struct SumRuns {
  GroupByArguments args;

  ZEROCC_DEVICE void run() const {
    int64_t length = ceilDiv(args.runs, kWarpThreads), begin = laneIndex() * length;
    int64_t end = lesserOf(begin + length, args.runs);

    for (int64_t group = gridWarp(); group < args.groups; group += gridWarps()) {
      int32_t *counters = args.counters + group * args.runs, own = 0;
      for (int64_t run = begin; run < end; ++run)
        own += counters[run];

      int32_t sum = sumUpToLane(own) - own;
      for (int64_t run = begin; run < end; ++run) {
        int32_t count = counters[run];
        counters[run] = sum;
        sum += count;
      }
      if (laneIndex() == kLastLane)
        args.sizes[group] = sum;
    }
  }
};

/// A warp takes a part. It gives each group its first row, and cuts its size to the rows left.
struct AllotRows {
  GroupByArguments args;

  ZEROCC_DEVICE void run() const {
    int64_t groups = args.groups / args.parts;
    auto rows = static_cast<int32_t>(args.rows / args.parts);

    for (int64_t part = gridWarp(); part < args.parts; part += gridWarps()) {
      int32_t taken = 0;
      for (int64_t first = 0; first < groups; first += kWarpThreads) {
        int64_t group = part * groups + first + laneIndex();
        bool exists = first + laneIndex() < groups;
        int32_t size = exists ? args.sizes[group] : 0, end = taken + sumUpToLane(size);
        taken = shuffle(end, kLastLane);

        if (exists) {
          int32_t start = lesserOf(end - size, rows);
          args.starts[group] = static_cast<int32_t>(part * rows + start);
          args.sizes[group] = lesserOf(end, rows) - start;
        }
      }
    }
  }
};

struct PlaceElements {
  GroupByArguments args;
  int keyBits;

  ZEROCC_DEVICE void run() const {
    auto place = [&](int64_t index, int32_t group, int32_t before) {
      int32_t row = group >= 0 && before < args.sizes[group] ? args.starts[group] + before : -1;
      args.places[index] = row;
      if (row >= 0)
        args.sources[row] = static_cast<int32_t>(index);
    };

    for (int64_t run = gridWarp(); run < args.runs; run += gridWarps())
      countRun(args, keyBits, run, place);
  }
};

} // namespace

Launches launchesFor(const TopKArguments &args) {
  return {launchOf(TopK{args}, blocksForWarps(args.rows))};
}

Launches launchesFor(const GroupByArguments &args) {
  auto keyBits = static_cast<int>(std::bit_width(static_cast<uint64_t>(args.groups - 1)));
  int64_t countingBlocks = std::max(blocksForWarps(args.runs), streamingBlocks(args.rows, 16));

  return {launchOf(CountKeys{args, keyBits}, countingBlocks),
          launchOf(SumRuns{args}, blocksForWarps(args.groups)),
          launchOf(AllotRows{args}, blocksForWarps(args.parts)),
          launchOf(PlaceElements{args, keyBits}, blocksForWarps(args.runs))};
}

} // namespace zerocc::kernels::cuda
