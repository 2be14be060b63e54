// The optimizer update and the scalar kernels that decide it.

#include "kernels/Decide.h"
#include "kernels/Moments.h"
#include "kernels/Optimizers.h"
#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {
namespace {

struct Update {
  struct Shared {
    UpdateCoefficients byGroup[kParameterGroups];
  };

  UpdateArguments args;

  ZEROCC_DEVICE void run() const {
    constexpr int n = kWideElements;
    constexpr FloatType f32 = FloatType::F32;
    Shared &shared = sharedAs<Shared>();
    bool skipped = args.decision->skipped;
    if (int group = threadIndex(); group < kParameterGroups)
      shared.byGroup[group] = updateCoefficients(args, group);
    syncBlock();

    for (int64_t at = gridThread() * n; at < args.elements; at += gridThreads() * n) {
      int64_t left = args.elements - at;
      Floats<n> master = loadFloats<n>(args.master, f32, at, left), copy = master;
      if (!skipped) {
        Floats<n> first = loadFloats<n>(args.firstMoment, f32, at, left);
        Floats<n> second = loadFloats<n>(args.secondMoment, f32, at, left);
        // Last, because widening it waits for the load.
        Floats<n> gradient = loadFloats<n>(args.gradient, args.gradientType, at, left);
        UpdateCoefficients c = shared.byGroup[parameterGroup(args, args.firstElement + at)];
        ZEROCC_UNROLL
        for (int i = 0; i < n; ++i)
          copy.at[i] = updateElement(args.algorithm, c, gradient.at[i], master.at[i], first.at[i],
                                     second.at[i]);
        storeFloats(args.master, f32, at, left, master);
        storeFloats(args.firstMoment, f32, at, left, first);
        storeFloats(args.secondMoment, f32, at, left, second);
      }
      storeFloats(args.copy, args.copyType, at, left, copy);
    }
  }
};

ZEROCC_DEVICE_TABLE MomentTable<true> kFirstTable = kMomentTable<true>;
ZEROCC_DEVICE_TABLE MomentTable<false> kSecondTable = kMomentTable<false>;

/// 8-bit AdamW. A warp takes a block of moments, and so finds its scale without a barrier.
struct QuantizedUpdate {
  static constexpr int kLaneElements = kBlockElements / kWarpThreads;

  /// Enough that a warp's share of copying the tables is little beside them.
  static constexpr int kLeastBlocksOfWarp = 8;

  struct Shared {
    MomentTable<true> first;
    MomentTable<false> second;
    UpdateCoefficients byGroup[kParameterGroups];
  };

  UpdateArguments args;

  /// A lane's part of a block, which is aligned only to words.
  struct Coded {
    ZEROCC_DEVICE explicit Coded(MomentBlock &block)
        : block(block), codes{words()[0], words()[1]}, scale(block.scale) {}

    ZEROCC_DEVICE uint32_t *words() const {
      return reinterpret_cast<uint32_t *>(block.codes) + 2 * laneIndex();
    }

    template <typename Table>
    ZEROCC_DEVICE float decode(const Table &table, int i) const {
      return table.values[codes[i / 4] >> 8 * (i % 4) & 0xff] * scale;
    }

    template <typename Table>
    ZEROCC_DEVICE void store(const Table &table, const Floats<kLaneElements> &values) const {
      auto largest = bitCast<float>(maxOverLanes<kWarpThreads>(largestMagnitude(values)));
      float factor = reciprocalOfScale(largest);

      uint32_t packed[2] = {};
      ZEROCC_UNROLL
      for (int i = 0; i < kLaneElements; ++i)
        packed[i / 4] |= uint32_t{table.encode(values.at[i] * factor)} << 8 * (i % 4);

      words()[0] = packed[0];
      words()[1] = packed[1];
      if (laneIndex() == 0)
        block.scale = largest;
    }

    MomentBlock &block;
    uint32_t codes[2];
    float scale;
  };

  template <typename Table>
  ZEROCC_DEVICE static void copyTable(const Table &from, Table &to) {
    to.values[threadIndex()] = from.values[threadIndex()];
    for (int i = threadIndex(); i < Table::kNegativeBuckets + Table::kPositiveBuckets;
         i += kBlockThreads)
      to.offsets[i] = from.offsets[i];
  }

  ZEROCC_DEVICE void advance(const Shared &shared, int64_t at,
                             Floats<kLaneElements> &master) const {
    constexpr int n = kLaneElements;
    Coded first(static_cast<MomentBlock *>(args.firstMoment)[at / kBlockElements]);
    Coded second(static_cast<MomentBlock *>(args.secondMoment)[at / kBlockElements]);
    Floats<n> gradient = loadFloats<n>(args.gradient, args.gradientType, at, n), firsts, seconds;
    UpdateCoefficients c = shared.byGroup[parameterGroup(args, args.firstElement + at)];

    ZEROCC_UNROLL
    for (int i = 0; i < n; ++i) {
      firsts.at[i] = first.decode(shared.first, i);
      seconds.at[i] = second.decode(shared.second, i);
      updateElement(Algorithm::AdamW, c, gradient.at[i], master.at[i], firsts.at[i], seconds.at[i]);
    }

    storeFloats(args.master, FloatType::F32, at, n, master);
    first.store(shared.first, firsts);
    second.store(shared.second, seconds);
  }

  ZEROCC_DEVICE void run() const {
    constexpr int n = kLaneElements;
    Shared &shared = sharedAs<Shared>();
    bool skipped = args.decision->skipped;
    copyTable(kFirstTable, shared.first);
    copyTable(kSecondTable, shared.second);
    if (int group = threadIndex(); group < kParameterGroups)
      shared.byGroup[group] = updateCoefficients(args, group);
    syncBlock();

    for (int64_t at = gridThread() * n; at < args.elements; at += gridThreads() * n) {
      Floats<n> master = loadFloats<n>(args.master, FloatType::F32, at, n);
      if (!skipped)
        advance(shared, at, master);
      storeFloats(args.copy, args.copyType, at, n, master);
    }
  }
};

struct BeginStep {
  BeginStepArguments args;
  ZEROCC_DEVICE void run() const { beginStep(args); }
};

struct RecordLoss {
  RecordLossArguments args;
  ZEROCC_DEVICE void run() const { recordLoss(args, threadIndex(), kBlockThreads); }
};

struct DecideStep {
  DecideStepArguments args;
  ZEROCC_DEVICE void run() const { decideStep(args); }
};

} // namespace

Launches launchesFor(const UpdateArguments &args) {
  if (args.quantizedMoments) {
    constexpr int kPerThread = QuantizedUpdate::kLeastBlocksOfWarp * QuantizedUpdate::kLaneElements;
    return {launchOf(QuantizedUpdate{args}, streamingBlocks(args.elements, kPerThread))};
  }
  return {launchOf(Update{args}, streamingBlocks(args.elements, kWideElements))};
}

Launches launchesFor(const BeginStepArguments &args) { return {launchOf(BeginStep{args}, 1, 1)}; }
Launches launchesFor(const RecordLossArguments &args) {
  return {launchOf(RecordLoss{args}, 1, args.loads + args.scoredRows > 0 ? kBlockThreads : 1)};
}
Launches launchesFor(const DecideStepArguments &args) { return {launchOf(DecideStep{args}, 1, 1)}; }

} // namespace zerocc::kernels::cuda
