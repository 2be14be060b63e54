// The records and kernel arguments that take a step from reduced gradients to new weights.
// All of it runs on the device: the host only writes hyperparameters and reads decisions.

#ifndef ZEROCC_KERNELS_STEP_H
#define ZEROCC_KERNELS_STEP_H

#include "kernels/Arguments.h"
#include "kernels/Layout.h"

namespace zerocc::kernels {

enum class ScheduleKind : int32_t {
  // transformers.Trainer's
  Constant,
  ConstantWithWarmup,
  Linear,
  Cosine,
  CosineWithMinLr,
  WarmupStableDecay,
  // DeepSpeed's
  WarmupLR,
  WarmupDecayLR,
  WarmupCosineLR,
};

enum class DecayShape : int32_t { Cosine, Linear, OneMinusSqrt };

struct Schedule {
  ScheduleKind kind = ScheduleKind::Linear;
  int64_t warmupSteps = 0, totalSteps = 0;
  double cycles = 0.5;
  double minRatio = 0; // the floor of CosineWithMinLr, WarmupStableDecay and WarmupCosineLR
  int64_t stableSteps = 0, decaySteps = 0;
  DecayShape decayShape = DecayShape::Cosine;
  bool logWarmup = true;
  double warmupMinLr = 0, warmupMaxLr = 0, warmupMinRatio = 0;
};

struct LossScaling {
  bool dynamic = false, consecutiveHysteresis = false;
  int32_t window = 1000, hysteresis = 2;
  float minScale = 1;
};

struct Hyperparameters {
  double learningRate = 0, muonLearningRate = 0;
  double boost = 1; // LoRA+'s factor on the rate of some parameters
  double beta1 = 0, beta2 = 0, epsilon = 0, weightDecay = 0;
  double momentum = 0, dampening = 0; // SGD's; Muon shares the momentum
  bool nesterov = false;
  double maxGradNorm = 0; // 0 does not clip
  double normType = 2;
  Schedule schedule;
  LossScaling lossScaling;
};

/// What the device carries from step to step.
struct StepState {
  int64_t attempts = 0, updates = 0, lastOverflow = -1;
  float lossScale = 1;
  int32_t hysteresis = 0;
};

/// What one step decided. The update kernels read it, and the host reports it afterwards.
struct StepDecision {
  double loss, count; // the mean over `count` targets; 0 when there are none
  double gradNorm;    // before clipping; not finite when the step is skipped
  double learningRate, muonLearningRate;
  float lossScale;                         // the one used
  float gradientScale;                     // unscales, averages and clips in one factor
  double biasCorrection1, biasCorrection2; // 1 - beta^t
  int64_t update;                          // t, from 1
  bool skipped; // a gradient was not finite, or there was no target: nothing changes
  bool overflowAtMinScale;
  /// The model's check that failed, from 1, or 0; and the first global micro-batch that failed one.
  int32_t failedCheck, failedMicroBatch;
  /// The mean balance loss, and the busiest expert's tokens over an even share; 0 without experts.
  double balanceLoss, mostExpertLoad;
};

/// A micro-batch that fails check n reports n times this as its count, and the step is skipped.
constexpr float kFailedCheckCount = -0x1p100F;

static_assert(sizeof(Hyperparameters) <= kRecordBytes && sizeof(StepState) <= kRecordBytes &&
              sizeof(StepDecision) <= kRecordBytes);

/// Clears the statistics and sets the seed of the backward pass to lossScale / expectedCount.
struct BeginStepArguments {
  const StepState *state;
  const float *expectedCount;
  float *seed;
  int64_t *statistics;
  int64_t words;
};

/// What a model that learns preferences makes of one row.
struct RowScores {
  float logProbability, reward;
};

/// Stores the loss of global micro-batch `microBatch * worldSize + rank`.
struct RecordLossArguments {
  const float *sum, *count;
  int64_t *statistics;
  int64_t microBatch, rank, worldSize;
  /// With experts: so many loads, and then the balance loss.
  const float *routing = nullptr;
  int64_t loads = 0, accumulation = 0;
  /// With preferences.
  const RowScores *scores = nullptr;
  int64_t scoredRows = 0;
};

/// Merges whole blocks of a gradient into this rank's partial norm. The result has the same bits
/// however the blocks are ordered or divided among calls, threads and ranks.
struct PartialNormArguments {
  const void *gradient;
  int64_t *statistics;
  int64_t elements, rank;
  FloatType type;
  double normType;
};

/// Turns all-reduced statistics into a decision and advances the state. The gradients were seeded
/// with lossScale / expectedCount; the factor that it decides makes them means over the true count.
/// With no state it fills only the loss and the count.
struct DecideStepArguments {
  const int64_t *statistics;
  const Hyperparameters *hyperparameters;
  StepState *state;
  const float *expectedCount;
  StepDecision *decision;
  int64_t worldSize, accumulation;
  /// The divisor of a mean is max(count, leastCount) + countOffset.
  double leastCount = 0, countOffset = 0;
  int64_t loads = 0;
};

enum class Algorithm : uint8_t {
  AdamW,
  Adam, // adds the decay to the gradient
  Lion,
  Sgd,
  Adagrad,
  MuonMomentum, // advances the momentum and writes the Nesterov direction to `copy`; has no master
  MuonApply, // decays the master and subtracts muonLearningRate * `gradient`, which is not scaled
};

/// One pass over a shard. On a skipped step it changes no master or moment but still writes `copy`.
/// An element's result does not depend on its place in the shard.
struct UpdateArguments {
  Algorithm algorithm;
  const void *gradient;
  float *master;
  void *firstMoment, *secondMoment; // an algorithm with one moment uses the first
  void *copy;                       // the new weights, rounded to `copyType`
  const int64_t *undecayed; // sorted [begin, end) pairs of bucket elements, at block boundaries
  int64_t undecayedRanges;
  const int64_t *boosted; // likewise, the elements whose rate is multiplied by `boost`
  int64_t boostedRanges;
  const Hyperparameters *hyperparameters;
  const StepDecision *decision;
  int64_t firstElement, elements; // the shard's place in its bucket, in whole blocks
  FloatType gradientType, copyType;
  /// AdamW's moments are blocks of `kSigned8` and `kUnsigned8`, and not float32. The weights are
  /// updated from the advanced moments before those are rounded.
  bool quantizedMoments = false;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_STEP_H
