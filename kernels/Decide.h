// The scalar kernels of a step, each run by one thread. Step.h describes their arguments.

#ifndef ZEROCC_KERNELS_DECIDE_H
#define ZEROCC_KERNELS_DECIDE_H

#include "kernels/Norm.h"
#include "kernels/Schedule.h"
#include "kernels/Step.h"

namespace zerocc::kernels {

/// One micro-batch's word of the statistics.
struct LossRecord {
  float sum, count;
};

ZEROCC_PORTABLE float backwardSeed(float lossScale, float expectedCount) {
  return expectedCount > 0 ? lossScale / expectedCount : lossScale;
}

/// With no seed, as in evaluation, it only clears the statistics.
ZEROCC_PORTABLE void beginStep(const BeginStepArguments &args) {
  for (int64_t word = 0; word < args.words; ++word)
    args.statistics[word] = 0;
  if (args.seed)
    *args.seed = backwardSeed(args.state->lossScale, *args.expectedCount);
}

/// A large model has thousands of loads, which several threads may divide among them.
ZEROCC_PORTABLE void recordLoss(const RecordLossArguments &args, int thread = 0, int threads = 1) {
  int64_t microBatch = args.microBatch * args.worldSize + args.rank;
  int64_t *losses = args.statistics + args.worldSize * kNormWords;
  if (thread == 0)
    losses[microBatch] = bitCast<int64_t>(LossRecord{*args.sum, *args.count});

  int64_t *scores =
      args.statistics + statisticsWords(args.worldSize, args.accumulation, args.loads);
  for (int64_t row = thread; row < args.scoredRows; row += threads)
    scores[microBatch * args.scoredRows + row] = bitCast<int64_t>(args.scores[row]);
  if (args.loads == 0)
    return;

  int64_t microBatches = args.worldSize * args.accumulation;
  int64_t *balances = losses + microBatches, *loads = balances + microBatches;
  if (thread == 0)
    balances[microBatch] = bitCast<uint32_t>(args.routing[args.loads]);
  for (int64_t expert = thread; expert < args.loads; expert += threads)
    loads[expert] += static_cast<int64_t>(args.routing[expert]);
}

ZEROCC_PORTABLE void summarizeRouting(StepDecision &decision, const DecideStepArguments &args) {
  int64_t microBatches = args.worldSize * args.accumulation;
  const int64_t *balances = args.statistics + statisticsWords(args.worldSize, args.accumulation);
  const int64_t *loads = balances + microBatches;

  // Only a micro-batch without tokens has a balance loss of 0.
  double sum = 0, filled = 0;
  for (int64_t microBatch = 0; microBatch < microBatches; ++microBatch) {
    sum += bitCast<float>(static_cast<uint32_t>(balances[microBatch]));
    filled += balances[microBatch] != 0 ? 1 : 0;
  }
  decision.balanceLoss = sum / fmax(filled, 1.0);

  int64_t total = 0, most = 0;
  for (int64_t expert = 0; expert < args.loads; ++expert) {
    total += loads[expert];
    most = loads[expert] > most ? loads[expert] : most;
  }
  decision.mostExpertLoad =
      static_cast<double>(most * args.loads) / fmax(static_cast<double>(total), 1.0);
}

/// DeepSpeed's dynamic loss scaler. Returns whether it had to shrink a scale that cannot shrink.
ZEROCC_PORTABLE bool advanceLossScale(StepState &state, const LossScaling &scaling, bool overflow) {
  int64_t attempt = state.attempts++, cleanRun = attempt - state.lastOverflow - 1;
  if (overflow)
    state.lastOverflow = attempt;
  if (!scaling.dynamic)
    return false;
  if (attempt == 0)
    state.hysteresis = scaling.hysteresis;

  if (!overflow) {
    bool grows = cleanRun > 0 && scaling.window > 0 && cleanRun % scaling.window == 0;
    if (grows && state.lossScale < 0x1p127F) // an infinite scale could never come down again
      state.lossScale *= 2;
    if (grows || scaling.consecutiveHysteresis)
      state.hysteresis = scaling.hysteresis;
    return false;
  }
  if (state.hysteresis > 1) {
    --state.hysteresis;
    return false;
  }
  if (state.lossScale <= scaling.minScale)
    return true;
  state.lossScale = fmaxf(state.lossScale / 2, scaling.minScale);
  return false;
}

/// Fills in everything but the loss and the count. `norm` is that of the gradients as they are
/// stored, and `divisor` makes a mean of the loss's sum. A skipped step reports the rates that the
/// next update will use.
ZEROCC_PORTABLE void decideUpdate(StepDecision &decision, StepState &state,
                                  const Hyperparameters &hyper, double norm, double divisor,
                                  float expectedCount) {
  decision.lossScale = state.lossScale;
  decision.update = state.updates + 1;
  decision.learningRate = scheduledRate(hyper.schedule, hyper.learningRate, decision.update);
  decision.muonLearningRate =
      scheduledRate(hyper.schedule, hyper.muonLearningRate, decision.update);
  decision.biasCorrection1 = 1 - pow(hyper.beta1, static_cast<double>(decision.update));
  decision.biasCorrection2 = 1 - pow(hyper.beta2, static_cast<double>(decision.update));

  // A step with no target says nothing about the loss scale, so it is not even an attempt.
  if (decision.count <= 0) {
    decision.gradNorm = NAN;
    decision.skipped = true;
    return;
  }
  double toMean = 1 / (divisor * backwardSeed(state.lossScale, expectedCount));
  decision.gradNorm = norm * toMean;
  decision.skipped = !(decision.gradNorm < INFINITY);
  decision.overflowAtMinScale = advanceLossScale(state, hyper.lossScaling, decision.skipped);
  if (decision.skipped)
    return;
  ++state.updates;
  double clip =
      hyper.maxGradNorm > 0 ? fmin(1.0, hyper.maxGradNorm / (decision.gradNorm + 1e-6)) : 1.0;
  decision.gradientScale = static_cast<float>(toMean * clip);
}

ZEROCC_PORTABLE void decideStep(const DecideStepArguments &args) {
  StepDecision decision = {};
  const int64_t *losses = args.statistics + args.worldSize * kNormWords;
  double lossSum = 0;
  for (int64_t microBatch = 0; microBatch < args.worldSize * args.accumulation; ++microBatch) {
    auto loss = bitCast<LossRecord>(losses[microBatch]);
    lossSum += loss.sum;
    decision.count += loss.count;
    if (loss.count <= kFailedCheckCount && loss.count > -INFINITY && decision.failedCheck == 0) {
      decision.failedCheck = static_cast<int32_t>(loss.count / kFailedCheckCount);
      decision.failedMicroBatch = static_cast<int32_t>(microBatch);
    }
  }
  double divisor = fmax(decision.count, args.leastCount) + args.countOffset;
  decision.loss = decision.count > 0 ? lossSum / divisor : 0;
  if (args.loads > 0)
    summarizeRouting(decision, args);

  if (args.state) {
    NormRecord norm = {};
    for (int64_t rank = 0; rank < args.worldSize; ++rank)
      norm = mergeNorm(norm, loadNorm(args.statistics, rank));
    const Hyperparameters &hyper = *args.hyperparameters;
    decideUpdate(decision, *args.state, hyper, finishNorm(norm, hyper.normType), divisor,
                 *args.expectedCount);
  }
  *args.decision = decision;
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_DECIDE_H
