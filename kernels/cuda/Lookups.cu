// The kernels of `lookup_grad`, around its scatter-add, and that of `compact`.

#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {
namespace {

ZEROCC_DEVICE bool isInside(const LookupGradArguments &args, int32_t row) {
  return row >= 0 && row < args.rows;
}

struct ClearSlots {
  LookupGradArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t row = gridThread(); row < args.rows; row += gridThreads())
      args.slotOfRow[row] = -1;

    constexpr int n = kWideElements;
    int64_t elements = args.count * args.width;
    for (int64_t at = gridThread() * n; at < elements; at += gridThreads() * n)
      storeFloats(args.sums, FloatType::F32, at, elements - at, Floats<n>{});
  }
};

/// The updates of one row all store their number. Whichever stays, the row's sum is the same.
struct ClaimSlots {
  LookupGradArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t update = gridThread(); update < args.count; update += gridThreads())
      if (int32_t row = args.indices[update]; isInside(args, row))
        static_cast<volatile int32_t *>(args.slotOfRow)[row] = static_cast<int32_t>(update);
  }
};

struct FindSlots {
  LookupGradArguments args;

  ZEROCC_DEVICE void run() const {
    for (int64_t update = gridThread(); update < args.count; update += gridThreads()) {
      int32_t row = args.indices[update];
      args.slotOfUpdate[update] = isInside(args, row) ? args.slotOfRow[row] : -1;
    }
  }
};

/// A warp writes each row of the result: from its slot or its addend, or as zeros.
struct WriteRows {
  LookupGradArguments args;

  ZEROCC_DEVICE void run() const {
    constexpr int n = kWideElements;
    for (int64_t row = gridWarp(); row < args.rows; row += gridThreads() / kWarpThreads) {
      int64_t from = args.sums ? args.slotOfRow[row] : row;
      const float *source = from < 0 ? nullptr : args.sums ? args.sums : args.addend;

      for (int64_t column = int64_t{n} * laneIndex(); column < args.width;
           column += int64_t{n} * kWarpThreads) {
        int64_t left = args.width - column;
        storeFloats(args.result, args.resultType, row * args.width + column, left,
                    loadFloats<n>(source, FloatType::F32, from * args.width + column, left));
      }
    }
  }
};

/// One block. Each thread takes a run of the input, and starts after what the earlier runs keep.
struct Compact {
  struct Shared {
    int32_t keptBy[kBlockThreads];
  };

  CompactArguments args;

  ZEROCC_DEVICE void run() const {
    int64_t length = ceilDiv(args.count, kBlockThreads), begin = threadIndex() * length;
    int64_t end = begin + length < args.count ? begin + length : args.count;

    int32_t own = 0;
    for (int64_t index = begin; index < end; ++index)
      own += args.input[index] >= 0 ? 1 : 0;
    Shared &shared = sharedAs<Shared>();
    shared.keptBy[threadIndex()] = own;
    syncBlock();

    int32_t next = 0, total = 0;
    for (int thread = 0; thread < kBlockThreads; ++thread) {
      next += thread < threadIndex() ? shared.keptBy[thread] : 0;
      total += shared.keptBy[thread];
    }

    for (int64_t index = begin; index < end; ++index) {
      int32_t value = args.input[index];
      args.places[index] = value < 0 ? -1 : next;
      if (value >= 0) {
        args.kept[next] = value;
        args.sources[next++] = static_cast<int32_t>(index);
      }
      if (index >= total)
        args.kept[index] = args.sources[index] = -1;
    }
  }
};

} // namespace

Launches launchesFor(const LookupGradArguments &args) {
  KernelLaunch add = launchesFor(args.additions()).front();
  KernelLaunch write = launchOf(WriteRows{args}, streamingBlocks(args.rows * kWarpThreads, 1));
  if (!args.sums)
    return args.addend == args.result ? Launches{add} : Launches{write, add};

  int64_t mostCleared = std::max(args.rows, args.count * args.width);
  return {launchOf(ClearSlots{args}, streamingBlocks(mostCleared, kWideElements)),
          launchOf(ClaimSlots{args}, streamingBlocks(args.count, 1)),
          launchOf(FindSlots{args}, streamingBlocks(args.count, 1)), add, write};
}

Launches launchesFor(const CompactArguments &args) { return {launchOf(Compact{args}, 1)}; }

} // namespace zerocc::kernels::cuda
