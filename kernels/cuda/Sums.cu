// Sum and ScatterAdd. One thread makes all the additions to an element, in the stated order.

#include "kernels/Quantize.h"
#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {
namespace {

struct Sum {
  SumArguments args;

  ZEROCC_DEVICE void run() const {
    constexpr int n = kWideElements;
    for (int64_t at = gridThread() * n; at < args.elements; at += gridThreads() * n) {
      int64_t left = args.elements - at;
      // Starting from zero would turn a converted -0 into +0.
      Floats<n> sum = args.addend ? loadFloats<n>(args.addend, args.addendType, at, left)
                                  : loadFloats<n>(args.pieces, args.pieceType.asFloat(), at, left);
      for (int64_t piece = args.addend ? 0 : 1; piece < args.pieceCount; ++piece)
        addTo(sum, loadFloats<n>(args.pieces, args.pieceType.asFloat(), piece * args.elements + at,
                                 left));
      storeFloats(args.out, args.outType.asFloat(), at, left, sum);
    }
  }
};

/// A warp is the team of Quantize.h, and keeps a few blocks in its registers.
struct QuantizedSum {
  static constexpr int kThreads = kWarpThreads, kLaneElements = kBlockElements / kThreads;
  static constexpr int kBlocksAtOnce = 4;

  SumArguments args;

  ZEROCC_DEVICE static int thread() { return laneIndex(); }
  ZEROCC_DEVICE static uint32_t largest(uint32_t bits) { return maxOverLanes<kThreads>(bits); }

  template <bool Add>
  ZEROCC_DEVICE static void load(float *values, const void *block, FloatType type) {
    ZEROCC_UNROLL
    for (int i = 0; i < kLaneElements; ++i) {
      float term = loadFloat(block, type, thread() + i * kThreads);
      values[i] = Add ? values[i] + term : term;
    }
  }

  template <FloatType Type>
  ZEROCC_DEVICE static void storeAs(const float *values, void *block) {
    ZEROCC_UNROLL
    for (int i = 0; i < kLaneElements; ++i)
      storeFloat(block, Type, thread() + i * kThreads, values[i]);
  }

  ZEROCC_DEVICE static void store(const float *values, void *block, FloatType type) {
    if (type == FloatType::F32)
      storeAs<FloatType::F32>(values, block);
    else if (type == FloatType::BF16)
      storeAs<FloatType::BF16>(values, block);
    else
      storeAs<FloatType::F16>(values, block);
  }

  ZEROCC_DEVICE void run() const {
    int64_t blocks = args.elements / kBlockElements;
    int64_t step = gridThreads() / kWarpThreads * kBlocksAtOnce;
    for (int64_t first = gridWarp() * kBlocksAtOnce; first < blocks; first += step)
      sumQuantizedBlocks<QuantizedSum, kBlocksAtOnce>(args, first);
  }
};

/// A warp owns a slab of columns in the rows of one residue class. It scans all the indices, 32 at
/// a time, and applies those that are its own, so it needs no sort, no scratch and no atomics.
/// Padding gives one row thousands of updates, so a row stays in registers until another is named.
struct ScatterAdd {
  static constexpr int kLaneColumns = 4, kSlabColumns = kLaneColumns * kWarpThreads;
  static constexpr int kClasses = 256, kUpdatesAtOnce = 8;

  ScatterAddArguments args;
  int64_t slabs;

  /// This lane's columns of the row that was updated last.
  struct OpenRow {
    const ScatterAddArguments &args;
    int64_t column;
    int32_t row = -1;
    Floats<kLaneColumns> sum = {};

    ZEROCC_DEVICE VectorAt placeIn(int64_t line) const {
      return {line * args.width + column, args.width - column};
    }

    /// Row -1 is none.
    ZEROCC_DEVICE void moveTo(int32_t next) {
      if (next == row)
        return;
      VectorAt from = placeIn(next), to = placeIn(row);
      if (row >= 0)
        storeFloats(args.destination, FloatType::F32, to.index, to.available, sum);
      if (next >= 0)
        sum =
            loadFloats<kLaneColumns>(args.destination, FloatType::F32, from.index, from.available);
      row = next;
    }
  };

  /// Applies the updates of the first few of `lanes`, and returns the rest.
  ZEROCC_DEVICE uint32_t applySome(OpenRow &open, int64_t first, int32_t row,
                                   uint32_t lanes) const {
    VectorAt places[kUpdatesAtOnce];
    uint32_t rest = lanes;
    ZEROCC_UNROLL
    for (VectorAt &place : places) {
      place = open.placeIn(first + lowestBit(rest != 0 ? rest : lanes));
      rest &= rest - 1;
    }
    Floats<kLaneColumns> updates[kUpdatesAtOnce];
    loadTogether(updates, args.updates, args.updateType, places);
    ZEROCC_UNROLL
    for (const Floats<kLaneColumns> &update : updates) {
      if (lanes != 0) {
        open.moveTo(shuffle(row, lowestBit(lanes)));
        addTo(open.sum, update);
      }
      lanes &= lanes - 1;
    }
    return rest;
  }

  ZEROCC_DEVICE void run() const {
    int64_t rowClass = gridWarp() / slabs;
    OpenRow open{args, gridWarp() % slabs * kSlabColumns + laneIndex() * kLaneColumns};
    for (int64_t first = 0; first < args.count; first += kWarpThreads) {
      int32_t row = first + laneIndex() < args.count ? args.indices[first + laneIndex()] : -1;
      uint32_t owned = ballot(row >= 0 && row < args.rows && row % kClasses == rowClass);
      while (owned != 0)
        owned = applySome(open, first, row, owned);
    }
    open.moveTo(-1);
  }
};

} // namespace

Launches launchesFor(const SumArguments &args) {
  if (isQuantized(args))
    return {launchOf(
        QuantizedSum{args},
        streamingBlocks(args.elements, QuantizedSum::kLaneElements * QuantizedSum::kBlocksAtOnce))};
  return {launchOf(Sum{args}, streamingBlocks(args.elements, kWideElements))};
}

Launches launchesFor(const ScatterAddArguments &args) {
  int64_t slabs = ceilDiv(args.width, ScatterAdd::kSlabColumns);
  int64_t classes = std::min<int64_t>(args.rows, ScatterAdd::kClasses);
  return {launchOf(ScatterAdd{args, slabs}, ceilDiv(slabs * classes, kBlockWarps))};
}

} // namespace zerocc::kernels::cuda
