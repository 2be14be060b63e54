// The optimizer update and the scalar kernels that decide it.

#include "kernels/Decide.h"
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
  return {launchOf(Update{args}, streamingBlocks(args.elements, kWideElements))};
}

Launches launchesFor(const BeginStepArguments &args) { return {launchOf(BeginStep{args}, 1, 1)}; }
Launches launchesFor(const RecordLossArguments &args) {
  return {launchOf(RecordLoss{args}, 1, args.loads > 0 ? kBlockThreads : 1)};
}
Launches launchesFor(const DecideStepArguments &args) { return {launchOf(DecideStep{args}, 1, 1)}; }

} // namespace zerocc::kernels::cuda
